"""CSV and its relatives. The header is the row that names the most fields."""

import csv
import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path

from mulligan.orchestrator.formats import text
from mulligan.orchestrator.formats.names import Names
from mulligan.orchestrator.formats.rows import LARGEST_ROW, TOO_LARGE, Fault, Row, UnreadableError

_SEPARATORS = ",;\t|"
_LINES_SEARCHED = 50
_EXCELS_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_SPACES = " \t\xa0"

csv.field_size_limit(LARGEST_ROW)


def read(path: Path, names: Names) -> Iterator[Row | Fault]:
    skipped, separator = _find_header(path, names)
    records = _records(path, skipped, separator)
    line, header = next(records, (1, []))
    header = [" ".join(each.split()) for each in header]
    while header and not header[-1]:
        header.pop()
    if twice := [each for each in header if each and header.count(each) > 1]:
        raise UnreadableError(line, f"the column `{twice[0]}` appears twice")
    ids = [at for at, each in enumerate(header) if names.field_for(each) in ("id", "task_id")]

    @cache
    def has_whole_ids(column: int) -> bool:
        """A spreadsheet may write 12 as 12.0; but beside 12.1, 12.0 is meant."""
        cells = (it[column] for _, it in _records(path, skipped, separator) if column < len(it))
        return not any(re.fullmatch(r"\d+\.(?!0$)\d+", each) for each in cells)

    for line, cells in records:
        if any(cells[len(header) :]):
            found = f"{len(cells)} cells, and the header has {len(header)}"
            yield Fault(
                line, f"the row has {found}: put quotes around a cell that holds {separator!r}"
            )
        elif cells[: len(header)] != header:  # files that were joined repeat it
            for at in ids:
                if at < len(cells) and re.fullmatch(r"\d+\.0", cells[at]) and has_whole_ids(at):
                    cells[at] = cells[at].removesuffix(".0")
            columns = (name or f"column {at}" for at, name in enumerate(header, 1))
            padded = [*cells, *[""] * len(header)]
            yield Row(line, dict(zip(columns, padded, strict=False)), in_table=True)


def _find_header(path: Path, names: Names) -> tuple[int, str]:
    """The lines above it, and the separator."""
    top = [each[:10_000] for each in islice(text.lines(path), _LINES_SEARCHED)]
    hint = _EXCELS_HINT.fullmatch(top[0]) if top else None

    def merit(place: tuple[int, str]) -> tuple[int, int]:
        at, separator = place
        cells = next(csv.reader([top[at]], delimiter=separator, skipinitialspace=True), [])
        known = {names.field_for(each) for each in cells} - {None}
        return len(known), sum(bool(re.fullmatch(r"[^\W\d][\w ()-]{0,40}", it)) for it in cells)

    separators = hint[1] if hint else _SEPARATORS
    places = [(at, each) for at in range(bool(hint), len(top)) for each in separators]
    return max(places, key=merit, default=(len(top), ","))


def _records(path: Path, skipped: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Those that hold something, each after the line on which it starts."""
    lines = islice(text.lines(path), skipped, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for record in reader:
            if any(each.strip() for each in record):
                yield line, [each.strip(_SPACES) for each in record]
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        cause = 'a quoted cell does not end where it should: inside one, write " as ""'
        raise UnreadableError(line, TOO_LARGE if "limit" in str(error) else cause) from error
