"""An ablation's folder: a run for each arm, all from the same first attempts."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mulligan.orchestrator import comparison
from mulligan.orchestrator.comparison import Side
from mulligan.orchestrator.errors import InputError
from mulligan.orchestrator.folder import RunFolder, check_format
from mulligan.orchestrator.plan import Plan
from mulligan.orchestrator.results import FORMAT, Transcript
from mulligan.orchestrator.scratch import DiskSet, scratch_database
from mulligan.orchestrator.tasks.taskset import Entry, TaskSet
from mulligan.workers.records import Trial, Usage
from mulligan.workers.settings import LIMITS, PAPERS_LOOP, Settings

RECORD = "ablation.json"
ARMS: dict[str, dict[str, Any]] = {
    "single": {"strategy": "single"},
    "retry": {"strategy": "retry"},
    "last-attempt": {"strategy": "last-attempt"},
    "reflexion": {"strategy": "reflexion"},
    "paper": {"loop": "paper", **PAPERS_LOOP},
}
_BASELINES = {
    "retry": ("single",),
    "last-attempt": ("single", "retry"),
    "reflexion": ("single", "retry", "paper"),
    "paper": ("single",),
}


def stored_limits(path: Path) -> Settings:
    """Raises InputError if the folder holds something else."""
    record = _record(path)
    if record is None and path.exists() and (path.is_file() or any(path.iterdir())):
        raise InputError(f"{path} holds no ablation, and is not empty")
    return Settings.model_validate(record["limits"] if record else {})


def store_limits(path: Path, settings: Settings) -> None:
    path.mkdir(parents=True, exist_ok=True)
    limits = settings.model_dump(include={*LIMITS, "price"})
    (path / RECORD).write_text(json.dumps({"format": FORMAT, "limits": limits}) + "\n")


def _record(path: Path) -> dict[str, Any] | None:
    record = RunFolder(path).read_json(RECORD) if path.is_dir() else None
    if record is not None:
        check_format(path / RECORD, record)
    return record


def arms_in(path: Path) -> list[str]:
    return [arm for arm in ARMS if RunFolder(path / arm).run_record()]


def _transcripts(path: Path, but: str = "") -> Iterator[Transcript]:
    for arm in arms_in(path):
        if arm != but:
            yield from RunFolder(path / arm).transcripts()


class ArmPlan(Plan):
    """An episode takes over what another arm has paid for of its first trial."""

    def __init__(self, tasks: TaskSet, settings: Settings) -> None:
        super().__init__(tasks, settings)
        self._shared = scratch_database(
            "CREATE TABLE firsts (episode, part, transcript, PRIMARY KEY (episode, part))"
        )

    def share_with_other_arms(self, path: Path, arm: str) -> None:
        for each in _transcripts(path, but=arm):
            episode = each.episode
            done = {
                "tests.1": episode.tests is not None,
                "act.1": bool(episode.trials),
                "evaluate.1": bool(episode.trials and episode.trials[0].evaluation),
            }
            for step in filter(done.get, done):
                if calls := [call for call in each.calls if call.step == step]:
                    part = Transcript(episode=episode.with_trials(*episode.trials[:1]), calls=calls)
                    self._shared.execute(
                        "INSERT OR IGNORE INTO firsts VALUES (?, ?, ?)",
                        [episode.key, step, part.model_dump_json()],
                    )

    def start(self, entry: Entry, sample: int, unfinished: Transcript | None) -> Transcript:
        own = super().start(entry, sample, unfinished)
        episode, calls = own.episode, list(own.calls)
        needed = {
            "act.1": not episode.trials,
            # The journal replays these, and each arm makes of them what it will.
            "tests.1": episode.tests is None,
            "evaluate.1": episode.judged and not episode.trials,
        }
        query = "SELECT part, transcript FROM firsts WHERE episode = ?"
        for step, stored in self._shared.execute(query, [episode.key]):
            if needed[step]:
                part = Transcript.model_validate_json(stored)
                calls += [each for each in part.calls if each not in calls]
                if step == "act.1":
                    first = part.episode.trials[0]
                    trial = Trial(attempt=first.attempt, lessons=first.lessons)
                    episode = episode.with_trials(trial)
        return Transcript(episode=episode, calls=calls)


def paid(path: Path, arm: str | None = None) -> Usage:
    """By all arms together, or by one with what it took over."""
    seen = DiskSet()
    transcripts = RunFolder(path / arm).transcripts() if arm else _transcripts(path)
    calls = (call for each in transcripts for call in each.calls)
    return Usage.total(call.reply.usage for call in calls if seen.add(call.id))


def sides(path: Path) -> list[Side]:
    if not _record(path) or not (arms := arms_in(path)):
        raise InputError(f"{path} holds no ablation: name two runs to compare")
    return [Side(path / arm, arm) for arm in arms]


def figures(path: Path, arms: list[Side]) -> dict[str, Any]:
    tasks = comparison.paired_tasks(arms)
    return {
        "format": 1,
        "tasks": len(tasks),
        "left_out": comparison.left_out(arms, tasks),
        "arms": [
            arm.figures(tasks)
            | {
                "against": {
                    other.name: comparison.difference(other, arm, tasks)
                    for other in arms
                    if other.name in _BASELINES.get(arm.name, ())
                }
            }
            for arm in arms
        ],
        "paid": paid(path).model_dump(),
        "warnings": comparison.cautions(arms),
    }
