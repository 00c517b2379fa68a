"""The host's half of the conversation with one box's guest."""

import json
import marshal
from collections.abc import Iterator
from dataclasses import asdict
from functools import cache
from importlib.resources import files
from typing import Any

from mulligan.sandbox.backend import Backend
from mulligan.sandbox.types import MIB, Limits, SandboxError

# In the order in which they import each other.
_GUEST_MODULES = (
    "wire system meter values codec proxies link answerer explain python_tests tester supervisor"
)
_START_SECONDS = 120
_LONGEST_LINE = MIB


class BoxDiedError(Exception):
    """The box went away or stopped answering in the middle of a job."""


class Session:
    def __init__(self, backend: Backend, limits: Limits) -> None:
        self._limits = limits
        self._pending = b""
        self._box = backend.start()
        options = {
            "limits": {**asdict(limits), "wall_seconds": limits.wall_seconds},
            "limit_processes": backend.needs_process_rlimit,
        }
        try:
            self._send(marshal.dumps((_guest_sources(), options), 4))
            self.interpreter = str(self._next_message(_START_SECONDS)["interpreter"])
        except BoxDiedError as error:
            complaint = self._box.complaint().rpartition("\n")[2] or error
            self.close(force=True)
            raise SandboxError(f"the sandbox did not start: {complaint}") from error

    def play_round(self, job: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Send a job, and yield the guest's messages up to the one that ends the round."""
        seal = self._next_message(_START_SECONDS).get("ready")
        self._send(json.dumps(job).encode())
        while True:
            message = self._next_message(self._limits.wall_seconds + 30)
            if "end" not in message:
                yield message
            elif message["end"] == seal:
                yield message
                return

    def close(self, force: bool = False) -> None:
        self._box.close(force)

    def _send(self, body: bytes) -> None:
        try:
            self._box.send(b"%010d%b" % (len(body), body))
        except OSError as error:
            raise BoxDiedError("it closed its input") from error

    def _next_message(self, seconds: float) -> dict[str, Any]:
        while True:
            line, newline, rest = self._pending.partition(b"\n")
            if not newline:
                self._pending += self._receive(seconds)
                continue
            self._pending = rest
            try:
                message = json.loads(line) if line else None
            except (ValueError, RecursionError):  # its writer was killed in mid-line
                continue
            if isinstance(message, dict):
                return message

    def _receive(self, seconds: float) -> bytes:
        try:
            chunk = self._box.receive(seconds)
        except (OSError, ValueError) as error:
            raise BoxDiedError("it stopped answering") from error
        if not chunk or len(self._pending) > _LONGEST_LINE:
            raise BoxDiedError("it ended unexpectedly")
        return chunk


@cache
def _guest_sources() -> list[tuple[str, str]]:
    guest = files(__package__) / "guest"
    return [(name, (guest / f"{name}.py").read_text()) for name in _GUEST_MODULES.split()]
