"""The kinds of task."""

from typing import Any

from mulligan.workers.kinds.code.kind import CodeKind
from mulligan.workers.kinds.protocol import Kind

KINDS: dict[str, Kind[Any, Any]] = {"code": CodeKind()}
