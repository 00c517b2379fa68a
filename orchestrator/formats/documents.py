"""Finds the rows in a JSON or YAML document, one at a time."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, Literal, Protocol

from mulligan.orchestrator.formats.names import Names
from mulligan.orchestrator.formats.rows import Fault, Row, UnreadableError, as_row

Shape = Literal["list", "object", "other", "end"]
Found = tuple[int, Any]  # a value, after the line on which it starts


class Cursor(Protocol):
    """Stands before a value. Its methods raise UnreadableError."""

    @property
    def line(self) -> int: ...

    def shape(self) -> Shape: ...

    def value(self, name: str = "") -> Any:
        """Take the whole of it. `name` is its field's."""

    def items(self) -> Iterator[None]:
        """Enter a list, and stop before each item."""

    def members(self) -> Iterator[str]:
        """Enter an object, and stop before each value."""


def rows(cursor: Cursor, names: Names) -> Iterator[Row | Fault]:
    while (shape := cursor.shape()) != "end":
        if shape == "other":
            raise UnreadableError(cursor.line, "expected a list of objects with named fields")
        found = _items(cursor) if shape == "list" else _held(cursor, names)
        yield from (as_row(line, value) for line, value in found)


def _items(cursor: Cursor) -> Iterator[Found]:
    return ((cursor.line, cursor.value()) for _ in cursor.items())


def _held(cursor: Cursor, names: Names) -> Iterator[Found]:
    """An object is one row, or holds a list of them, or holds each under its id."""
    line, holder = cursor.line, None
    members: dict[str, Found] = {}
    for name in cursor.members():
        at = cursor.line
        if name in members:
            raise UnreadableError(at, f"the field `{name}` appears twice")
        if cursor.shape() != "list" or (names.is_row(members) and name != "tasks"):
            members[name] = at, cursor.value(name)
            continue
        items = _items(cursor)
        first = [each] if (each := next(items, None)) else []
        if not (first and names.is_row(first[0][1])):
            members[name] = at, [value for _, value in chain(first, items)]
        elif holder is not None:
            raise UnreadableError(at, f"both `{holder}` and `{name}` hold rows: keep one list")
        else:
            holder = name
            yield from chain(first, items)
    if holder is None:
        yield from _without_a_list(line, members, names)
        return
    for name, (at, value) in members.items():
        if isinstance(value, list) and any(map(names.is_row, value)):
            raise UnreadableError(at, f"both `{holder}` and `{name}` hold rows: keep one list")
        if names.field_for(name) not in (None, "id", "split", "title"):
            raise UnreadableError(at, f"`{name}` is beside the list: put it in each of its rows")


def _without_a_list(line: int, members: dict[str, Found], names: Names) -> Iterator[Found]:
    fields = {name: value for name, (_, value) in members.items()}
    lists = [
        (at, value)
        for name, (at, value) in members.items()
        if isinstance(value, list) and not names.field_for(name)
        if all(isinstance(each, dict) for each in value)
    ]
    if names.is_row(fields) or not fields:
        yield line, fields
    elif all(map(names.is_row, fields.values())):
        yield from ((at, {"id": name} | value) for name, (at, value) in members.items())
    elif isinstance(by_id := fields.get("tasks"), dict):
        yield from _without_a_list(line, {it: (line, row) for it, row in by_id.items()}, names)
    elif len(lists) == 1:  # of rows whose fields have other names
        yield from ((lists[0][0], each) for each in lists[0][1])
    else:
        yield line, fields
