"""Takes one job through a box, in as many rounds as its tests need."""

import re
import signal
import uuid
from typing import Any

from mulligan.sandbox.languages import LANGUAGES
from mulligan.sandbox.session import Session
from mulligan.sandbox.types import MIB, IOTest, Job, Limits, Outcome, Report, Verdict

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_LONGEST_DETAIL = 2000
_VERDICTS = {verdict.value: verdict for verdict in Verdict}


def run_tests(session: Session, job: Job, limits: Limits) -> Report:
    tests = [_order(job, test) for test in job.tests]
    request: dict[str, Any] = vars(job) | {
        "programs": not isinstance(tests[0], str),
        "symptoms": LANGUAGES[job.language].symptoms,
        "cpu_seconds": limits.cpu_seconds,
        "total_seconds": limits.total_seconds(len(tests)),
        "output": limits.output,
    }
    outcomes: list[Outcome] = []
    while remaining := tests[len(outcomes) :]:
        *messages, end = session.play_round(request | {"tests": remaining})
        request["total_seconds"] -= end["seconds"]
        load = next((_outcome(each, "load") for each in messages if "load" in each), None)
        if load is None or load.verdict is not Verdict.PASS:
            failure = load or _interruption(end["cause"], limits)
            return Report((*outcomes, failure), len(tests), loaded=bool(outcomes))
        reported = [each for each in messages if "test" in each][: len(remaining)]
        outcomes += [_outcome(each, "test") for each in reported]
        if len(reported) < len(remaining) and not (reported and reported[-1].get("last")):
            outcomes.append(_interruption(end["cause"], limits))
        failed = any(outcome.verdict is not Verdict.PASS for outcome in outcomes)
        if failed and (not job.explain or request["total_seconds"] <= 0):
            break
    return Report(tuple(outcomes), len(tests))


def _order(job: Job, test: str | IOTest) -> str | dict[str, Any]:
    """A test as the guest takes it."""
    language = LANGUAGES[job.language]
    if isinstance(test, IOTest):
        return {"program": vars(language.whole_program(job)), **vars(test)}
    if language.test_program is None:
        return test
    seal = f"/tmp/{uuid.uuid4().hex}"
    return {"program": vars(language.test_program(job, test, seal)), "seal": seal}


def _outcome(message: dict[str, Any], field: str) -> Outcome:
    verdict = _VERDICTS.get(str(message[field]), Verdict.CRASH)
    # Addresses differ between runs, and the same failure should always read the same.
    detail = _ADDRESS.sub("", str(message.get("detail", ""))[:_LONGEST_DETAIL])
    return Outcome(verdict, detail.encode(errors="backslashreplace").decode())


def _interruption(cause: str | int, limits: Limits) -> Outcome:
    """The outcome of the test that was running when the supervisor ended the round."""
    match cause:
        case "timeout":
            return Outcome(Verdict.TIMEOUT, f"did not finish within {limits.cpu_seconds:g} s")
        case "build":
            return Outcome(Verdict.COMPILE, "compiling took too much time or memory")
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
