"""Reflexion's control flow, as pure functions of an episode's record."""

from collections.abc import Sequence
from dataclasses import dataclass

from mulligan.workers.records import Episode, Evaluation, Stage, Trial
from mulligan.workers.settings import Settings


def next_stage(episode: Episode, settings: Settings) -> Stage | None:
    """Act, evaluate, reflect and act again, until a trial passes or none is left; then grade."""
    if episode.tests is None:
        return "tests"
    if not episode.trials:
        return "act"
    last = episode.trials[-1]
    if last.grade is not None:
        return None
    if last.evaluation is None:
        return "evaluate"
    out_of_trials = len(episode.trials) >= settings.trial_limit
    if last.evaluation.passed or out_of_trials or not last.evaluation.checked:
        return "grade"
    if settings.strategy == "reflexion" and settings.window and last.reflection is None:
        return "reflect"
    return "act"


@dataclass(frozen=True)
class Memory:
    """All that a new trial knows of the ones before it."""

    last: Trial | None = None
    reflections: tuple[str, ...] = ()
    scores: tuple[float, ...] = ()
    """The last trial's, after the one before it if that can be compared."""


def recall(episode: Episode, settings: Settings) -> Memory:
    if not episode.trials or settings.strategy == "retry":
        return Memory()
    reflections = [trial.reflection for trial in episode.trials if trial.reflection]
    # A judge's score and the ground truth's are on different scales.
    alike = (
        each for each in episode.trials[-2:] if bool(each.ground) == bool(episode.trials[-1].ground)
    )
    scores = tuple(trial.evaluation.score for trial in alike if trial.evaluation)
    return Memory(episode.trials[-1], tuple(reflections[-settings.window :]), scores)


def best_trial(trials: Sequence[Trial]) -> int:
    """The index of the attempt to hand in, by visible verdicts alone. The earlier wins a tie."""

    def merit(trial: Trial) -> tuple[float, ...]:
        verdict = trial.evaluation or Evaluation(passed=False, score=0.0, reason="compile")
        ground = trial.ground or verdict
        sound = trial.attempt.defect is None, verdict.reason != "compile"
        return verdict.passed, ground.passed, verdict.score, *sound

    return trials.index(max(trials, key=merit))
