"""`mulligan grade`: ready-made answers enter the loop at its last stage."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from mulligan.orchestrator.config import Config
from mulligan.orchestrator.console import Console
from mulligan.orchestrator.execute import execute
from mulligan.orchestrator.plan import Plan
from mulligan.orchestrator.tasks.samples import NO_ANSWER, read_samples
from mulligan.orchestrator.tasks.taskset import Entry, TaskSet
from mulligan.orchestrator.terminal import count, some_of
from mulligan.sandbox.cores import usable_cores
from mulligan.workers.kinds.protocol import Signals
from mulligan.workers.records import Episode, Evaluation, Trial
from mulligan.workers.settings import Settings

_UNCHECKED = Evaluation(passed=False, score=0.0, feedback="", checked=False)


class GradingPlan(Plan):
    command = "grade"
    calls_models = False
    cannot_write_tests = "`grade` calls no model"

    def __init__(self, tasks: TaskSet, samples: Path, settings: Settings) -> None:
        super().__init__(tasks, settings)
        self._answers = read_samples(samples, tasks)
        self._unanswered = [each for each in self.samples if each not in self._answers]
        # A task with no answer fails as many samples as the others have, so it weighs no less.
        most = max(map(len, self._answers.values()))
        self.samples = {each: len(self._answers.get(each, ())) or most for each in self.samples}
        self.digests = {each: _digest(repr(own)) for each, own in self._answers.items()}
        self.origin = {"file": samples.name, "digest": _digest(repr(sorted(self.digests.items())))}

    def signals(self, entry: Entry) -> Signals:
        return replace(super().signals(entry), steered_by="nothing")

    def episode(self, entry: Entry, sample: int) -> Episode:
        attempt = self._answers[entry.id][sample] if entry.id in self._answers else NO_ANSWER
        trial = Trial(attempt=attempt, evaluation=_UNCHECKED)
        return super().episode(entry, sample).with_trials(trial)

    def add_to_summary(self, summary: dict[str, Any]) -> None:
        summary["unanswered"] = self._unanswered
        if self._unanswered:
            tasks = count(len(self._unanswered), "task")
            summary["notes"].append(
                f"No answer, and so failed: {tasks}: {some_of(self._unanswered)}"
            )


def grade(tasks_path: Path, samples: Path, config: Config) -> int:
    fixed: dict[str, object] = {"strategy": "single", "tests": "given"}
    if "concurrency" not in config.settings.model_fields_set:
        fixed["concurrency"] = 8 * usable_cores()
    settings = config.settings.model_copy(update=fixed)
    with Console(config.output) as console, TaskSet(tasks_path) as tasks:
        return execute(GradingPlan(tasks, samples, settings), config.output.out, console)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
