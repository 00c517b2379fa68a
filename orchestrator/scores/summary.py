"""A run's summary: its figures, what a reader of them should know, and both in words."""

from typing import Any

from mulligan.orchestrator.scores.tally import Tally
from mulligan.orchestrator.terminal import count, dollars, some_of
from mulligan.workers.records import Usage
from mulligan.workers.settings import Settings

_GROUP_TITLES = {"yes_no": "Yes/no questions, which a failure gives away", "other": "The others"}


def summarise(tally: Tally, record: dict[str, Any], usage: Usage) -> dict[str, Any]:
    summary = tally.summary(usage)
    if (unanswered := record["unanswered"]) is not None:
        summary["unanswered"] = unanswered
    if unanswered:
        tasks = count(len(unanswered), "task")
        summary["notes"].append(f"No answer, and so failed: {tasks}: {some_of(unanswered)}")
    sandboxes = filter(None, [record["sandbox"], *record["other_sandboxes"]])
    if len(used := sorted(set(map(_installation, sandboxes)))) > 1:
        summary["notes"].append(f"Graded on more than one interpreter: {'; '.join(used)}.")
    if len(record["kind_versions"]) > 1:
        summary["notes"].append("The kind's code or templates changed during the run.")
    _add_memory(summary, Settings.model_validate(record["settings"]))
    return summary


def _add_memory(summary: dict[str, Any], settings: Settings) -> None:
    summary["memory"] = facts = {"mode": settings.memory, **summary["memory"]}
    if settings.memory == "task":
        return
    facts["namespace"] = settings.namespace
    shown = f"{count(facts['episodes_shown_lessons'], 'episode')} saw lessons"
    summary["notes"].append(
        f"This run used the shared memory {settings.namespace}, so its tasks are not independent: "
        f"{shown}, and {facts['lessons_learned']:,} taught one."
        if settings.memory == "shared"
        else f"This run read a frozen copy of the shared memory {settings.namespace}: {shown}."
    )
    if settings.own_lessons == "allow":
        summary["notes"].append("A task could be shown lessons that it had taught itself.")


def _installation(sandbox: dict[str, str]) -> str:
    return f"{sandbox['interpreter']} in {sandbox.get('python') or sandbox.get('image_id')}"


def describe(summary: dict[str, Any]) -> str:
    total, usage = summary["total"], Usage(**summary["usage"])
    rest = [f"{summary[each]:,} {each}" for each in ("failed", "error", "pending") if summary[each]]
    solved = f"Solved {summary['solved']:,} of {total:,} ({summary['solved'] / max(total, 1):.1%})"
    lines = [", ".join([solved, *rest])]
    if len(summary["solved_by_trial"]) > 1:
        curve = ", ".join(f"{share:.1%}" for share in summary["solved_by_trial"])
        lines.append(f"First try: {summary['first_try']:.1%}; solved by trial: {curve}")
    if len(summary["pass_at_k"]) > 1 or len(summary["solved_by_trial"]) == 1:
        lines.append(", ".join(f"pass@{k} {each:.1%}" for k, each in summary["pass_at_k"].items()))
    if summary["parts"]:
        lines.append(
            ", ".join(f"{part} tests {each:.1%}" for part, each in summary["parts"].items())
        )
    lines += [f"{name.upper()}: {mean:.1%}" for name, mean in summary["metrics"].items()]
    if len(summary["groups"]) > 1 or "yes_no" in summary["groups"]:
        lines += [
            f"{_GROUP_TITLES.get(name, name)}: {it['episodes']:,} graded, "
            f"{it['solved']:,} solved, {it['solved_first_try']:,} on the first try"
            for name, it in summary["groups"].items()
        ]
    if summary["false_positives"]:
        lines.append(
            f"Passed the visible checks, but not the grade: {summary['false_positives']:,}"
        )
    if summary["false_negatives"]:
        lines.append(
            f"Failed the visible checks, but passed the grade: {summary['false_negatives']:,}"
        )
    tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    if usage.calls:
        lines.append(f"{count(usage.calls, 'call')}, {tokens}, {dollars(usage.cost)}")
    return "\n".join([*lines, *summary["notes"]])
