"""A task file, checked whole and set aside on disk, so that a large one needs little memory."""

import difflib
import hashlib
import json
import random
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from mulligan.orchestrator.errors import InputError
from mulligan.orchestrator.tasks.files import read_file
from mulligan.orchestrator.tasks.jsonl import Row
from mulligan.orchestrator.tasks.shapes import own_shape
from mulligan.orchestrator.terminal import some_of
from mulligan.workers.kinds import KINDS
from mulligan.workers.kinds.protocol import TaskError
from mulligan.workers.records import Record
from mulligan.workers.settings import Settings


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
        self.languages: dict[str, str] = {}
        self._splits: dict[str, str] = {}
        self._offsets: dict[str, int] = {}
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        self.sha256 = read_file(path, self._add)
        if not self.lines:
            raise InputError(f"{path}: the file holds no task")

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
        if settings.split:
            ids = [each for each in ids if self._splits.get(each) == settings.split]
            if not ids:
                known = some_of(sorted(set(self._splits.values()))) or "none"
                raise InputError(f"--split: {self.path} has no {settings.split!r}; it has {known}")
        if settings.ids:
            wanted = set(settings.ids)
            if unknown := sorted(wanted.difference(ids)):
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
        self.languages[task_id] = task.language
        if fields.get("split") is not None:
            self._splits[task_id] = str(fields["split"])
        self._offsets[task_id] = self._spool.tell()
        self._spool.write(json.dumps([task.model_dump(), key.model_dump(), extra]).encode() + b"\n")
        as_written = {name: value for name, value in fields.items() if value not in (None, [])}
        written = json.dumps(as_written, sort_keys=True).encode()
        self.digests[task_id] = hashlib.sha256(written).hexdigest()[:16]
