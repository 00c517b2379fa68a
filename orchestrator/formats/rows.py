"""What every format gives, and the limits that they share."""

import re
from dataclasses import dataclass
from typing import Any

LARGEST_ROW = 32 << 20  # characters
DEEPEST_NESTING = 100
TOO_LARGE = f"one row is longer than the limit of {LARGEST_ROW >> 20} MiB"
TOO_DEEP = f"nested more than {DEEPEST_NESTING} levels deep"
SURROGATE = re.compile(r"[\ud800-\udfff]")

_ALWAYS_ALLOWED = 16 << 20
_LARGEST_EXPANSION = 300


@dataclass(frozen=True)
class Row:
    line: int
    fields: dict[str, Any]
    in_table: bool = False


@dataclass(frozen=True)
class Fault:
    line: int
    cause: str


@dataclass(frozen=True)
class Remark:
    """Something that can be read, but may not be what was meant."""

    line: int
    text: str


class UnreadableError(Exception):
    """A fault after which no more of the file can be read."""

    def __init__(self, line: int, cause: str) -> None:
        self.fault = Fault(line, cause)


def check_expansion(line: int, stored: int, expanded: int) -> None:
    if expanded > max(_ALWAYS_ALLOWED, _LARGEST_EXPANSION * stored):
        raise UnreadableError(
            line,
            f"the file expands to more than {_ALWAYS_ALLOWED >> 20} MiB and {_LARGEST_EXPANSION} "
            "times its size, which is the limit. If that is right, give it as plain JSONL.",
        )


def as_row(line: int, value: Any) -> Row | Fault:
    if not isinstance(value, dict):
        return Fault(line, "expected an object with named fields")
    cause = _flaw(value, 0)
    return Fault(line, cause) if cause else Row(line, value)


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Raises ValueError."""
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise ValueError(f"the field `{name}` appears twice")
        fields[name] = value
    return fields


def _flaw(value: Any, depth: int) -> str | None:
    if depth > DEEPEST_NESTING:
        return TOO_DEEP
    if isinstance(value, str):
        broken = not value.isascii() and SURROGATE.search(value)
        return (
            "a \\u escape gives half of a surrogate pair, which is no character" if broken else None
        )
    for part in [*value, *value.values()] if isinstance(value, dict) else value:
        if isinstance(part, str | dict | list) and (cause := _flaw(part, depth + 1)):
            return cause
    return None
