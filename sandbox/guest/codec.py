"""Turns values into messages and back, so that a copy behaves as the original would.

A container that has crossed is shared for as long as both sides hold it: each message carries
the changes that its sender made. So an answer may change its argument, now or in a later call.
"""

from __future__ import annotations

import _functools  # type: ignore[import-not-found]
import gc
import io
import sys
from _operator import is_, ne

from mulligan.sandbox.guest import values
from mulligan.sandbox.guest.values import FROZEN, MUTABLE, SCALARS

# Pickle's C core wants only `partial` of `functools`, whose import would cost every sandbox 5 ms.
_stood_in = sys.modules.setdefault("functools", _functools) is _functools
import _pickle  # noqa: E402

if _stood_in:
    del sys.modules["functools"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_NATIVE = frozenset({list, dict, bytearray})
_TREE_TYPES = SCALARS | {tuple, list, dict}
_DEEPEST_NATIVE = 12
_BYTES_A_CONTAINER = 64  # what keeping track of one costs
_NAN = "builtins.float"  # shared like a container, since `[x] == [x]` holds only for the same NaN
_WAYS = {**MUTABLE, _NAN: (lambda _: (), None)}


class Codec:
    """`describe` and `build` serve the values that are not plain."""

    def __init__(self, describe: Callable[[Any], Any], build: Callable[..., Any]) -> None:
        self.describe, self.build = describe, build
        self.shared: dict[int, Any] = {}
        self.took_changes = self.took_numpy = False
        self._count = 0
        self._as_received: list[tuple[int, Any]] = []

    def dump(self, value: Any, charge: Callable[[int], None] = lambda _: None) -> bytes:
        """`charge` is told the work in bytes, and may raise: the message then never was."""
        changed = [
            (self.shared[number], after)
            for number, before in self._as_received
            if len(after := _parts(self.shared[number])) != len(before)
            or not all(map(is_, after, before))
        ]
        numbers = dict(zip(map(id, self.shared.values()), self.shared))
        new = None if changed else _containers_if_native(value, numbers)
        if new is not None:
            message: bytes = _pickle.dumps((value, tuple(new.values())), 5)
        else:
            stream = io.BytesIO()
            writer = _Writer(stream, self.describe, numbers, changed)
            writer.dump((value, ()))
            while writer.unfilled:
                batch, writer.unfilled = tuple(writer.unfilled), []
                writer.dump(("fill", batch))
            new = writer.new
            writer.dump(("share", tuple(new.values())))
            message = stream.getvalue()
        charge(len(message) + _BYTES_A_CONTAINER * len(new))
        self._share(new.values())
        self._as_received = []
        return message

    def release(self) -> bytes:
        """The end of a message: the containers that this side no longer holds."""
        unheld = []
        for number in list(self.shared):  # a container comes before what it holds
            if sys.getrefcount(self.shared[number]) <= 2:
                del self.shared[number]
                unheld.append(number)
        return _pickle.dumps(("release", unheld), 5) if unheld else b""

    def load(self, message: bytes) -> Any:
        stream = io.BytesIO(message)
        reader = _Reader(stream)
        reader.codec, reader.made = self, {}
        collects = gc.isenabled()
        gc.disable()  # it would go over a large value again and again while that grows
        value, new = reader.load()
        if collects:
            gc.enable()
        self._share(new)
        while stream.tell() < len(message):
            action, items = reader.load()
            if action == "share":
                self._share(items)
            elif action == "release":
                for number in items:
                    del self.shared[number]
            else:
                made_here = set(map(id, reader.made.values()))
                for container, parts in items:
                    container.clear()
                    MUTABLE[values.name_of(type(container))][1](container, parts)
                    self.took_changes |= id(container) not in made_here
        self._as_received = [(number, _parts(each)) for number, each in self.shared.items()]
        return value

    def _share(self, containers: Any) -> None:
        self.shared.update(enumerate(containers, self._count))
        self._count += len(containers)


def _parts(container: Any) -> Any:
    kind = type(container)
    return tuple(container) if kind is list else _WAYS[values.name_of(kind)][0](container)


def _containers_if_native(value: Any, numbers: dict[int, int]) -> dict[int, Any] | None:
    """The lists and dicts in a value that pickle can copy unaided, which is several times faster.

    It goes a level at a time, so that the loops are the interpreter's own.
    """
    found: dict[int, Any] = {}
    level = [value]
    for _ in range(_DEEPEST_NATIVE):
        kinds = set(map(type, level))
        floats = [each for each in level if type(each) is float] if float in kinds else ()
        if not kinds <= _TREE_TYPES or any(map(ne, floats, floats)):
            break
        if kinds <= SCALARS:
            return found if numbers.keys().isdisjoint(found) else None
        if list in kinds or dict in kinds:
            mutable = [each for each in level if type(each) in _NATIVE]
            expected = len(found) + len(mutable)
            found.update(zip(map(id, mutable), mutable))
            if len(found) < expected:  # one is there twice, and may hold itself
                break
        level = gc.get_referents(*level)
    return None


class _Writer(_pickle.Pickler):
    def __init__(
        self, stream: io.BytesIO, describe: Callable[[Any], Any], numbers: Any, changed: list[Any]
    ) -> None:
        super().__init__(stream, 5)
        self.unfilled = changed
        self.new: dict[int, Any] = {}
        self._describe, self._numbers = describe, numbers

    def persistent_id(self, value: Any) -> Any:
        kind = type(value)
        if kind is tuple or (kind in SCALARS and value == value):
            return None
        key = id(value)
        if key in self._numbers:
            return "shared", self._numbers[key]
        if kind in _NATIVE:
            self.new[key] = value
            return None
        name = values.name_of(kind)
        if name in _WAYS:
            if key not in self.new and name != _NAN:
                self.unfilled.append((value, _parts(value)))
            self.new[key] = value
            return name, key, values.arguments_when_empty(name, value)
        if kind is type and value in values.PLAIN_TYPES.values():
            return "type", value.__name__
        return self._describe(value)


class _Reader(_pickle.Unpickler):
    """A message can name no class or function but those of our tables."""

    codec: Codec
    made: dict[int, Any]

    def find_class(self, module: str, name: str, /) -> Any:
        raise TypeError("not a plain value")

    def persistent_load(self, reference: Any) -> Any:
        name, first, *rest = reference
        if name == "shared":
            return self.codec.shared[first]
        if name == "type":
            return values.PLAIN_TYPES[first]
        if name in FROZEN:
            self.codec.took_numpy |= name.startswith("numpy")
            return FROZEN[name][1](first)
        if name not in _WAYS:
            return self.codec.build(name, first, *rest)
        if first not in self.made:
            self.made[first] = float("nan") if name == _NAN else values.find(name)(*rest[0])
        return self.made[first]


def as_copy(value: Any) -> Any:
    """How to send a value of a library's that cannot change; None if it is not one."""
    name = values.name_of(type(value))
    return (name, FROZEN[name][0](value)) if values.is_copied(name, value) else None
