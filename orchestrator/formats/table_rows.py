"""CSV and its relatives. The header is the row that names the most fields."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path

from mulligan.orchestrator.formats import text
from mulligan.orchestrator.formats.names import Names
from mulligan.orchestrator.formats.rows import (
    LARGEST_ROW,
    TOO_LARGE,
    Fault,
    Remark,
    Row,
    UnreadableError,
)

_SEPARATORS = ",;\t|"
_LINES_SEARCHED = 50
_EXCELS_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_A_NAME = re.compile(r"[^\W\d][\w\s()-]{0,40}")
_SPACES = " \t\xa0"

csv.field_size_limit(LARGEST_ROW)


def read(path: Path, names: Names) -> Iterator[Row | Fault | Remark]:
    skipped, separator, above = _find_header(path, names)
    # Tabs are often written with no quoting at all, and a cell may then begin with a quote.
    quoted = separator != "\t" or _parses_with_quotes(path, skipped)
    records = _records(path, skipped, separator, quoted)
    line, header = next(records, (1, []))
    header = [" ".join(each.split()) for each in header]
    while header and not header[-1]:
        header.pop()
    if twice := [each for each, times in Counter(header).items() if each and times > 1]:
        raise UnreadableError(line, f"the column `{twice[0]}` appears twice")
    if above >= max(len(header), 2):
        yield Remark(line, "this line was taken for the header, and the rows above it are left out")
    ids = [at for at, each in enumerate(header) if names.field_for(each) in ("id", "task_id")]

    @cache
    def has_whole_ids(column: int) -> bool:
        """A spreadsheet may write 12 as 12.0; but beside 12.1, 12.0 is meant."""
        cells = (
            it[column] for _, it in _records(path, skipped, separator, quoted) if column < len(it)
        )
        return not any(re.fullmatch(r"\d+\.(?!0$)\d+", each) for each in cells)

    for line, cells in records:
        if any(cells[len(header) :]):
            found = f"{len(cells)} cells, and the header has {len(header)}"
            yield Fault(
                line, f"the row has {found}: put quotes around a cell that holds {separator!r}"
            )
        elif cells[: len(header)] != header:  # files that were joined repeat it
            if len(cells) < len(header):
                yield Remark(line, f"the row has only {len(cells)} of the {len(header)} cells")
            for at in ids:
                if at < len(cells) and re.fullmatch(r"\d+\.0", cells[at]) and has_whole_ids(at):
                    cells[at] = cells[at].removesuffix(".0")
            columns = (name or f"column {at}" for at, name in enumerate(header, 1))
            padded = [*cells, *[""] * len(header)]
            yield Row(line, dict(zip(columns, padded, strict=False)), in_table=True)


def _find_header(path: Path, names: Names) -> tuple[int, str, int]:
    """The lines above it, the separator, and the most cells that a row above it fills."""
    top = [each[:10_000] for each in islice(text.lines(path), _LINES_SEARCHED)]
    hint = _EXCELS_HINT.fullmatch(top[0]) if top else None
    best, found = (-1, -1, 0), (len(top), ",", 0)
    for separator in hint[1] if hint else _SEPARATORS:
        reader = csv.reader(top, delimiter=separator, skipinitialspace=True)
        skipped = widest = 0
        for cells in reader:
            known = {names.field_for(each) for each in cells} - {None}
            merit = len(known), sum(bool(_A_NAME.fullmatch(each)) for each in cells), -skipped
            if merit > best and not (hint and not skipped):
                best, found = merit, (skipped, separator, widest)
            skipped, widest = reader.line_num, max(widest, sum(map(bool, cells)))
    return found


def _parses_with_quotes(path: Path, skipped: int) -> bool:
    try:
        deque(_records(path, skipped, "\t", quoted=True), maxlen=0)
    except UnreadableError:
        return False
    return True


def _records(
    path: Path, skipped: int, separator: str, quoted: bool
) -> Iterator[tuple[int, list[str]]]:
    """Those that hold something, each after the line on which it starts."""
    lines = islice(text.lines(path), skipped, None)
    reader = csv.reader(
        _without_padding(lines, separator) if quoted else lines,
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    line = skipped + 1
    try:
        for record in reader:
            if any(each.strip() for each in record):
                # The spaces that begin several lines of code are its indentation.
                yield line, [each if "\n" in each else each.strip(_SPACES) for each in record]
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        cause = 'a quoted cell does not end where it should: inside one, write " as ""'
        raise UnreadableError(line, TOO_LARGE if "limit" in str(error) else cause) from error


def _without_padding(lines: Iterator[str], separator: str) -> Iterator[str]:
    """Drops the spaces after a quoted cell, which `csv` would refuse."""
    mark = re.escape(separator)
    cell = re.compile(rf'((?:^|{mark}) *"(?>(?:[^"]++|"")*)("?))(?:[ \xa0]+(?={mark}|$))?')
    reopening = ""  # a quote, while a cell goes on over several lines
    for line in lines:
        if '"' in line:
            whole = reopening + line
            line = cell.sub(r"\1", whole)[len(reopening) :]
            reopening = '"' if "" in (closing for _, closing in cell.findall(whole)) else ""
        yield line
