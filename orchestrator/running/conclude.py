"""The end of a command that wrote to a run folder: its summary, last words and exit code."""

import shlex
from typing import Any

import structlog

from mulligan.orchestrator.console import Console
from mulligan.orchestrator.errors import BAD_INPUT, FAILED, OK, OVER_BUDGET, TIMED_OUT
from mulligan.orchestrator.running.collector import Collector
from mulligan.orchestrator.running.drive import MISSING, Ending
from mulligan.orchestrator.scores.summary import describe, summarise
from mulligan.orchestrator.storage import folder as files
from mulligan.orchestrator.terminal import count, inert

log = structlog.get_logger()

_AGAIN = "The same command resumes the run."
_GOES_ON = "The run goes on until `mulligan cancel`, and the same command collects the rest."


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
        if record.left_on and (ending.saved if ending else not collector.tally.pending):
            collector.amend(left_on=None)
        folder.write_json(files.SUMMARY, summary)
    except OSError:
        if not (ending and ending.stop and ending.stop.why == "fault"):
            raise
    code = _report_trouble(collector, ending, to_resume, to_retry)
    console.stop_progress()
    nothing_happened = 0 < summary["pending"] == summary["total"] and not summary["usage"]["calls"]
    if code != BAD_INPUT and not nothing_happened:
        print(inert(describe(summary)))
        print(inert(f"Results: {shlex.quote(str(folder.path / files.RESULTS))}"))
        print(inert(f"To read them: mulligan report {shlex.quote(str(folder.path))}"))
        if failed := collector.tally.first_failure:
            show = shlex.join(["mulligan", "show", str(folder.path), failed, "--explain"])
            print(inert(f"To see why one failed: {show}"))
    return code


def _summarise(collector: Collector, ending: Ending | None) -> dict[str, Any]:
    # The ledger also knows of replies that came too late for their episode.
    usages = [collector.spent, *([ending.status.usage] if ending else [])]
    summary = summarise(collector.tally, collector.record, max(usages, key=lambda it: it.calls))
    summary["stopped"] = None
    if ending and (stop := ending.stop):
        unproven = stop.why == "misconfigured" and stop.service not in ending.status.answered
        summary["stopped"] = {
            "why": stop.why,
            "cause": stop.cause,
            "never_answered": stop.service if unproven else None,
        }
    return summary


def _report_trouble(
    collector: Collector, ending: Ending | None, to_resume: str, to_retry: str
) -> int:
    tally = collector.tally
    if ending and (stop := ending.stop):
        if ending.signal_number:
            goes_on = collector.record.left_on and not ending.status.stop
            _explain_exit(f"stopped by {stop.cause}. {_GOES_ON if goes_on else _AGAIN}")
            return 128 + ending.signal_number
        if stop.why == "budget":
            _explain_exit(f"{stop.cause}. Raise the budget to continue. {to_resume}")
            return OVER_BUDGET
        if stop.why == "misconfigured" and not ending.status.usage.calls:
            log.error(f"{stop.cause}\nNothing was spent.")
            return BAD_INPUT
        if (stop.why, stop.service) == ("fault", MISSING):
            log.error(f"{stop.cause}\n{to_retry}")
            return FAILED
        patience = collector.settings.wait_for_model
        lasted = f"gave up after {patience:g} s: " if stop.why == "outage" else ""
        log.error(f"{lasted}{stop.cause}\n{to_resume}")
        return FAILED
    if ending and ending.timed_out:
        left = count(tally.pending, "episode")
        _explain_exit(
            f"the run is still going, with {left} left. Repeat the command to keep waiting."
        )
        return TIMED_OUT
    if tally.pending:
        log.error(f"{count(tally.pending, 'episode')} did not end. {to_resume}")
        return FAILED
    if errors := tally.statuses["error"]:
        log.error(
            f"{count(errors, 'episode')} ended in error. The first: {tally.first_error}\n{to_retry}"
        )
        return FAILED
    return OK


def _explain_exit(message: str) -> None:
    """Nothing went wrong, but a job that shows only errors must not stop without a word."""
    log.warning(message, always=True)
