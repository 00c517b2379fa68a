"""What `run` and `grade` share: check the set-up, see the plan through, and say how it went."""

import shlex
from pathlib import Path
from typing import Any

import structlog

from mulligan.orchestrator import folder as files
from mulligan.orchestrator.collector import Collector
from mulligan.orchestrator.console import Console
from mulligan.orchestrator.drive import Driver, Ending
from mulligan.orchestrator.embedded import PrivateRedis, find_redis
from mulligan.orchestrator.errors import BAD_INPUT, FAILED, OK, InputError
from mulligan.orchestrator.folder import LockedFolder, RunFolder
from mulligan.orchestrator.plan import Plan
from mulligan.orchestrator.resume import begin_or_resume
from mulligan.orchestrator.sandboxes import open_sandbox
from mulligan.orchestrator.summary import describe
from mulligan.orchestrator.terminal import count, inert
from mulligan.workers.settings import Settings

log = structlog.get_logger()


def execute(plan: Plan, out: Path | None, console: Console) -> int:
    """Returns the exit code."""
    if out is None:
        raise InputError("name a folder for the run with --out")
    settings = plan.settings
    for warning in plan.tasks.warnings():
        log.warning(warning)
    RunFolder(out).run_record()
    server = find_redis()
    with open_sandbox(plan.tasks, settings, console.say) as trial:
        sandbox = trial.describe()
    with LockedFolder(out) as folder:
        record = begin_or_resume(folder, plan, sandbox)
        structlog.contextvars.bind_contextvars(run=record["run"])
        console.keep_log(out / files.LOG)
        collector = Collector(folder, record, plan)
        _announce(console, collector, sandbox)
        ending = None
        if collector.tally.pending:
            chosen = settings.model_copy(update={"sandbox": sandbox["backend"]})
            try:
                with PrivateRedis(server, out / files.LEDGER, plan.calls_models) as redis:
                    driver = Driver(record["run"], redis, collector, console)
                    ending = driver.drive(chosen, plan.calls_models)
            finally:
                _sweep(sandbox, record["run"])
        summary = _summarise(folder, plan, collector, ending)
        code = _report_trouble(settings, collector, ending)
    console.stop_progress()
    if code != BAD_INPUT:
        print(inert(describe(summary)))
        print(inert(f"Results: {shlex.quote(str(out / files.RESULTS))}"))
    return code


def _sweep(sandbox: dict[str, str], run_id: str) -> None:
    if sandbox["backend"] == "docker":
        from mulligan.sandbox.docker import remove_containers

        remove_containers(run_id)


def _announce(console: Console, collector: Collector, sandbox: dict[str, str]) -> None:
    tally = collector.tally
    work = count(tally.total, "episode")
    if tally.pending < tally.total:
        work = f"Resuming: {tally.pending:,} of {work} left"
    inside = ", ".join(sandbox[each] for each in ("image", "interpreter") if each in sandbox)
    console.say(f"{work}. Sandbox: {sandbox['backend']} ({inside}).")


def _summarise(
    folder: LockedFolder, plan: Plan, collector: Collector, ending: Ending | None
) -> dict[str, Any]:
    tally = collector.tally
    summary = tally.summary(ending.status.usage if ending and tally.pending else tally.usage)
    plan.add_to_summary(summary)
    summary["stopped"] = None
    if ending and (stop := ending.stop):
        unanswered = stop.why == "misconfigured" and stop.service not in ending.status.answered
        summary["stopped"] = {
            "why": stop.why,
            "cause": stop.cause,
            "never_answered": stop.service if unanswered else None,
        }
    folder.write_json(files.SUMMARY, summary)
    if not tally.pending:
        folder.remove(files.LEDGER)
    return summary


def _report_trouble(settings: Settings, collector: Collector, ending: Ending | None) -> int:
    """Returns the exit code."""
    tally = collector.tally
    if ending and (stop := ending.stop):
        if ending.signal_number:
            log.warning(f"stopped by {stop.cause}. The same command resumes the run.")
            return 128 + ending.signal_number
        if stop.why == "misconfigured" and not ending.status.usage.calls:
            log.error(f"{stop.cause}\nNothing was spent.")
            return BAD_INPUT
        lasted = f"gave up after {settings.wait_for_model:g} s: " if stop.why == "outage" else ""
        log.error(f"{lasted}{stop.cause}\nThe run has stopped. The same command resumes it.")
        return FAILED
    if errors := tally.statuses["error"]:
        log.error(
            f"{count(errors, 'episode')} ended in error. The first: {tally.first_error}\n"
            "The same command tries again."
        )
        return FAILED
    return OK
