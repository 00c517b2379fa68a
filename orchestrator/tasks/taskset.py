"""A task file, checked whole and set aside on disk, so that a large one needs little memory."""

import difflib
import hashlib
import io
import json
import random
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from mulligan.orchestrator.errors import InputError
from mulligan.orchestrator.tasks.jsonl import Fault, Row, read_rows
from mulligan.orchestrator.tasks.shapes import own_shape
from mulligan.orchestrator.terminal import count, some_of
from mulligan.workers.kinds import KINDS
from mulligan.workers.kinds.protocol import TaskError
from mulligan.workers.records import Record
from mulligan.workers.settings import Settings

_FAULTS_SHOWN = 20
_MOST_FAULTS = 1000


@dataclass(frozen=True)
class Entry:
    id: str
    task: Record
    key: Record
    extra: dict[str, Any]


class TaskSet:
    """Raises InputError with all of the file's faults."""

    def __init__(self, path: Path, kind_name: str = "code") -> None:
        self.path = path
        self.kind_name = kind_name
        self.kind = KINDS[kind_name]
        self.lines: dict[str, int] = {}
        self.digests: dict[str, str] = {}
        """Of each task as read, so that saving the file another way changes none."""
        self.extra_fields: dict[str, int] = {}
        self._offsets: dict[str, int] = {}
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            with _seekable(path) as file:
                self.sha256 = hashlib.file_digest(file, "sha256").hexdigest()
                file.seek(0)
                self._load(file)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def __getitem__(self, task_id: str) -> Entry:
        self._spool.seek(self._offsets[task_id])
        task, key, extra = json.loads(self._spool.readline())
        kind = self.kind
        return Entry(
            task_id, kind.task_type.model_validate(task), kind.key_type.model_validate(key), extra
        )

    def select(self, settings: Settings) -> list[str]:
        ids = list(self.lines)
        if settings.ids:
            wanted = set(settings.ids)
            if unknown := sorted(wanted - self.lines.keys()):
                raise InputError(
                    f"--ids: {self.path} has no task {some_of(unknown)} (it has {some_of(ids, 3)})"
                )
            ids = [each for each in ids if each in wanted]
        if settings.shuffle is not None:
            # Only random() is promised to repeat on every Python, and a resume relies on that.
            generator = random.Random(settings.shuffle)
            ids.sort(key=lambda _: generator.random())
        return ids[: settings.limit]

    def warnings(self) -> list[str]:
        """A misspelt `hidden_tests` would quietly grade nothing."""
        return [
            f"{self.path}:{line}: the field `{name}` is not used; did you mean `{close[0]}`?"
            for name, line in self.extra_fields.items()
            if (close := difflib.get_close_matches(name.lower(), self.kind.fields, 1, 0.8))
        ]

    def _load(self, file: io.BufferedReader) -> None:
        faults: list[Fault] = []
        for row in read_rows(file):
            try:
                if isinstance(row, Fault):
                    faults.append(row)
                else:
                    self._add(row)
            except TaskError as error:
                faults.append(Fault(row.line, str(error)))
            if len(faults) >= _MOST_FAULTS:
                break
        if faults:
            lines = [f"{self.path}:{fault.line}: {fault.cause}" for fault in faults[:_FAULTS_SHOWN]]
            if unshown := len(faults) - len(lines):
                lines.append(f"and at least {count(unshown, 'more fault')}")
            raise InputError("\n".join(lines))
        if not self.lines:
            raise InputError(f"{self.path}: the file holds no task")

    def _add(self, row: Row) -> None:
        task_id, fields = own_shape(row.fields)
        first = self.lines.setdefault(task_id, row.line)
        if first != row.line:
            raise TaskError(f"duplicate id {task_id!r}, first used on line {first}")
        if (kind := fields.pop("kind", None)) not in (None, self.kind_name):
            raise TaskError(f"`kind` is {kind!r}; only {self.kind_name} is supported")
        task, key = self.kind.read(fields)
        extra = {name: value for name, value in fields.items() if name not in self.kind.fields}
        for name in extra:
            self.extra_fields.setdefault(name, row.line)
        # NaN is not JSON, and one would make a line of the results unreadable to other tools.
        extra = json.loads(json.dumps(extra), parse_constant=lambda _: None)
        self._offsets[task_id] = self._spool.tell()
        self._spool.write(json.dumps([task.model_dump(), key.model_dump(), extra]).encode() + b"\n")
        as_written = {name: value for name, value in fields.items() if value not in (None, [])}
        written = json.dumps(as_written, sort_keys=True).encode()
        self.digests[task_id] = hashlib.sha256(written).hexdigest()[:16]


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
