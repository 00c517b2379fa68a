"""The tester's calls to the answerer. It trusts nothing that comes back."""

from __future__ import annotations

import builtins
import marshal
import os
import time

from mulligan.sandbox.guest import codec, values, wire
from mulligan.sandbox.guest.remote import Remote, copy_of_subclass, mirror_error
from mulligan.sandbox.guest.scope import names_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

# What crossing costs. These are estimates and not timings, so that load decides nothing.
_SECONDS = {"calls": 120e-6, "bytes": 120e-9}
_SMALL_REPLY = 64


class Moved(BaseException):
    """The test has to start again in the answer's process. Only its own values can cause this."""


class Link:
    def __init__(self, incoming: int, outgoing: int) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._codec = codec.Codec(self._describe, self._build)
        self._remotes: dict[int, Any] = {}
        self.receiving = False
        self.begin(0.0, [])

    def begin(self, seconds: float, counted: list[str]) -> None:
        """Start a test, which moves once the `counted` costs of copying pass `seconds`."""
        self._seconds_left = seconds
        self._rates = [_SECONDS[name] * (name in counted) for name in ("calls", "bytes")]
        self._took_object = self._codec.took_numpy = self.moved = False

    @property
    def approximated(self) -> bool:
        """Whether the test has worked on something that only resembles the answer's value."""
        return self._took_object or self._codec.took_numpy

    def ask(self, operation: str, *args: Any) -> Any:
        if self.receiving:
            _give_up()
        self._took_object |= operation not in ("call", "global")
        request = self._codec.dump((operation, *args), self._charge) + self._codec.release()
        self.receiving, self._codec.took_changes = True, False
        try:
            wire.send(self._outgoing, request)
            reply = wire.receive(self._incoming)
            raised, value = self._codec.load(reply)
            error = mirror_error(*value) if raised else None
        except BaseException:
            _give_up()
        self.receiving = False
        if self._codec.took_changes and len(reply) > len(request) + _SMALL_REPLY:
            self._rates = [0, 0]  # the answer now has a say in how much is copied
        if error is not None:
            raise error
        return value

    def _charge(self, size: int) -> None:
        self._seconds_left -= self._rates[0] + self._rates[1] * size
        if self.moved or self._seconds_left < 0:
            self._move()

    def _move(self) -> NoReturn:
        self.moved = True
        raise Moved

    def _describe(self, value: Any) -> Any:
        kind = type(value)
        if kind is Remote or kind.__module__ == Remote.__module__:
            return "yours", value._handle
        # A copy of an array has no views. But an answer that sends arrays must not move the test.
        if (self._codec.took_numpy or kind.__module__ != "numpy") and (
            copy := codec.as_copy(value)
        ):
            return copy
        if kind is type(len) and value.__self__ is builtins:
            return "builtin", value.__name__
        if kind is type(_give_up) and _stands_alone(value):
            return "function", marshal.dumps(value.__code__), value.__defaults__
        return self._move()

    def _build(self, name: str, handle: int, title: str, base: str | None, data: Any) -> Any:
        self._took_object = True
        if handle not in self._remotes:
            remote = Remote(self, handle, values.PLAIN_TYPES[base] if base else None, data)
            is_copy = name == "subclass"
            self._remotes[handle] = copy_of_subclass(remote, title, data) if is_copy else remote
        return self._remotes[handle]


def _stands_alone(function: Any) -> bool:
    """Such as `lambda x: x + 1`: its code is all there is to it, and leads nowhere."""
    extras = function.__closure__ or function.__kwdefaults__ or function.__annotations__
    uses_globals = not function.__globals__.keys().isdisjoint(names_in(function.__code__))
    return not (extras or uses_globals or vars(function))


def _give_up() -> NoReturn:
    """The answerer has gone or talks nonsense. An exception would let a test catch it and pass."""
    time.sleep(0.25)  # lets the supervisor see how the answerer died, and say so
    os._exit(1)
