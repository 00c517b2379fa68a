"""Counts a run's results. Every share is of all its episodes, whether or not they have ended."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from mulligan.orchestrator.scores.stats import interval, pass_at_k
from mulligan.orchestrator.storage.results import FORMAT, Result
from mulligan.orchestrator.storage.size import Size
from mulligan.orchestrator.terminal import count
from mulligan.workers.records import Usage

_LARGER_KS = (20, 25, 50, 100, 200, 500, 1000)
_NO_HIDDEN_TESTS = "{episodes} had no hidden tests: the {signal} that decided also steered."
_JUDGES_OPINION = "In {episodes}, solved is the opinion of the judge that also steered."
_STEERED_BY_ITS_GRADER = {
    **dict.fromkeys(("given_tests", "generated_tests"), _NO_HIDDEN_TESTS),
    **dict.fromkeys(("judge", "citations+judge", "evaluator+judge"), _JUDGES_OPINION),
    "gold_answer": "In {episodes} the gold answer told the loop when to stop, so only the "
    "first-try score is comparable with a plain model's.",
    "citations": "In {episodes}, solved means that every citation leads to a search result. "
    "Nothing checked that the answer is true.",
}


class Tally:
    """Takes results one at a time, and keeps none."""

    def __init__(self, size: Size, trials: int) -> None:
        self.total = size.episodes
        self.statuses = Counter[str]()
        self.usage = Usage()
        self.first_error: str | None = None
        self._size = size
        self._open_tasks: dict[str, list[bool]] = {}
        self._closed_tasks = Counter[tuple[int, int]]()  # by their samples, and the right ones
        self._right_by_trial = [Fraction()] * trials
        self._right_by_part: dict[str, Fraction] = {}
        self._metrics: dict[str, float] = defaultdict(float)
        self._groups: dict[str, Counter[str]] = defaultdict(Counter)
        self._false_positives = self._false_negatives = 0
        self._memory = Counter(episodes_shown_lessons=0, lessons_learned=0)
        self._without_tests = self._despite_given_tests = 0
        self._empty_reflections = 0
        self._reasons = Counter[str]()
        self._signals = Counter[tuple[str, str]]()

    @property
    def pending(self) -> int:
        return self.total - self.statuses.total()

    def add(self, result: Result) -> None:
        self.statuses[result.status] += 1
        self.usage = Usage.total([self.usage, result.usage])
        self._signals[result.steered_by, result.graded_by] += 1
        self._without_tests += result.generated_tests == [] and not result.examples
        self._empty_reflections += sum(trial.reflection == "" for trial in result.trials)
        samples = self._size.samples_of(result.id)
        verdicts = self._open_tasks.setdefault(result.id, [])
        verdicts.append(result.status == "solved")
        if len(verdicts) == samples:
            self._closed_tasks[samples, sum(self._open_tasks.pop(result.id))] += 1
        if result.handed_in is None:
            self.first_error = self.first_error or f"{result.id}: {result.error}"
            return
        if result.status == "failed":
            self._reasons[result.reason or "wrong"] += 1
        self._false_positives += result.is_false_positive
        self._false_negatives += result.is_false_negative
        self._despite_given_tests += result.is_false_negative and result.steered_by == "given_tests"
        self._memory["episodes_shown_lessons"] += bool(result.trials[0].lessons)
        self._memory["lessons_learned"] += bool(result.lesson)
        # Every task weighs the same, however many samples it has.
        weight = Fraction(1, samples * self._size.tasks)
        for trial in range(len(self._right_by_trial)):
            self._right_by_trial[trial] += weight * result.right_by_trial(trial + 1)
        for part, right in (result.parts or {}).items():
            self._right_by_part[part] = self._right_by_part.get(part, 0) + weight * right
        for name, value in result.metrics.items():
            self._metrics[name] += float(weight) * value
        if result.group:
            counts = {"solved": int(verdicts[-1]), "solved_first_try": int(result.first_try)}
            self._groups[result.group].update(episodes=1, **counts)

    def summary(self, usage: Usage) -> dict[str, Any]:
        """`usage` also covers the calls of episodes that have not ended."""
        fewest = self._size.fewest_samples
        ks = {*range(1, 11), *_LARGER_KS, fewest}
        by_trial = list(map(float, self._right_by_trial))
        return {
            "format": FORMAT,
            "complete": not self.pending,
            "total": self.total,
            **{status: self.statuses[status] for status in ("solved", "failed", "error")},
            "pending": self.pending,
            "first_try": by_trial[0],
            "pass_at_k": {str(k): self._pass_at(k) for k in sorted(ks) if k <= fewest},
            "solved_by_trial": by_trial,
            "parts": {part: float(share) for part, share in self._right_by_part.items()} or None,
            "metrics": {name: round(mean, 9) for name, mean in self._metrics.items()},
            "groups": {name: dict(counts) for name, counts in sorted(self._groups.items())},
            "false_positives": self._false_positives,
            "false_negatives": self._false_negatives,
            "memory": dict(self._memory),
            "reasons": dict(self._reasons.most_common()),
            "steered_by": _one_name(steered for steered, _ in self._signals),
            "graded_by": _one_name(graded for _, graded in self._signals),
            "notes": self._notes(),
            "usage": usage.model_dump(),
        }

    def solved_interval(self) -> tuple[float, float]:
        shares = [right / samples for samples, right in self._alike().elements()]
        return interval(shares + [0.0] * (self._size.tasks - len(shares)), 0, 1)

    def _alike(self) -> Counter[tuple[int, int]]:
        return self._closed_tasks + Counter(
            (self._size.samples_of(each), sum(own)) for each, own in self._open_tasks.items()
        )

    def _pass_at(self, k: int) -> float:
        alike = self._alike()
        chances = (
            tasks * pass_at_k(samples, right, k) for (samples, right), tasks in alike.items()
        )
        return round(sum(chances) / max(self._size.tasks, 1), 12)

    def _notes(self) -> list[str]:
        notes = [
            note.format(episodes=count(number, "episode"), signal=signal.replace("_", " "))
            for (steered, graded), number in sorted(self._signals.items())
            if (signal := graded.partition("+")[0]) == steered.partition("+")[0]
            and (note := _STEERED_BY_ITS_GRADER.get(graded))
        ]
        if ("judge", "gold_answer") in self._signals:
            notes.append("A judge steered, and the gold answers only graded.")
        if self._despite_given_tests:
            notes.append(
                f"In {count(self._despite_given_tests, 'episode')} a solved answer did not pass "
                "the task's own visible checks. Only `hidden_tests` grade, so repeat there any "
                "test that an answer must pass."
            )
        if self._without_tests:
            episodes = count(self._without_tests, "episode")
            notes.append(f"In {episodes} the model wrote no usable test, so nothing steered.")
        if self._empty_reflections:
            empty = count(self._empty_reflections, "reflection")
            notes.append(f"{empty} came back empty: a thinking model may need more --max-tokens.")
        return notes


def _one_name(names: Iterable[str]) -> str | None:
    return "+".join(sorted({part for name in names for part in name.split("+")})) or None
