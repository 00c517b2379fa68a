"""`mulligan run`: check everything, see the run through, and say how it went."""

import shlex
from pathlib import Path
from textwrap import indent
from typing import Any

import structlog

from mulligan.orchestrator import folder as files
from mulligan.orchestrator.collector import Collector
from mulligan.orchestrator.config import Config
from mulligan.orchestrator.console import Console
from mulligan.orchestrator.drive import Driver, Ending
from mulligan.orchestrator.embedded import PrivateRedis, find_redis
from mulligan.orchestrator.errors import BAD_INPUT, FAILED, OK, InputError
from mulligan.orchestrator.folder import LockedFolder, RunFolder
from mulligan.orchestrator.resume import begin_or_resume
from mulligan.orchestrator.summary import describe
from mulligan.orchestrator.tasks.taskset import TaskSet
from mulligan.orchestrator.terminal import count, inert, some_of
from mulligan.sandbox import Sandbox, SandboxError
from mulligan.sandbox.backend import HOW_TO_GET_ONE
from mulligan.workers.settings import ROLES, Settings

log = structlog.get_logger()


def run(path: Path, config: Config) -> int:
    settings, out = config.settings, config.output.out
    if not all(settings.model_for(role).model for role in ROLES):
        raise InputError("name a model with --model")
    if out is None:
        raise InputError("name a folder for the run with --out")
    with Console(config.output) as console, TaskSet(path, settings.kind) as tasks:
        _check_plan(tasks, settings)
        RunFolder(out).run_record()
        server = find_redis()
        sandbox = _try_sandbox(settings, console)
        with LockedFolder(out) as folder:
            record = begin_or_resume(folder, tasks, settings, sandbox)
            structlog.contextvars.bind_contextvars(run=record["run"])
            console.keep_log(out / files.LOG)
            collector = Collector(folder, record, tasks, settings)
            _announce(console, collector, sandbox)
            ending = None
            if collector.tally.pending:
                chosen = settings.model_copy(update={"sandbox": sandbox["backend"]})
                try:
                    with PrivateRedis(server, out / files.LEDGER) as redis:
                        ending = Driver(record["run"], redis, collector, console).drive(chosen)
                finally:
                    _sweep(sandbox, record["run"])
            summary = _summarise(folder, collector, ending)
            code = _report_trouble(settings, collector, ending)
    if code != BAD_INPUT:
        print(inert(describe(summary)))
        print(inert(f"Results: {shlex.quote(str(out / files.RESULTS))}"))
    return code


def _check_plan(tasks: TaskSet, settings: Settings) -> None:
    entries = (tasks[each] for each in tasks.select(settings))
    signals = ((each.id, tasks.kind.signals(each.task, each.key, settings)) for each in entries)
    if ungraded := [task_id for task_id, uses in signals if uses.graded_by == "nothing"]:
        raise InputError(
            f"{tasks.path}:{tasks.lines[ungraded[0]]}: nothing could grade {some_of(ungraded)}: "
            "there are no tests, and --tests given lets the model write none"
        )
    for warning in tasks.warnings():
        log.warning(warning)
    repeats = settings.samples > 1 or (settings.strategy == "retry" and settings.max_trials > 1)
    if repeats and settings.model_for("actor").temperature == 0:
        log.warning("at temperature 0, retries and samples will mostly repeat the first answer")


def _try_sandbox(settings: Settings, console: Console) -> dict[str, str]:
    try:
        with Sandbox(settings.sandbox_options(), console.say) as sandbox:
            return sandbox.describe()
    except SandboxError as error:
        causes = indent(str(error), "  ")
        refusal = f"no sandbox works, and code never runs without one.\n{causes}\n{HOW_TO_GET_ONE}"
        raise InputError(refusal) from error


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


def _summarise(folder: LockedFolder, collector: Collector, ending: Ending | None) -> dict[str, Any]:
    tally = collector.tally
    summary = tally.summary(ending.status.usage if ending and tally.pending else tally.usage)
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
