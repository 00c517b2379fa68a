"""YAML, built from the parser's events: a loader would expand aliases without limit, hold the whole
file, and read the id `007` as 7 and the answer `no` as false."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from mulligan.orchestrator.formats import documents, text
from mulligan.orchestrator.formats.names import Names
from mulligan.orchestrator.formats.rows import (
    DEEPEST_NESTING,
    LARGEST_ROW,
    TOO_DEEP,
    TOO_LARGE,
    Fault,
    Remark,
    Row,
    UnreadableError,
    check_expansion,
    without_repeats,
)

_ALWAYS_TEXT = {"id", "task_id", "_id", "prompt", "question", "answer", "input", "output", "text"}
_WORDS = {"true": True, "false": False}
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,99})(?P<fraction>(?:\.\d+)?(?:[eE][-+]?\d+)?)", re.ASCII)
_NO_BREAK_SPACE_AFTER_A_NAME = re.compile(r"^([ -]*\w+:)\xa0")
_CUT_BY_A_COMMENT = re.compile(
    r"""[ -]*(?:prompt|question|answer): ++[^"'|>#].* #""", re.IGNORECASE
)
_OVERHEAD = 16  # what a value weighs beyond its text
_BETWEEN_VALUES = yaml.StreamStartEvent, yaml.DocumentStartEvent, yaml.DocumentEndEvent


def read(path: Path, names: Names) -> Iterator[Row | Fault | Remark]:
    cursor = _Cursor(path, names)
    yield from documents.rows(cursor, names)
    yield from cursor.remarks


class _Stream:
    def __init__(self, path: Path) -> None:
        self._lines = text.lines(path)
        self.number, self.last_line = 0, ""
        self.remarks: list[Remark] = []

    def read(self, _size: int = 0, /) -> str:
        self.number, self.last_line = self.number + 1, next(self._lines, "")
        if _CUT_BY_A_COMMENT.match(self.last_line):
            self.remarks.append(
                Remark(self.number, "all from ` #` on is a comment; quotes keep it")
            )
        return _NO_BREAK_SPACE_AFTER_A_NAME.sub(r"\1 ", self.last_line)


class _Cursor:
    def __init__(self, path: Path, names: Names) -> None:
        self._stream, self._file_size, self._names = _Stream(path), path.stat().st_size, names
        self.remarks = self._stream.remarks
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        self._events: Iterator[Any] = yaml.parse(self._stream, loader)
        self._anchors: dict[str, tuple[Any, int]] = {}  # each value, and its weight
        self._weight = self._row_began = 0
        self._event: Any = None
        self._advance()

    @property
    def line(self) -> int:
        return int(self._event.start_mark.line) + 1

    def shape(self) -> documents.Shape:
        while self._is_an_empty_document():
            self._advance()
        if getattr(self._event, "anchor", None) and not self._starts_a_document:
            return "other"  # to be taken whole, since an alias may need it
        shapes: dict[type, documents.Shape] = {
            yaml.SequenceStartEvent: "list",
            yaml.MappingStartEvent: "object",
            yaml.StreamEndEvent: "end",
        }
        return shapes.get(type(self._event), "other")

    def value(self, name: str = "") -> Any:
        self._row_began = self._weight
        return self._value(name, 0)

    def items(self) -> Iterator[None]:
        self._advance()
        while not isinstance(self._event, yaml.SequenceEndEvent):
            yield
        self._advance()

    def members(self) -> Iterator[str]:
        self._advance()
        while not isinstance(self._event, yaml.MappingEndEvent):
            if not isinstance(self._event, yaml.ScalarEvent):
                raise UnreadableError(self.line, "a field's name must be plain text")
            yield self._advance().value
        self._advance()

    def _value(self, name: str, depth: int, is_data: bool = False) -> Any:
        event: Any = self._event
        line, began = self.line, self._weight
        name = "" if is_data else name  # within an answer, `id: 7` is a number
        is_data = is_data or self._names.field_for(name) in ("answer", "schema")
        if depth > DEEPEST_NESTING:
            raise UnreadableError(line, TOO_DEEP)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise UnreadableError(line, f"*{event.anchor} names no value that comes before it")
            value, weight = self._anchors[self._advance().anchor]
            self._weigh(weight)
            return value
        if event.tag and not re.search(r"2002:(str|int|float|bool|null|seq|map)$", event.tag):
            raise UnreadableError(line, f"the tag {event.tag} is not plain data")
        self._weigh(_OVERHEAD + len(getattr(event, "value", "")))
        if isinstance(event, yaml.ScalarEvent):
            field = self._names.field_for(name) or name
            if field.endswith("tests") and not event.style and self._event.end_mark.line >= line:
                self.remarks.append(
                    Remark(line, f"these lines join into one; `{name}: |` keeps them")
                )
            value = _scalar(self._advance(), field)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value("", depth + 1, is_data) for _ in self.items()]
        else:
            value = _merged(
                line, [(it, self._value(it, depth + 1, is_data)) for it in self.members()]
            )
        if event.anchor:
            self._anchors[event.anchor] = value, self._weight - began
        return value

    def _weigh(self, weight: int) -> None:
        self._weight += weight
        check_expansion(self.line, self._file_size, self._weight)
        if self._weight - self._row_began > LARGEST_ROW:
            raise UnreadableError(self.line, TOO_LARGE)

    def _is_an_empty_document(self) -> bool:
        scalar = isinstance(self._event, yaml.ScalarEvent)
        return scalar and self._starts_a_document and not self._event.value

    def _advance(self) -> Any:
        """Returns the event that it leaves."""
        left, self._starts_a_document = self._event, False
        try:
            self._event = next(self._events)
            while isinstance(self._event, _BETWEEN_VALUES):
                self._event, self._starts_a_document = next(self._events), True
        except yaml.YAMLError as error:
            raise self._explained(error) from error
        return left

    def _explained(self, error: yaml.YAMLError) -> UnreadableError:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", error)
        if "nesting" in str(problem):
            problem = TOO_DEEP
        elif self._stream.last_line.lstrip(" ").startswith("\t"):
            problem = "the line is indented with a tab; use spaces"
        elif "mapping values are not allowed" in str(problem):
            problem = "text that holds `: ` needs quotes, or a block that begins with |"
        return UnreadableError(
            mark.line + 1 if mark else self._stream.number, f"not valid YAML: {problem}"
        )


def _scalar(event: Any, name: str) -> Any:
    written = event.value
    if event.style or str(event.tag).endswith(":str"):
        return written
    if written in ("", "~", "null"):
        return None
    if name in _ALWAYS_TEXT:
        return written
    if number := _NUMBER.fullmatch(written):
        return float(written) if number["fraction"] else int(written)
    return _WORDS.get(written.lower(), written)


def _merged(line: int, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    try:
        fields = without_repeats(pairs)
    except ValueError as error:
        raise UnreadableError(line, str(error)) from error
    inherited = fields.pop("<<", [])
    for each in inherited if isinstance(inherited, list) else [inherited]:
        if not isinstance(each, dict):
            raise UnreadableError(line, "`<<` must name an object")
        fields = each | fields
    return fields
