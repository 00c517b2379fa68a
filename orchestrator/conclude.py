"""The end of a command that wrote to a run folder: its summary, last words and exit code."""

import shlex
from typing import Any

import structlog

from mulligan.orchestrator import folder as files
from mulligan.orchestrator.collector import Collector
from mulligan.orchestrator.console import Console
from mulligan.orchestrator.drive import Ending
from mulligan.orchestrator.errors import BAD_INPUT, FAILED, OK, OVER_BUDGET
from mulligan.orchestrator.summary import describe
from mulligan.orchestrator.terminal import count, inert, some_of
from mulligan.workers.settings import Settings

log = structlog.get_logger()

_AGAIN = "The same command resumes the run."


def conclude(
    collector: Collector,
    ending: Ending | None,
    console: Console,
    to_resume: str = _AGAIN,
    to_retry: str = "The same command tries again.",
) -> int:
    folder, record = collector.folder, collector.record
    summary = _summarise(collector, ending)
    try:
        if record["left_on"] and (ending.saved if ending else not collector.tally.pending):
            folder.write_run_record(record | {"left_on": None})
        folder.write_json(files.SUMMARY, summary)
    except OSError:
        if not (ending and ending.stop and ending.stop.why == "fault"):
            raise
    code = _report_trouble(collector, ending, to_resume, to_retry)
    console.stop_progress()
    if code != BAD_INPUT:
        print(inert(describe(summary)))
        print(inert(f"Results: {shlex.quote(str(folder.path / files.RESULTS))}"))
    return code


def _summarise(collector: Collector, ending: Ending | None) -> dict[str, Any]:
    record = collector.record
    # The ledger also knows of replies that came too late for their episode.
    usages = [collector.spent, *([ending.status.usage] if ending else [])]
    summary = collector.tally.summary(max(usages, key=lambda usage: usage.calls))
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
    _add_memory(summary, collector.settings)
    summary["stopped"] = None
    if ending and (stop := ending.stop):
        unproven = stop.why == "misconfigured" and stop.service not in ending.status.answered
        summary["stopped"] = {
            "why": stop.why,
            "cause": stop.cause,
            "never_answered": stop.service if unproven else None,
        }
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


def _report_trouble(
    collector: Collector, ending: Ending | None, to_resume: str, to_retry: str
) -> int:
    tally = collector.tally
    if ending and (stop := ending.stop):
        if ending.signal_number:
            log.warning(f"stopped by {stop.cause}. {_AGAIN}")
            return 128 + ending.signal_number
        if stop.why == "budget":
            log.warning(f"{stop.cause}. Raise that limit to go on. {to_resume}")
            return OVER_BUDGET
        if stop.why == "misconfigured" and not ending.status.usage.calls:
            log.error(f"{stop.cause}\nNothing was spent.")
            return BAD_INPUT
        patience = collector.settings.wait_for_model
        lasted = f"gave up after {patience:g} s: " if stop.why == "outage" else ""
        log.error(f"{lasted}{stop.cause}\n{to_resume}")
        return FAILED
    if tally.pending:
        log.error(f"{count(tally.pending, 'episode')} did not end. {to_resume}")
        return FAILED
    if errors := tally.statuses["error"]:
        log.error(
            f"{count(errors, 'episode')} ended in error. The first: {tally.first_error}\n{to_retry}"
        )
        return FAILED
    return OK
