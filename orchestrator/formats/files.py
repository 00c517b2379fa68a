"""Takes a file's rows one by one, whatever its format, and reports all of its faults at once."""

import contextlib
import gzip
import hashlib
import pkgutil
import re
import shutil
import sys
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from mulligan.orchestrator.errors import InputError
from mulligan.orchestrator.formats import text
from mulligan.orchestrator.formats.names import Names
from mulligan.orchestrator.formats.rows import Fault, Remark, Row, UnreadableError, check_expansion
from mulligan.orchestrator.terminal import count
from mulligan.workers.kinds.base import TaskError

_MOST_FAULTS = 1000
_MOST_REMARKS = 20
_LINES_SHOWN_FOR_ONE_CAUSE = 10
_BY_EXTENSION = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".csv", ".tsv"), "table"),
    **dict.fromkeys((".yaml", ".yml"), "yaml"),
}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_file(
    path: Path, names: Names, take: Callable[[Row], None], remarks: list[Remark] | None = None
) -> str:
    """`take` raises TaskError for a bad row. Returns the file's SHA-256, or raises InputError."""
    faults: list[Fault] = []
    try:
        with tempfile.TemporaryDirectory(prefix="mulligan-") as scratch:
            stored = _on_disk(path, Path(scratch, "piped"))
            with stored.open("rb") as file:
                sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            for row in _rows(_expanded(stored, Path(scratch, "expanded")), path.name, names):
                if isinstance(row, Remark):
                    if remarks is not None and len(remarks) < _MOST_REMARKS:
                        remarks.append(row)
                elif fault := row if isinstance(row, Fault) else _offer(row, names, take):
                    faults.append(fault)
                if len(faults) >= _MOST_FAULTS:
                    raise UnreadableError(row.line, "the rest was not read, after so many faults")
    except UnreadableError as error:
        faults.append(error.fault)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if faults:
        raise InputError("\n".join(_listed(name_of(path), faults)))
    return sha256


def name_of(path: Path) -> str:
    return "stdin" if str(path) == "-" else str(path)


def _offer(row: Row, names: Names, take: Callable[[Row], None]) -> Fault | None:
    try:
        take(replace(row, fields=names.renamed(row.fields)))
    except TaskError as error:
        return Fault(row.line, str(error))
    return None


def _listed(name: str, faults: list[Fault]) -> Iterator[str]:
    lines: dict[str, list[int]] = defaultdict(list)
    for each in faults:
        lines[each.cause].append(each.line)
    shown = []
    for cause, own in lines.items():
        if len(own) > _LINES_SHOWN_FOR_ONE_CAUSE:
            shown.append((own[0], f"{cause} (and on {count(len(own) - 1, 'more line')})"))
        else:
            shown += [(line, cause) for line in own]
    return (f"{name}:{line}: {cause}" for line, cause in sorted(shown, key=lambda it: it[0]))


def _on_disk(path: Path, spare: Path) -> Path:
    """The file, or a copy of it if it is a pipe: formats read it more than once."""
    if str(path) != "-" and path.is_file():
        return path
    piped = contextlib.nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb")
    with piped as source, spare.open("wb") as copy:
        shutil.copyfileobj(source, copy)
    return spare


def _expanded(path: Path, spare: Path) -> Path:
    if not _start_of(path).startswith(b"\x1f\x8b"):
        return path
    lines = 1
    with path.open("rb") as packed, gzip.open(packed) as file, spare.open("wb") as copy:
        try:
            while piece := file.read1(1 << 20):
                copy.write(piece)
                check_expansion(1, packed.tell(), copy.tell())
                lines += piece.count(b"\n")
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            cause = f"the gzip data is damaged or cut short ({error})"
            raise UnreadableError(lines, cause) from error
    return spare


def _rows(path: Path, name: str, names: Names) -> Iterator[Row | Fault | Remark]:
    # Imported by name, since pyarrow alone takes longer to load than a small file does to read.
    read = pkgutil.resolve_name(f"{__package__}.{_format_of(path, name)}_rows:read")
    rows: Iterator[Row | Fault | Remark] = read(path, names)
    return rows


def _format_of(path: Path, name: str) -> str:
    if (start := _start_of(path)) == b"PAR1":
        return "parquet"
    if start in _WORKBOOKS:
        raise UnreadableError(1, "it is a workbook or a zip file: save the sheet as CSV")
    if known := _BY_EXTENSION.get(Path(name.lower().removesuffix(".gz")).suffix):
        return known
    pieces = (each.strip() for each in text.pieces(path))
    first = next((each for each in pieces if each and not each.startswith(("#", "//"))), "")
    if first.startswith(("{", "[")):
        return "json"
    return "yaml" if re.match(r"---|%YAML|-( |$)|\w+:( |$)", first) else "table"


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)
