"""Evaluates jobs, each in a sandbox of its own."""

import os
import re
import signal
from dataclasses import asdict
from typing import Any, Self

from mulligan.sandbox.backend import Notify, choose_backend
from mulligan.sandbox.session import BoxDiedError, Session
from mulligan.sandbox.types import (
    MIB,
    Job,
    Limits,
    Outcome,
    Report,
    SandboxError,
    SandboxOptions,
    Verdict,
)

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_LONGEST_DETAIL = 2000


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Sandbox:
    """Runs jobs, from any number of threads. Raises SandboxError if this machine cannot."""

    def __init__(self, options: SandboxOptions | None = None, notify: Notify = lambda _: None):
        self.options = options or SandboxOptions()
        self._backend, self._description = choose_backend(self.options, notify)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._backend.close()

    def describe(self) -> dict[str, str]:
        """Start a box, to prove that it works, and say what is in it."""
        try:
            session = Session(self._backend, self.options.limits)
        except SandboxError as error:
            raise SandboxError(f"{self._backend.name}: {error}") from error
        session.close()
        return {
            "backend": self._backend.name,
            **self._description,
            "interpreter": session.interpreter,
        }

    def evaluate(self, job: Job) -> Report:
        if not job.tests:
            raise ValueError("a job needs at least one test")
        # One death may be the engine's doing. If the next box starts and dies too, it is not.
        for _ in range(2):
            session = Session(self._backend, self.options.limits)
            try:
                report = _run_tests(session, job, self.options.limits)
            except BoxDiedError:
                session.close(force=True)
            except BaseException:
                session.close(force=True)
                raise
            else:
                session.close()
                return report
        died = Outcome(Verdict.CRASH, "the code brought down its sandbox")
        return Report((died,), len(job.tests), loaded=False)


def _run_tests(session: Session, job: Job, limits: Limits) -> Report:
    total = len(job.tests)
    seconds_left = limits.total_seconds(total)
    outcomes: list[Outcome] = []
    while len(outcomes) < total:
        request = asdict(job) | {
            "tests": job.tests[len(outcomes) :],
            "cpu_seconds": limits.cpu_seconds,
            "total_seconds": seconds_left,
        }
        *messages, end = session.play_round(request)
        seconds_left -= end["seconds"]
        load = next((_outcome(each, "load") for each in messages if "load" in each), None)
        if load is None or load.verdict is not Verdict.PASS:
            failure = load or _interruption(end["cause"], limits)
            return Report((*outcomes, failure), total, loaded=bool(outcomes))
        reported = [_outcome(each, "test") for each in messages if "test" in each]
        outcomes += reported[: total - len(outcomes)]
        if len(outcomes) < total and not _tester_chose_to_stop(reported, job):
            outcomes.append(_interruption(end["cause"], limits))
        failed = any(outcome.verdict is not Verdict.PASS for outcome in outcomes)
        if failed and (not job.explain or seconds_left <= 0):
            break
    return Report(tuple(outcomes), total)


def _tester_chose_to_stop(reported: list[Outcome], job: Job) -> bool:
    last = reported[-1].verdict if reported else Verdict.PASS
    exhausted = last in (Verdict.MEMORY, Verdict.DISK, Verdict.PROCESSES)
    return exhausted or (last is not Verdict.PASS and not job.explain)


def _outcome(message: dict[str, Any], field: str) -> Outcome:
    verdict = Verdict(message[field]) if message[field] in list(Verdict) else Verdict.CRASH
    # Addresses differ between runs, and the same failure should always read the same.
    detail = _ADDRESS.sub("", str(message.get("detail", ""))[:_LONGEST_DETAIL])
    return Outcome(verdict, detail.encode(errors="backslashreplace").decode())


def _interruption(cause: str | int, limits: Limits) -> Outcome:
    """The outcome of the test that was running when the supervisor ended the round."""
    match cause:
        case "timeout":
            return Outcome(Verdict.TIMEOUT, f"did not finish within {limits.cpu_seconds:g} s")
        case "total":
            return Outcome(Verdict.TIMEOUT, "the time for all of the tests together ran out")
        case "memory":
            return Outcome(Verdict.MEMORY, f"used more than {limits.memory // MIB} MiB of memory")
        case "processes":
            return Outcome(Verdict.PROCESSES, f"started {limits.processes} processes or threads")
        case "disk":
            return Outcome(Verdict.DISK, f"wrote more than {limits.disk // MIB} MiB of files")
        case "output":
            return Outcome(Verdict.OUTPUT, f"printed more than {limits.output // MIB} MiB")
        case int(code) if code == -signal.SIGKILL:
            return Outcome(Verdict.MEMORY, "was killed, as happens when memory runs out")
        case int(code) if code < 0:
            return Outcome(Verdict.CRASH, f"the process died: {signal.strsignal(-code)}")
        case int(code):
            return Outcome(Verdict.CRASH, f"the process exited with status {code}")
    return Outcome(Verdict.CRASH, "the process stopped before the test was over")
