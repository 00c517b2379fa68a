"""Takes a file's rows one by one, and reports all of its faults at once."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mulligan.orchestrator.errors import InputError
from mulligan.orchestrator.tasks.jsonl import Fault, Row, read_rows
from mulligan.orchestrator.terminal import count
from mulligan.workers.kinds.base import TaskError

_FAULTS_SHOWN = 20
_MOST_FAULTS = 1000


def read_file(path: Path, take: Callable[[Row], None]) -> str:
    """`take` raises TaskError for a bad row. Returns the file's SHA-256, or raises InputError."""
    faults: list[Fault] = []
    try:
        with _seekable(path) as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            file.seek(0)
            for row in read_rows(file):
                try:
                    if isinstance(row, Fault):
                        raise TaskError(row.cause)
                    take(row)
                except TaskError as error:
                    faults.append(Fault(row.line, str(error)))
                if len(faults) >= _MOST_FAULTS:
                    break
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if faults:
        lines = [f"{path}:{fault.line}: {fault.cause}" for fault in faults[:_FAULTS_SHOWN]]
        if unshown := len(faults) - len(lines):
            lines.append(f"and at least {count(unshown, 'more fault')}")
        raise InputError("\n".join(lines))
    return sha256


def _seekable(path: Path) -> Any:
    """The file, or a copy of it if it is a pipe."""
    file = path.open("rb")
    if file.seekable():
        return file
    with file:
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        shutil.copyfileobj(file, copy)
        copy.seek(0)
        return copy
