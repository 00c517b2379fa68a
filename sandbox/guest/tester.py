"""The tests' process: it reads the job, runs each test, and tells the host the outcomes."""

from __future__ import annotations

import os
import time

from mulligan.sandbox.guest import wire
from mulligan.sandbox.guest.clock import Clock
from mulligan.sandbox.guest.link import Link
from mulligan.sandbox.guest.python_tests import PythonTests

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

# After these the sandbox is unfit for the next test, which gets a new round.
_EXHAUSTED = ("memory", "disk", "processes")


def main(incoming: int, outgoing: int, from_host: int, to_host: int, clock_fd: int) -> None:
    job = wire.receive(from_host)
    os.close(from_host)
    clock = Clock(clock_fd, job)
    tests: Any
    if job["programs"]:
        from mulligan.sandbox.guest.programs import ProgramTests

        tests = ProgramTests(job, clock)
    else:
        tests = PythonTests(job, Link((incoming, outgoing), guarded=True, broken=_give_up))

    clock.start_test()
    verdict, detail = tests.load()
    wire.tell_host(to_host, load=verdict, detail=detail)
    if verdict != "pass":
        return
    for test in job["tests"]:
        clock.start_test()
        verdict, detail = tests.run(test)
        last = verdict in _EXHAUSTED or (verdict != "pass" and not job["explain"])
        wire.tell_host(to_host, test=verdict, detail=detail, last=last)
        if last:
            return


def _give_up() -> NoReturn:
    time.sleep(0.25)  # lets the supervisor see how the answerer died, and say so
    os._exit(1)
