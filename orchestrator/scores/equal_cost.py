"""Each run's curve of solved against spent, and the best run at one spend."""

import re
from collections.abc import Callable, Mapping, Sequence
from decimal import ROUND_CEILING, Context, Decimal
from math import ceil, comb
from statistics import fmean
from typing import Literal, Self

from mulligan.orchestrator.errors import InputError
from mulligan.orchestrator.scores import stats
from mulligan.orchestrator.scores.differences import Difference, Score, difference
from mulligan.orchestrator.scores.side import Side
from mulligan.orchestrator.terminal import count
from mulligan.workers.kinds.qa.kind import GOLD
from mulligan.workers.records import Record

Unit = Literal["tokens", "usd"]


class Spend(Record):
    """On one task, on average."""

    amount: float
    unit: Unit

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?|\.\d+) ?(usd|tokens)", text.strip().lower())
        if not (match and float(match[1])):
            raise InputError(
                f"--spend: expected what one task may cost, such as 0.002usd or 3000tokens, "
                f"and not {text!r}"
            )
        return cls.model_validate({"amount": match[1], "unit": match[2]})

    def __str__(self) -> str:
        return in_dollars(self.amount) if self.unit == "usd" else f"{self.amount:,.0f} tokens"


def in_dollars(amount: float) -> str:
    """One task often costs far less than a cent."""
    return f"${amount:,.2f}" if amount >= 1 else f"${Decimal(f'{amount:.3g}'):f}"


class Point(Record):
    """A run, had each episode been stopped after so many trials. Spending is for one task."""

    trials: int
    solved_share: float
    interval: tuple[float, float]
    tokens: float
    cost: float | None

    def spent(self, unit: Unit) -> float:
        amount = self.tokens if unit == "tokens" else self.cost
        assert amount is not None, "an unknown price is not zero"
        return amount


class Curve(Record):
    name: str
    points: list[Point]
    """The last is the run as it was."""

    def last_within(self, spend: Spend) -> Point | None:
        """Not the highest: only the grades, which a user lacks, could say where to stop."""
        within = [each for each in self.points if each.spent(spend.unit) <= spend.amount]
        return within[-1] if within else None


class Standing(Record):
    name: str
    point: Point
    """Its last within the spend."""
    against_best: Difference | None


class EqualCost(Record):
    tasks: int
    curves: list[Curve]
    spend: Spend
    best: str | None
    """Of several that solve as many, the cheapest. None if no run has a point within the spend."""
    clear: bool
    """Whether the best is clearly better than each of the others."""
    ranking: list[Standing]
    over_spend: list[str]
    """The runs whose first point costs more."""
    steered_by_gold: list[str]
    """The runs that stopped when the gold answer said so, which no user of them could do."""
    several_models: bool
    notes: list[str]

    @property
    def units(self) -> list[Unit]:
        return _units(self.curves)


def equal_cost(sides: Sequence[Side], spend: Spend | None) -> EqualCost | None:
    """None if a run was graded from ready-made answers, whose cost nobody recorded."""
    if unpaid := [each.name for each in sides if not each.made_its_answers]:
        if spend:
            raise InputError(f"--spend: the answers of {unpaid[0]} were not made by this run")
        return None
    tasks = sorted(task for task in sides[0].ended if all(task in each.ended for each in sides))
    if not tasks:
        return None
    curves = [_curve(each, tasks) for each in sides]
    spend = spend or _usual_spend(curves)
    if spend.unit not in _units(curves):
        raise InputError(f"--spend: {_unpriced(curves)}. Give it in tokens, such as 3000tokens.")
    reached = [(side, it.last_within(spend)) for side, it in zip(sides, curves, strict=True)]
    ranking = rank(
        [(side.name, point, _scores(side, point, tasks)) for side, point in reached if point],
        spend.unit,
    )
    behind = [each.against_best for each in ranking if each.against_best]
    return EqualCost(
        tasks=len(tasks),
        curves=curves,
        spend=spend,
        best=ranking[0].name if ranking else None,
        clear=bool(behind) and all(each.verdict == "worse" for each in behind),
        ranking=ranking,
        over_spend=[side.name for side, point in reached if not point],
        steered_by_gold=[each.name for each in sides if _is_steered_by_gold(each)],
        several_models=_has_several_models(sides),
        notes=_notes(sides, curves, tasks, spend),
    )


def _scores(side: Side, point: Point, tasks: Sequence[str]) -> dict[str, Score]:
    return {it: Score(side.after(point.trials, it).solved, side.error_share(it)) for it in tasks}


