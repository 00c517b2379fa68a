"""Reads JSON Lines, or a JSON list, as people save it: in any usual encoding, gzipped or not."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

LONGEST_LINE = 32 << 20  # characters
LONGEST_LIST = 256 << 20
DEEPEST_NESTING = 100

_NEXT_ITEM = re.compile(r"[^\s,]")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


@dataclass(frozen=True)
class Fault:
    line: int
    cause: str


@dataclass(frozen=True)
class Row:
    line: int
    fields: dict[str, Any]


def read_rows(file: io.BufferedReader) -> Iterator[Row | Fault]:
    number, rows_seen = 0, False
    try:
        text = _decoded(file)
        while line := text.readline(LONGEST_LINE + 1):
            number += 1
            if len(line) > LONGEST_LINE:
                yield Fault(
                    number, f"the line is longer than the limit of {LONGEST_LINE >> 20} MiB"
                )
                return
            # A byte-order mark turns up in mid-file when saved files are joined.
            if line := line.lstrip("\ufeff").strip():
                if line.startswith("[") and not rows_seen:
                    yield from _list_items(number, f"{line}\n{text.read(LONGEST_LIST + 1)}")
                    return
                rows_seen = True
                yield _parse(number, line)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        yield Fault(number + 1, f"the gzip data is damaged or cut short ({error})")
    except UnicodeError as error:
        yield Fault(number + 1, f"the text cannot be decoded ({error})")


def _decoded(file: io.BufferedReader) -> io.TextIOWrapper:
    data: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
    wide = data.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return io.TextIOWrapper(data, "utf-16" if wide else "utf-8", errors="surrogateescape")


def _list_items(first_line: int, text: str) -> Iterator[Row | Fault]:
    """The items of a file that is one JSON list, each with the line on which it starts."""
    if len(text) > LONGEST_LIST:
        yield Fault(first_line, f"a JSON list may be {LONGEST_LIST >> 20} MiB; use JSON Lines")
        return
    line, counted, at = first_line, 0, 1
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        yield _syntax_fault(first_line + error.lineno - 1, error)
        return
    except (RecursionError, ValueError) as error:
        yield Fault(first_line, f"the list cannot be read: {error}")
        return
    while (item := _NEXT_ITEM.search(text, at)) and item[0] != "]":
        line, counted = line + text.count("\n", counted, item.start()), item.start()
        _, at = json.JSONDecoder().raw_decode(text, item.start())
        yield _parse(line, text[item.start() : at])


def _syntax_fault(line: int, error: json.JSONDecodeError) -> Fault:
    return Fault(line, f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}")


def _parse(number: int, line: str) -> Row | Fault:
    if _SURROGATE.search(line):  # bytes that are not UTF-8: an editor on Windows wrote them
        try:
            line = line.encode(errors="surrogateescape").decode("cp1252")
        except UnicodeError:
            return Fault(number, "the line is neither UTF-8 nor Windows-1252")
    try:
        fields = json.loads(line, object_pairs_hook=_without_repeats)
        _check_contents(fields)
    except json.JSONDecodeError as error:
        return _syntax_fault(number, error)
    except RecursionError:
        return Fault(number, f"nested more than {DEEPEST_NESTING} levels deep")
    except ValueError as error:
        return Fault(number, str(error))
    if not isinstance(fields, dict):
        return Fault(number, "expected a JSON object, in braces")
    return Row(number, fields)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        names = [name for name, _ in pairs]
        repeated = next(
            name for name, kept in zip(names, [*fields, None], strict=False) if name != kept
        )
        raise ValueError(f"the field `{repeated}` appears twice")
    return fields


def _check_contents(value: Any, depth: int = 0) -> None:
    if depth > DEEPEST_NESTING:
        raise RecursionError
    if isinstance(value, str) and not value.isascii() and _SURROGATE.search(value):
        raise ValueError("a \\u escape gives half of a surrogate pair, which is no character")
    if isinstance(value, dict | list):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            if isinstance(part, str | dict | list):
                _check_contents(part, depth + 1)
