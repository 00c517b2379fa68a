"""A file's text, with one kind of line end, whatever it was saved in."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from mulligan.orchestrator.formats.rows import LARGEST_ROW, SURROGATE, TOO_LARGE, UnreadableError

_PIECE = 1 << 20
_MOST_BLANK_LINES = 100_000
_FENCE = re.compile(r"```[\w-]*\s*")
# Western text seldom has four such bytes in a row, and Chinese or Russian text nearly always.
_ANOTHER_CODE_PAGE = re.compile(r"[^\x00-\x7f]{4}")


def pieces(path: Path) -> Iterator[str]:
    """Lines, of which a long one comes in several pieces. Raises UnreadableError."""
    number, at_start, fenced, last_filled = 1, True, None, 0
    with path.open(encoding=_encoding(path), errors="surrogateescape") as file:
        try:
            while piece := file.readline(_PIECE):
                if not piece.isascii():
                    # A byte-order mark turns up in mid-file when saved files are joined.
                    piece = _mended(number, piece.lstrip("\ufeff") if at_start else piece)
                if fenced is None and piece.strip():
                    if fenced := bool(_FENCE.fullmatch(piece)):  # copied from a chat
                        piece = "\n"
                elif fenced and piece.rstrip() == "```" and _is_last(file):
                    return
                if not piece.isspace():
                    last_filled = number
                elif number - last_filled > _MOST_BLANK_LINES:
                    raise UnreadableError(number, f"over {_MOST_BLANK_LINES:,} lines are blank")
                yield piece
                at_start = piece.endswith("\n")
                number += at_start
        except UnicodeError as error:
            raise UnreadableError(number, f"the text cannot be decoded ({error})") from error


def lines(path: Path) -> Iterator[str]:
    number, line = 1, ""
    for piece in pieces(path):
        if len(line := line + piece) > LARGEST_ROW:
            raise UnreadableError(number, TOO_LARGE)
        if line.endswith("\n"):
            yield line
            number, line = number + 1, ""
    if line:
        yield line


def _is_last(file: TextIO) -> bool:
    here = file.tell()
    rest = file.read(1000)
    file.seek(here)
    return not rest.strip()


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(4)
    if start in (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE):
        return "utf-32"
    if start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return "utf-16"
    return {0: "utf-16-be", 1: "utf-16-le"}.get(start.find(0), "utf-8")


def _mended(number: int, piece: str) -> str:
    if not SURROGATE.search(piece):
        return piece
    try:
        text = piece.encode(errors="surrogateescape").decode("cp1252")
    except UnicodeError:
        text = None
    if text is None or _ANOTHER_CODE_PAGE.search(text):
        raise UnreadableError(number, "it is neither UTF-8 nor Windows-1252: save it as UTF-8")
    return text
