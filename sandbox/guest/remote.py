"""What a test gets when the answer gives it something that is not a plain value.

The object never sees a value that it is compared with, or it could claim to equal anything. It
says which plain value it stands for, and the comparison is made here. That only approximates
Python, so a test that passes in this way must also pass in the answer's process.
"""

from __future__ import annotations

import _operator
import builtins

from mulligan.sandbox.guest import values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from mulligan.sandbox.guest.link import Link

_COMPARISONS = "eq ne lt le gt ge"
_ARITHMETIC = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift"
_FORWARDED = (
    "len iter reversed getitem setitem delitem bool str repr format int float complex index "
    "round abs neg pos invert"
)
_COLLECTIONS = (list, tuple, set, frozenset)


class Remote:
    __slots__ = ("_ahead", "_base", "_handle", "_hash", "_link", "_taken")

    def __init__(self, link: Link, handle: int, base: type | None, hashed: Any) -> None:
        self._link, self._handle, self._base, self._hash = link, handle, base, hashed
        self._ahead: list[Any] = []
        self._taken = 0

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._base or Remote  # for isinstance(a_subclass_of_list, list)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._link.ask("call", self, args, tuple(kwargs.items()))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # numpy would take some of these for raw memory addresses
            raise AttributeError(name)
        return self._link.ask("getattr", self, name)

    def __hash__(self) -> int:
        return int(self._hash)

    def __copy__(self) -> Any:
        return self._link.ask("copy", self)

    def __deepcopy__(self, _: Any) -> Any:
        return self._link.ask("deepcopy", self)

    def __contains__(self, item: Any) -> bool:
        plain = self._link.ask("plain", self, "__contains__")
        return item in (plain[0] if plain else (each for each in self))  # type: ignore[attr-defined]

    def __next__(self) -> Any:
        if not self._ahead:  # a long run is fetched in batches, and a short one stays lazy
            self._ahead = list(self._link.ask("take", self, 1 + self._taken // 1000 * 100))[::-1]
        self._taken += 1
        return self._ahead.pop()


def _forwarder(name: str) -> Callable[..., Any]:
    return lambda self, *args: self._link.ask(name, self, *args)


def _operation(name: str, method: str) -> Callable[..., Any]:
    def apply(self: Remote, other: Any) -> Any:
        if self._link.receiving:  # two keys of a dict that is still arriving
            return self is other
        if type(other) is Remote:
            return self._link.ask(name, self, other)
        for plain in self._link.ask("plain", self, "__eq__" if name == "ne" else method):
            if name in ("eq", "ne") and type(plain) in _COLLECTIONS and type(other) in _COLLECTIONS:
                plain = plain if self._base else type(other)(plain)  # it may equal either
            operands = (other, plain) if method == f"__r{name.strip('_')}__" else (plain, other)
            return getattr(_operator, name)(*operands)
        return NotImplemented

    return apply


for _name in _FORWARDED.split():
    setattr(Remote, f"__{_name}__", _forwarder(_name))
for _name in f"{_COMPARISONS} {_ARITHMETIC}".split():
    for _side in ("", "r") if _name in _ARITHMETIC.split() else ("",):
        _method = f"__{_side}{_name.strip('_')}__"
        setattr(Remote, _method, _operation(_name, _method))

_subclasses: dict[tuple[str, type], type] = {}


def copy_of_subclass(remote: Remote, title: str, data: Any) -> Any:
    """For such as a named tuple: its data, with none of its class's behaviour but its looks."""
    base = type(data)
    if base not in values.FROZEN_BASES:
        raise TypeError("not a plain value")
    if (title, base) not in _subclasses:
        looks = {f"__{name}__": _forwarder(name) for name in ("str", "repr", "format")}
        body = {**looks, "__getattr__": Remote.__getattr__, "__module__": __name__}
        body["__deepcopy__"] = body["__copy__"] = lambda self, *_: self
        _subclasses[title, base] = type(title, (base,), body)
    copy = _subclasses[title, base](data)
    vars(copy).update(_link=remote._link, _handle=remote._handle)
    return copy


def mirror_error(title: str, bases: Any, args: Any, text: str, where: str) -> BaseException:
    """An exception that `except` takes for the answer's. Only built-in classes are real."""
    parents: Any = tuple(getattr(builtins, name) for name in bases)
    if not all(issubclass(each, BaseException) for each in parents):
        raise TypeError("not an exception")
    mirror: Any = type(title, parents, {"__str__": lambda _: str(text)})
    error: BaseException = mirror.__new__(mirror)
    for kind in (parents[0], mirror)[title != bases[0] :]:
        try:
            error = kind(*args)
        except TypeError:
            continue
        if str(error) == text:
            break
    vars(error)["_where"] = str(where)
    return error
