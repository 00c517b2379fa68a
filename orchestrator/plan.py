"""Which episodes a command asks for, and how each of them starts."""

from typing import Any

from mulligan.orchestrator.errors import InputError
from mulligan.orchestrator.tasks.taskset import Entry, TaskSet
from mulligan.orchestrator.terminal import some_of
from mulligan.workers.kinds.protocol import Signals
from mulligan.workers.records import Episode
from mulligan.workers.settings import Settings


class Plan:
    """Episodes that start from nothing. Raises InputError if some could not be graded."""

    command = "run"
    calls_models = True
    cannot_write_tests = "--tests given lets the model write none"

    def __init__(self, tasks: TaskSet, settings: Settings) -> None:
        self.tasks = tasks
        self.settings = settings
        self.samples = dict.fromkeys(tasks.select(settings), settings.samples)
        """How many episodes each task has."""
        self.origin: dict[str, str] | None = None
        """The file that ready-made answers came from."""
        self.digests: dict[str, str] = {}
        """Of each task's ready-made answers."""
        ungraded = [
            each for each in self.samples if self.signals(tasks[each]).graded_by == "nothing"
        ]
        if ungraded:
            raise InputError(
                f"{tasks.path}:{tasks.lines[ungraded[0]]}: nothing could grade "
                f"{some_of(ungraded)}: there are no tests, and {self.cannot_write_tests}"
            )

    def signals(self, entry: Entry) -> Signals:
        return self.tasks.kind.signals(entry.task, entry.key, self.settings)

    def episode(self, entry: Entry, sample: int) -> Episode:
        signals = self.signals(entry)
        return Episode(
            task_id=entry.id,
            sample=sample,
            steered_by=signals.steered_by,
            graded_by=signals.graded_by,
            tests=None if signals.writes_tests else (),
        )

    def add_to_summary(self, summary: dict[str, Any]) -> None:
        """Nothing, for a run."""
