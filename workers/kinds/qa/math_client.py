"""A worker's side of `math_process`: one process, started at first need and again after a hang."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from mulligan.workers.errors import RetryError, StopRunError

CPU_SECONDS = 5.0
_SERVICE = "math-verify"
_PROGRAM = Path(__file__).with_name("math_process.py")
_INHERITED = ("HOME", "LD_LIBRARY_PATH", "PYTHON")  # and so no key
# Only for a process that is stuck without working. A busy machine must not change a verdict.
_LONGEST_SILENCE = 300.0


class TooCostlyError(Exception):
    """The comparison outran its time or its memory."""


class MathClient:
    def __init__(self, seconds: float = CPU_SECONDS) -> None:
        self._seconds = seconds
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._resources = contextlib.ExitStack()

    def equal(self, answer: str, gold: str) -> bool:
        """Raises TooCostlyError; and RetryError or StopRunError, if the fault is ours."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self.close()
                self._process = self._start()
            process = self._process
            assert process.stdin
            with contextlib.suppress(BrokenPipeError):
                process.stdin.write(json.dumps([gold, answer, self._seconds]).encode() + b"\n")
            if line := _next_line(process):
                return line == b"true\n"
            self.close()
        if process.returncode == -signal.SIGPROF:
            raise TooCostlyError
        raise RetryError(_SERVICE, f"math-verify's process ended with status {process.returncode}")

    def close(self) -> None:
        self._process = None
        self._resources.close()

    def _start(self) -> subprocess.Popen[bytes]:
        environment = {name: it for name, it in os.environ.items() if name.startswith(_INHERITED)}
        try:
            errors = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            lifeline, our_end = os.pipe()
            for each in (lifeline, our_end):
                self._resources.callback(os.close, each)
            process = subprocess.Popen(
                [sys.executable, "-P", _PROGRAM, str(lifeline)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                pass_fds=[lifeline],
                # A set's order must not decide a verdict, and each thread would reserve memory.
                env=environment | {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"},
            )
            self._resources.enter_context(process)
            self._resources.callback(process.kill)
            if _next_line(process) == b"ready\n":
                return process
            errors.seek(0)
            said = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        except OSError as error:
            said = str(error)
        self.close()
        if not said:  # it was killed, and may start the next time
            raise RetryError(_SERVICE, "math-verify's process ended as it started")
        raise StopRunError(_SERVICE, f"math-verify cannot be started: {said}", misconfigured=True)


def _next_line(process: subprocess.Popen[bytes]) -> bytes:
    assert process.stdout
    poll = select.poll()
    poll.register(process.stdout, select.POLLIN)
    return process.stdout.readline() if poll.poll(1000 * _LONGEST_SILENCE) else b""
