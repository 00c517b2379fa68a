"""The languages. Each module here but `base` defines one, as LANGUAGE; nothing else lists them."""

import importlib
import pkgutil

from mulligan.sandbox.languages.base import Language

_MODULES = sorted(each.name for each in pkgutil.iter_modules(__path__) if each.name != "base")
LANGUAGES: dict[str, Language] = {
    name: importlib.import_module(f"{__name__}.{name}").LANGUAGE for name in _MODULES
}


def find(name: str) -> Language | None:
    wanted = name.strip().lower()
    return next((each for each in LANGUAGES.values() if wanted in each.labels), None)
