"""The types that cross between the tests and the answer as copies.

Each is taken apart into simpler values and built again by the receiver's own code, so the
sender has no say in how the copy behaves. Pickle itself copies tuples, lists, dicts and scalars.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

SCALARS = frozenset({type(None), bool, int, float, str, bytes})
FROZEN_BASES = (int, float, complex, str, bytes, tuple, frozenset)
PLAIN_TYPES: dict[str, type] = {
    kind.__name__: kind for kind in (*SCALARS, *FROZEN_BASES, list, dict, set, bytearray, range)
}


def find(name: str) -> Any:
    module, _, attribute = name.partition(".")
    return getattr(sys.modules.get(module) or __import__(module), attribute)


def name_of(kind: type) -> str:
    """The key of a type in the tables below, if it is there."""
    package = str(kind.__module__).partition(".")[0]
    if package == "numpy" and any(base.__name__ == "generic" for base in kind.__mro__):
        return "numpy.generic"
    return f"{package}.{kind.__name__}"


def plain_base(kind: type) -> type | None:
    """The built-in data type that a class extends: tuple, for a named tuple."""
    return next((base for base in kind.__mro__ if PLAIN_TYPES.get(base.__name__) is base), None)


def is_copied(name: str, value: Any) -> bool:
    if name in ("numpy.generic", "numpy.ndarray"):
        return bool(value.dtype.kind in "biufcSU" and value.dtype.char not in "gG")
    if name in ("datetime.time", "datetime.datetime"):
        return value.tzinfo is None or name_of(type(value.tzinfo)) in FROZEN
    return name in FROZEN


def _in_order(build: Callable[[Any], Any], items: Any) -> Any:
    """A set that iterates as the original did. That depends on how it was made, so try each way."""
    for way in (list, set, dict.fromkeys):
        built = build(way(items))
        if list(built) == list(items):
            break
    return built


def _by_its_arguments(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return lambda value: value.__reduce_ex__(4)[1], lambda parts: find(name)(*parts)


_REDUCED = (
    "builtins.range builtins.slice decimal.Decimal fractions.Fraction "
    "datetime.date datetime.time datetime.datetime datetime.timedelta datetime.timezone"
)
# name: (take apart, build)
FROZEN: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    **{name: _by_its_arguments(name) for name in _REDUCED.split()},
    "builtins.complex": (lambda value: (value.real, value.imag), lambda parts: complex(*parts)),
    "builtins.frozenset": (tuple, lambda parts: _in_order(frozenset, parts)),
    "builtins.dict_keys": (tuple, lambda parts: dict.fromkeys(parts).keys()),
    "builtins.dict_values": (tuple, lambda parts: dict(enumerate(parts)).values()),
    "builtins.dict_items": (tuple, lambda parts: dict(parts).items()),
    "numpy.generic": (
        lambda value: (value.dtype.str, value.item()),
        lambda parts: find("numpy.array")(parts[1], parts[0])[()],
    ),
    "numpy.ndarray": (
        lambda value: (value.dtype.str, value.shape, *value.ravel().tolist()),
        lambda parts: find("numpy.array")(parts[2:], parts[0]).reshape(parts[1]),
    ),
}


def _keys_then_values(mapping: Any) -> tuple[Any, ...]:
    return (*mapping, *mapping.values())


def _fill_mapping(mapping: Any, parts: tuple[Any, ...]) -> None:
    for key, value in zip(parts, parts[len(parts) // 2 :]):
        mapping[key] = value


def _fill_set(target: set[Any], parts: tuple[Any, ...]) -> None:
    def refilled(source: Any) -> set[Any]:
        target.clear()
        target.update(source)
        return target

    _in_order(refilled, parts)


def _extend(sequence: Any, parts: tuple[Any, ...]) -> None:
    sequence.extend(parts)


_MAPPING = (_keys_then_values, _fill_mapping)
# name: (take apart, fill when empty)
MUTABLE: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "builtins.list": (tuple, _extend),
    "builtins.bytearray": (tuple, _extend),
    "builtins.set": (tuple, _fill_set),
    "builtins.dict": _MAPPING,
    "collections.deque": (tuple, _extend),
    "collections.OrderedDict": _MAPPING,
    "collections.Counter": _MAPPING,
    "collections.defaultdict": _MAPPING,
}


def arguments_when_empty(name: str, container: Any) -> tuple[Any, ...]:
    if name == "collections.deque":
        return (), container.maxlen
    return (container.default_factory,) if name == "collections.defaultdict" else ()


def plain_equal(value: Any, method: str) -> tuple[Any, ...]:
    """The plain value that an object stands for in that method, as a tuple of one or none."""
    kind: Any = type(value)
    if method != "__eq__" and getattr(kind, method, None) is getattr(object, method, None):
        return ()
    if base := plain_base(kind):
        return (base(value),)
    if kind.__eq__ is object.__eq__:
        return (float(value),) if hasattr(kind, "__float__") else ()
    state = dict(getattr(value, "__dict__", {}))
    state.update((name, getattr(value, name, None)) for name in getattr(kind, "__slots__", ()))
    guesses = [*state.values(), tuple(state.values()), list(state.values()), state]
    ways: list[Any] = [lambda _, guess=guess: guess for guess in guesses]
    ways += [] if hasattr(kind, "__next__") else [dict, list, tuple, set]
    for way in (*ways, int, float, complex, str):
        try:
            guess = way(value)
            name = name_of(type(guess))
            if (plain_base(type(guess)) or name in FROZEN or name in MUTABLE) and value == guess:
                return (guess,)
        except Exception:
            continue
    return ()