def rank(runs: Sequence[tuple[str, Point, Mapping[str, Score]]], unit: Unit) -> list[Standing]:
    """Each run is a name, a point, and its score on each task at that point.

    Any run might have come first by luck, so the intervals hold for all pairs of runs at once.
    """
    ranked = sorted(runs, key=lambda run: (-round(run[1].solved_share, 9), run[1].spent(unit)))
    best, pairs = ranked[0][2] if ranked else {}, comb(len(ranked), 2)
    return [
        Standing(name=name, point=point, against_best=difference(best, own, pairs) if at else None)
        for at, (name, point, own) in enumerate(ranked)
    ]


def _curve(side: Side, tasks: Sequence[str]) -> Curve:
    episodes = [each for task in tasks for each in side.ended[task]]
    is_priced = not any(each.is_unpriced for each in episodes)
    most, points = max(len(each.by_trial) for each in episodes), []
    for trials in [side.settings.trial_limit] if side.has_only_end_point else range(1, most + 1):
        solved, tokens, costs = zip(*(side.after(trials, task) for task in tasks), strict=True)
        points.append(
            Point(
                trials=trials,
                solved_share=fmean(solved),
                interval=stats.interval(solved, 0, 1),
                tokens=fmean(tokens),
                cost=round(fmean(costs), 12) if is_priced else None,
            )
        )
    return Curve(name=side.name, points=points)


def _units(curves: Sequence[Curve]) -> list[Unit]:
    costs = [each.points[-1].cost for each in curves]
    return ["usd", "tokens"] if None not in costs and any(costs) else ["tokens"]


def _usual_spend(curves: Sequence[Curve]) -> Spend:
    """The least that buys every run its second trial, and one run of several trials them all."""
    unit = _units(curves)[0]
    ends = [each.points[-1].spent(unit) for each in curves if len(each.points) > 1]
    seconds = [each.points[:2][-1].spent(unit) for each in curves]
    least = max(min(ends, default=0), *seconds)
    # Rounded up to what is printed, so that the printed spend gives the same ranking.
    dollars = Context(3, ROUND_CEILING).create_decimal(str(least))
    return Spend(amount=float(dollars) if unit == "usd" else ceil(least), unit=unit)


def _unpriced(curves: Sequence[Curve]) -> str:
    names = [each.name for each in curves if each.points[-1].cost is None]
    return f"the price of {', '.join(names)} is unknown" if names else "no run cost anything"


def _has_several_models(sides: Sequence[Side]) -> bool:
    return len(set().union(*(each.models for each in sides))) > 1


def _is_steered_by_gold(side: Side) -> bool:
    return GOLD in side.signals and side.settings.trial_limit > 1


def _notes(
    sides: Sequence[Side], curves: Sequence[Curve], tasks: Sequence[str], spend: Spend
) -> list[str]:
    notes = []
    if "usd" not in _units(curves):
        notes.append(f"Spending is in tokens only, since {_unpriced(curves)}.")
    if spend.unit == "tokens" and _has_several_models(sides):
        notes.append(
            "Tokens of different models are not comparable: they differ in size and in price. "
            "Give each model's price, and compare in dollars."
        )
    if errors := {it.name: n for it in sides if (n := len(it.errors.intersection(tasks)))}:
        where = ", ".join(f"{count(n, 'task')} in {name}" for name, n in errors.items())
        notes.append(
            f"Episodes that ended in error count here as paid for and unsolved: {where}. "
            "The intervals against the first allow that they might have been solved."
        )
    for applies, note in _NOTES:
        if names := [each.name for each in sides if applies(each)]:
            notes.append(note.format(", ".join(names)))
    return notes


_NOTES: list[tuple[Callable[[Side], object], str]] = [
    (
        _is_steered_by_gold,
        "In {} the gold answer told the loop when to stop. Without gold answers you would get "
        "only the first point of such a curve.",
    ),
    (
        lambda it: it.estimated_tokens,
        "For some calls in {}, no token count came from the server. Theirs are estimates.",
    ),
    (
        lambda it: it.usage.cost == 0,
        "The price given for {} is $0, so it fits within any --spend in dollars.",
    ),
    (
        lambda it: it.usage.cached_tokens,
        "Some input of {} was cached. If another run had filled that cache, it would cost more "
        "alone.",
    ),
    (
        lambda it: it.settings.memory != "task",
        "What earlier runs paid to learn the lessons that {} read is not counted.",
    ),
    (lambda it: it.settings.search, "What the web searches of {} cost is not counted."),
    (
        lambda it: it.pending,
        "Only the tasks that have ended in {} are counted, and easy tasks tend to end first.",
    ),
]
