"""An ended episode as the run folder stores it: a result line, and its full transcript."""

from typing import Any, Literal

from mulligan.workers import doubt
from mulligan.workers.fleet.entries import Stored
from mulligan.workers.loop import handed_in
from mulligan.workers.records import (
    NOTHING,
    Call,
    Episode,
    Move,
    Record,
    ShownLesson,
    Trial,
    Usage,
    episode_key,
)

Format = Literal[1]
FORMAT: Format = 1
NOT_AN_ANSWER = ("no_code", "truncated", "no_answer")

Doubt = Literal["suspect", "flaky"]


class TrialResult(Record):
    answer: str
    score: float
    passed: bool
    feedback: str
    reflection: str | None
    correct: bool | None
    """None if the episode ended in error, and so was never graded."""
    fresh: bool = True
    """The actor saw no earlier attempt."""
    lessons: list[ShownLesson] = []
    moves: list[Move] = []
    references: list[str] | None = None


class Result(Record):
    format: Format = FORMAT
    id: str
    sample: int
    kind: str
    status: Literal["solved", "failed", "error"]
    reason: str | None
    parts: dict[str, bool] | None = None
    metrics: dict[str, float] = {}
    group: str | None = None
    answer: str | None
    handed_in: int | None
    """The trial, counted from 1, whose attempt is the answer."""
    trials: list[TrialResult]
    best_so_far: list[int]
    """After each trial, the one that would have been handed in."""
    steered_by: str
    graded_by: str
    generated_tests: list[str] | None
    examples: list[str] = []
    doubted_tests: dict[str, Doubt] = {}
    lesson: str | None = None
    note: str | None
    usage: Usage
    error: str | None
    extra: dict[str, Any]

    @property
    def key(self) -> str:
        return episode_key(self.id, self.sample)

    @property
    def was_steered(self) -> bool:
        return self.steered_by != NOTHING and (self.generated_tests != [] or bool(self.examples))

    @property
    def is_false_positive(self) -> bool:
        """The answer passed what steered, and failed the grade."""
        return self.status == "failed" and self.trials[(self.handed_in or 0) - 1].passed

    @property
    def is_false_negative(self) -> bool:
        solved = self.status == "solved" and self.was_steered
        return solved and not self.trials[(self.handed_in or 0) - 1].passed

    @property
    def first_try(self) -> bool:
        return self.status != "error" and self.right_by_trial(1)

    @property
    def was_rescued(self) -> bool:
        """A later trial made up for the first."""
        return self.status == "solved" and not self.first_try

    def right_by_trial(self, trial: int) -> bool:
        """Whether the episode would be solved, had it been allowed only this many trials."""
        return bool(self.trials[self.best_so_far[:trial][-1] - 1].correct)


class Transcript(Record):
    """Enough to show every prompt, and to take an episode up again without paying again."""

    format: Format = FORMAT
    episode: Episode
    calls: list[Call]


def result_of(ended: Stored, kind: str) -> Result:
    episode = ended.episode
    best_so_far = [handed_in(episode, end + 1) + 1 for end in range(len(episode.trials))]
    best = None if ended.error is not None else episode.trials[best_so_far[-1] - 1]
    grade = best.grade if best else None
    generated = episode.steered_by == "generated_tests" and episode.tests is not None
    return Result(
        id=episode.task_id,
        sample=episode.sample,
        kind=kind,
        status="error" if grade is None else "solved" if grade.correct else "failed",
        reason=(grade.reason or "wrong") if grade and not grade.correct else None,
        parts=(grade.parts or None) if grade else None,
        metrics=grade.metrics if grade else {},
        group=grade.group if grade else None,
        answer=best.attempt.answer if best else None,
        handed_in=best_so_far[-1] if best else None,
        best_so_far=best_so_far,
        trials=[_trial_result(trial) for trial in episode.trials],
        steered_by=_with_judge(episode.steered_by, episode.judged),
        graded_by=_with_judge(episode.graded_by, episode.judge_grades),
        generated_tests=list(episode.tests or ()) if generated else None,
        examples=list(episode.examples),
        doubted_tests=_doubted_tests(episode),
        lesson=episode.lesson or None,
        note="The model wrote no usable test." if generated and not episode.tests else None,
        usage=Usage.total(call.reply.usage for call in ended.calls),
        error=ended.error,
        extra=ended.extra,
    )


def _doubted_tests(episode: Episode) -> dict[str, Doubt]:
    tests, flaky = episode.own_tests, doubt.flaky(episode.trials)
    doubted = sorted(doubt.doubted(episode.trials))
    return {tests[at]: "flaky" if at in flaky else "suspect" for at in doubted}


def _with_judge(signal: str, judged: bool) -> str:
    return f"{signal}+judge" if judged and signal != "judge" else signal


def _trial_result(trial: Trial) -> TrialResult:
    verdict = trial.evaluation
    return TrialResult(
        answer=trial.attempt.answer,
        score=verdict.score if verdict else 0.0,
        passed=verdict.passed if verdict else False,
        feedback=verdict.feedback if verdict else "Not checked: the episode ended in error.",
        reflection=trial.reflection,
        correct=trial.grade.correct if trial.grade else None,
        fresh=trial.fresh,
        lessons=list(trial.lessons),
        moves=list(trial.attempt.moves),
        references=[*map(str, cited)] if (cited := trial.attempt.facts.get("references")) else None,
    )
