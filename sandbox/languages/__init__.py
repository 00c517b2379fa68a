"""The languages. A module here defines one as LANGUAGE; nothing else lists them."""

import importlib
import pkgutil

from mulligan.sandbox.languages.base import Language

_NAMES = sorted(each.name for each in pkgutil.iter_modules(__path__))
_MODULES = {name: importlib.import_module(f"{__name__}.{name}") for name in _NAMES}
LANGUAGES: dict[str, Language] = {
    name: module.LANGUAGE for name, module in _MODULES.items() if hasattr(module, "LANGUAGE")
}


def find(name: str) -> Language | None:
    wanted = name.strip().lower()
    return next((each for each in LANGUAGES.values() if wanted in each.labels), None)
