"""JSON Lines and JSON documents. Comments and trailing commas are let pass."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from mulligan.orchestrator.formats import documents, text
from mulligan.orchestrator.formats.names import Names
from mulligan.orchestrator.formats.rows import (
    LARGEST_ROW,
    TOO_DEEP,
    TOO_LARGE,
    Fault,
    Row,
    UnreadableError,
    as_row,
    without_repeats,
)

_LOOK_AHEAD = 1 << 16
_DECODER = json.JSONDecoder(object_pairs_hook=without_repeats)
_COMMENT = r"(?://|#)[^\n]*+\n|/\*[^*]*+(?>(?:\*(?!/)[^*]*+)*)(?:\*/|\Z)"
_BLANK = re.compile(rf"(?>(?:\s++|{_COMMENT})*)", re.S)
_STRING_OR_EXCESS = re.compile(
    rf'("(?>(?:[^"\\]++|\\.)*)"?)|{_COMMENT}|,(?=(?>(?:\s|{_COMMENT})*)[\]}}])', re.S
)


def read(path: Path, names: Names) -> Iterator[Row | Fault]:
    if _has_a_row_on_each_line(path):
        numbered = enumerate(text.lines(path), 1)
        return (_parse_line(number, line) for number, line in numbered if _holds_something(line))
    return documents.rows(_Cursor(text.pieces(path)), names)


def _holds_something(line: str) -> bool:
    return not line.isspace() and not line.lstrip().startswith(("//", "#"))


def _has_a_row_on_each_line(path: Path) -> bool:
    try:
        first, second, *_ = *islice(filter(_holds_something, text.lines(path)), 2), "", ""
    except UnreadableError:  # a long list may be all on one line
        return False
    first = first.strip()
    if first.startswith(("[", "/*")) or first.endswith(("{", "[")) or not second:
        return False
    return not first.startswith("{") or second[0] == "{" or isinstance(_parse_line(0, first), Row)


def _without_excess(source: str) -> str:
    """Blanked, so that what is left keeps its line and column."""
    return _STRING_OR_EXCESS.sub(lambda it: it[1] or re.sub(r"[^\n]", " ", it[0]), source)


def _parse_line(number: int, line: str) -> Row | Fault:
    try:
        try:
            return as_row(number, _DECODER.decode(line))
        except json.JSONDecodeError:
            plain = _without_excess(f"{line}\n").rstrip().removesuffix(",")
            return as_row(number, _DECODER.decode(plain))
    except (ValueError, RecursionError) as error:
        return Fault(number, _cause(error))


def _cause(error: Exception, column: int | None = None) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON: {error.msg.removesuffix(' at')} at column {column or error.colno}"
    return TOO_DEEP if isinstance(error, RecursionError) else str(error)


class _Cursor:
    """Holds little more of the text than the value that it stands before."""

    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces = pieces
        self._text, self._at, self._line = "", 0, 1
        self._column_of_text = 0

    @property
    def line(self) -> int:
        self._next()
        return self._line

    def shape(self) -> documents.Shape:
        shapes: dict[str, documents.Shape] = {"[": "list", "{": "object", "": "end"}
        return shapes.get(self._next(), "other")

    def value(self, name: str = "") -> Any:
        self._next()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                self._mend_or_read_on(error)
            except (ValueError, RecursionError) as error:
                raise UnreadableError(self._line, _cause(error)) from error
            else:
                if end - self._at > LARGEST_ROW:
                    raise UnreadableError(self._line, TOO_LARGE)
                self._move_to(end)
                return value

    def items(self) -> Iterator[None]:
        self._expect("[")
        while self._next() != "]":
            yield
            if self._next() != "]":
                self._expect(",")
        self._expect("]")

    def members(self) -> Iterator[str]:
        self._expect("{")
        while self._next() != "}":
            if self._next() != '"':
                raise self._unexpected("a name in double quotes")
            name = self.value()
            self._expect(":")
            yield name
            if self._next() != "}":
                self._expect(",")
        self._expect("}")

    def _mend_or_read_on(self, error: json.JSONDecodeError) -> None:
        rest = self._text[self._at :]
        cut_off = error.msg.startswith("Unterminated") or self._text.find("\n", error.pos) < 0
        if (plain := _without_excess(rest)) != rest:
            self._text = self._text[: self._at] + plain
        elif cut_off and len(rest) > LARGEST_ROW:
            raise UnreadableError(self._line, TOO_LARGE)
        elif not (cut_off and self._read(len(rest))):
            line = self._line + rest.count("\n", 0, error.pos - self._at)
            raise UnreadableError(line, _cause(error, self._column(error.pos)))

    def _next(self) -> str:
        """The next character that means something."""
        while True:
            if len(self._text) - self._at < _LOOK_AHEAD:
                self._read(2 * _LOOK_AHEAD)
            blank = _BLANK.match(self._text, self._at)
            if not blank or blank.end() == self._at:
                return self._text[self._at : self._at + 1]
            self._move_to(blank.end())

    def _read(self, least: int) -> bool:
        new, size = [], 0
        for piece in self._pieces:
            new.append(piece)
            if (size := size + len(piece)) >= least:
                break
        if new:
            self._column_of_text = self._column(self._at) - 1
            self._text, self._at = "".join([self._text[self._at :], *new]), 0
        return bool(new)

    def _move_to(self, end: int) -> None:
        self._line += self._text.count("\n", self._at, end)
        self._at = end

    def _column(self, at: int) -> int:
        line_end = self._text.rfind("\n", 0, at)
        return at - line_end + (self._column_of_text if line_end < 0 else 0)

    def _expect(self, mark: str) -> None:
        if self._next() != mark:
            raise self._unexpected(f"'{mark}'")
        self._at += 1

    def _unexpected(self, wanted: str) -> UnreadableError:
        cause = f"Expecting {wanted} at column {self._column(self._at)}"
        return UnreadableError(
            self._line, f"not valid JSON: {cause if self._next() else 'it is cut short'}"
        )
