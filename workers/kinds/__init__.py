"""The kinds of task: our own by name, and users' as MODULE:NAME."""

import os
import pkgutil
import sys
from collections.abc import Mapping
from functools import cache
from typing import Any

from mulligan.workers.kinds.protocol import Kind

_OURS = {"code": f"{__name__}.code.kind:CodeKind", "qa": f"{__name__}.qa.kind:QuestionKind"}
_REQUIRED = [name for name in (*Kind.__annotations__, *vars(Kind)) if not name.startswith("_")]


class KindError(Exception):
    pass


def detect(row: Mapping[str, Any]) -> str:
    """Never a user's kind: a task file must not make us import anything."""
    if isinstance(row.get("kind"), str) and row["kind"] in _OURS:
        return str(row["kind"])
    return "qa" if "question" in row and "prompt" not in row else "code"


def module_of(name: str) -> str | None:
    """The user's module that `load` would import."""
    return name.partition(":")[0] if ":" in name else None


@cache
def load(name: str) -> Kind[Any, Any]:
    if name not in _OURS and ":" not in name:
        raise KindError(f"there is no kind {name!r}: use {', '.join(_OURS)} or MODULE:NAME")
    if module_of(name) and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        found = pkgutil.resolve_name(_OURS.get(name, name))
        missing = [each for each in _REQUIRED if not hasattr(found, each)]
        kind: Kind[Any, Any] = found() if isinstance(found, type) and not missing else found
    except Exception as error:
        raise KindError(f"cannot load {name}: {type(error).__name__}: {error}") from error
    if missing:
        raise KindError(f"{name} is not a kind of task: it lacks {', '.join(missing)}")
    return kind
