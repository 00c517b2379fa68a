"""Calls between the tester and the answerer, in both directions."""

from __future__ import annotations

import io
import os
import sys
from _thread import RLock

from mulligan.sandbox.guest import values, wire
from mulligan.sandbox.guest.codec import Codec
from mulligan.sandbox.guest.proxies import SPECIAL_METHODS, Registry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

ANSWER_FILE = "/tmp/solution.py"


class Link:
    """One end of the conversation. A `guarded` end trusts nothing that the other end says.

    `broken` is called when the other end has gone or talks nonsense, and must not return: as an
    exception, a test could catch it and pass.
    """

    def __init__(self, fds: tuple[int, int], guarded: bool, broken: Callable[[], NoReturn]) -> None:
        self._incoming, self._outgoing = fds
        self._broken = broken
        self._lock = RLock()
        self._pid = os.getpid()
        self._stdout = sys.stdout
        self.registry = Registry(self.ask, guarded)
        self.services: dict[str, Callable[..., Any]] = {}

    def ask(self, operation: str, *args: Any) -> Any:
        codec = Codec(self.registry)
        capturing = self.registry.guarded and sys.stdout is not self._stdout
        with self._lock:
            self._send(["ask", operation, codec.pack(args), capturing])
            reply = self.serve()
            try:
                raised, packed, printed, where = reply
                value = codec.unpack(packed)
                if raised:
                    vars(value)["_where"] = str(where)
            except Exception:
                self._broken()
        if capturing:
            sys.stdout.write(printed)
        if raised:
            raise value
        return value

    def serve(self) -> list[Any]:
        """Answer the other end's calls until it sends a reply."""
        while True:
            try:
                kind, *message = wire.receive(self._incoming)
                if kind == "reply":
                    return list(message)
                self._answer(*message)
            except Exception:
                self._broken()

    def _send(self, message: list[Any]) -> None:
        if os.getpid() != self._pid:  # a forked child that ran past the end of the function
            os._exit(0)
        try:
            wire.send(self._outgoing, message)
        except OSError:
            self._broken()

    def _answer(self, operation: str, packed: list[Any], capture: bool) -> None:
        codec = Codec(self.registry)
        args = codec.unpack(packed)
        stdout, printed = sys.stdout, io.StringIO()
        if capture:
            sys.stdout = printed
        try:
            value = self._perform(operation, *args)
            # `node.children.append(x)` must reach the real list, not a copy of it.
            part_of_an_object = operation in ("getattr", "global") or (
                operation == "special" and args[1].startswith(("__getitem", "__i"))
            )
            reply = [False, codec.pack(value, part_of_an_object), printed.getvalue(), ""]
        except BaseException as error:
            where = locate(error)
            error.__traceback__ = None  # frees the frames, which matters after a MemoryError
            reply = [True, codec.pack(error), printed.getvalue(), where]
        if capture:
            sys.stdout = stdout
        self._send(["reply", *reply])

    def _perform(self, operation: str, *args: Any) -> Any:
        if operation in self.services:
            return self.services[operation](*args)
        target = args[0]
        if self.registry.guarded:
            self._check_allowed(operation, *args)
        if operation == "call":
            return target(*args[1], **args[2])
        if operation == "special":
            return getattr(type(target), args[1])(target, *args[2:])
        if operation == "plain":
            return values.as_plain(target)
        if operation == "copy":
            import copy

            return copy.deepcopy(target) if args[1] else copy.copy(target)
        if operation == "await":
            import asyncio

            return asyncio.run(target)
        return _ATTRIBUTE_OPERATIONS[operation](*args)

    def _check_allowed(self, operation: str, target: Any, name: Any = "", *_: Any) -> None:
        """The answer may use what a test handed it, but not climb from there to the test."""
        if not self.registry.has_lent(target):
            raise TypeError("not an object that the test passed")
        if operation == "special" and name not in SPECIAL_METHODS:
            raise AttributeError(name)
        if operation in _ATTRIBUTE_OPERATIONS:
            internal = name.startswith("__") and name not in ("__name__", "__qualname__", "__doc__")
            reads_attributes = name.startswith("format") and issubclass(
                target if isinstance(target, type) else type(target), str
            )
            if type(name) is not str or internal or reads_attributes:
                raise AttributeError(name)


_ATTRIBUTE_OPERATIONS: dict[str, Callable[..., Any]] = {
    "getattr": getattr,
    "setattr": setattr,
    "delattr": delattr,
}


def locate(error: BaseException, filename: str = ANSWER_FILE) -> str:
    """The number of the innermost line of a file that an exception passed through."""
    line, trace = "", error.__traceback__
    while trace:
        if trace.tb_frame.f_code.co_filename == filename:
            line = str(trace.tb_lineno)
        trace = trace.tb_next
    return line
