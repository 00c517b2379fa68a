"""A comparison, for a terminal."""

from typing import Any

from mulligan.orchestrator.scores import comparison
from mulligan.orchestrator.terminal import count, dollars, some_of, table

Figures = dict[str, Any]


def describe_pair(figures: Figures) -> str:
    runs = [figures[side] | {"name": f"{side.upper()}: {figures[side]['name']}"} for side in "ab"]
    changed = [
        f"{way.title()} {len(figures[way]):,}: {some_of(figures[way], 10) or 'none'}"
        for way in ("gained", "lost")
    ]
    return "\n".join(
        [*_runs(runs, figures), "", f"B against A: {comparison.in_words(figures)}", *changed]
    )


def describe_ablation(figures: Figures) -> str:
    paid = figures["paid"]
    differences = [
        f"{arm['name']} against {other}: {comparison.in_words(it)}; "
        f"gained {len(it['gained']):,}, lost {len(it['lost']):,}"
        for arm in figures["arms"]
        for other, it in arm["against"].items()
    ]
    total = (
        f"Each arm counts the first trial, which was paid once. In all: "
        f"{count(paid['calls'], 'call')}, {paid['input_tokens']:,} tokens in, "
        f"{paid['output_tokens']:,} out, {dollars(paid['cost'])}."
    )
    return "\n".join([*_runs(figures["arms"], figures), "", *differences, total])


def _runs(runs: list[Figures], figures: Figures) -> list[str]:
    rows = [["", "Solved", "95%", "First try", "Tokens", "Tokens/solved", "Cost/solved"]]
    for each in runs:
        tokens, cost = each["tokens_per_solved"], each["cost_per_solved"]
        rows.append(
            [
                each["name"],
                f"{each['solved_share']:.1%}",
                "{:.1%} to {:.1%}".format(*each["interval"]),
                f"{each['first_try']:.1%}",
                f"{each['tokens']:,}",
                "-" if tokens is None else f"{tokens:,.0f}",
                "-" if cost is None else dollars(cost),
            ]
        )
    reasons = {"error": "ended in error", "unpaired": "not graded in every run"}
    absent = [f"{n:,} {reasons[why]}" for why, n in figures["left_out"].items() if n]
    left_out = f" Left out: {', '.join(absent)}." if absent else ""
    options = {each["name"]: comparison.options_in_words(each) for each in runs}
    differ = [f"  {name}: {words}" for name, words in options.items() if words]
    differ = ["", "Options that they do not share, besides defaults:", *differ] * bool(differ)
    return [f"{count(figures['tasks'], 'task')}, paired.{left_out}", table(rows), *differ]
