"""The types that cross between the tests and the answer as copies.

Each is taken apart into simpler values and built again by the receiver's own code, so the
sender has no say in how the copy behaves.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

SCALARS = frozenset({type(None), bool, int, float, str})

_CONTAINERS = (list, tuple, dict, set, frozenset)
PLAIN_TYPES: dict[str, type] = {
    kind.__name__: kind for kind in (bool, int, float, complex, str, bytes, bytearray, *_CONTAINERS)
}


def _module(name: str) -> Any:
    return sys.modules.get(name) or __import__(name)


def _pairs(items: list[Any]) -> Any:
    return zip(items[::2], items[1::2])


def _flat(mapping: Any) -> list[Any]:
    return [part for pair in mapping.items() for part in pair]


def _fill_mapping(mapping: Any, items: list[Any]) -> None:
    for key, value in _pairs(items):
        mapping[key] = value


def _fill_defaultdict(mapping: Any, items: list[Any]) -> None:
    mapping.default_factory = items[0]
    _fill_mapping(mapping, items[1:])


def _in_order(build: Callable[[Any], Any], items: list[Any]) -> Any:
    """A set that iterates as the original did. That depends on how it was made, so try each way."""
    for way in (list, set, dict.fromkeys):
        built = build(way(items))
        if list(built) == items:
            return built
    return built


def _fill_set(target: set[Any], items: list[Any]) -> None:
    def refilled(source: Any) -> set[Any]:
        target.clear()
        target.update(source)
        return target

    _in_order(refilled, items)


def _fields(*names: str) -> Callable[[Any], list[Any]]:
    return lambda value: [getattr(value, name) for name in names]


def _built_by(module: str, name: str) -> Callable[[list[Any]], Any]:
    return lambda items: getattr(_module(module), name)(*items)


def _text(value: Any) -> list[Any]:
    return [str(value)]


_DATE = ("year", "month", "day")
_TIME = ("hour", "minute", "second", "microsecond", "tzinfo")

# name: (take apart, build)
FROZEN: dict[str, tuple[Callable[[Any], list[Any]], Callable[[list[Any]], Any]]] = {
    "builtins.tuple": (list, tuple),
    "builtins.frozenset": (list, lambda items: _in_order(frozenset, items)),
    "builtins.int": (lambda value: [hex(value)], lambda items: int(items[0], 16)),
    "builtins.bytes": (lambda value: [value.hex()], lambda items: bytes.fromhex(items[0])),
    "builtins.complex": (_fields("real", "imag"), lambda items: complex(*items)),
    "builtins.range": (_fields("start", "stop", "step"), lambda items: range(*items)),
    "builtins.slice": (_fields("start", "stop", "step"), lambda items: slice(*items)),
    "builtins.ellipsis": (lambda _: [], lambda _: ...),
    "builtins.NotImplementedType": (lambda _: [], lambda _: NotImplemented),
    "builtins.dict_keys": (list, lambda items: dict.fromkeys(items).keys()),
    "builtins.dict_values": (list, lambda items: dict(enumerate(items)).values()),
    "builtins.dict_items": (list, lambda items: dict(items).items()),
    "builtins.odict_keys": (list, lambda items: dict.fromkeys(items).keys()),
    "builtins.odict_values": (list, lambda items: dict(enumerate(items)).values()),
    "builtins.odict_items": (list, lambda items: dict(items).items()),
    "builtins.mappingproxy": (_flat, lambda items: type(vars(type))(dict(_pairs(items)))),
    "decimal.Decimal": (_text, _built_by("decimal", "Decimal")),
    "fractions.Fraction": (_fields("numerator", "denominator"), _built_by("fractions", "Fraction")),
    "datetime.date": (_fields(*_DATE), _built_by("datetime", "date")),
    "datetime.time": (_fields(*_TIME), _built_by("datetime", "time")),
    "datetime.datetime": (_fields(*_DATE, *_TIME), _built_by("datetime", "datetime")),
    "datetime.timedelta": (
        _fields("days", "seconds", "microseconds"),
        _built_by("datetime", "timedelta"),
    ),
    "datetime.timezone": (lambda zone: [zone.utcoffset(None)], _built_by("datetime", "timezone")),
    "zoneinfo.ZoneInfo": (_fields("key"), _built_by("zoneinfo", "ZoneInfo")),
    "pathlib.PosixPath": (_text, _built_by("pathlib", "PosixPath")),
    "uuid.UUID": (_text, _built_by("uuid", "UUID")),
    "numpy.generic": (
        lambda value: [value.item(), value.dtype.str],
        lambda items: _module("numpy").array(*items)[()],
    ),
}


def _container(module: str, name: str) -> Callable[[list[Any]], Any]:
    return lambda _: getattr(_module(module), name)()


def _fill_array(array: Any, items: list[Any]) -> None:
    array.flat = items[2:]


# name: (take apart, make empty from the still encoded parts, fill)
MUTABLE: dict[str, tuple[Callable[..., list[Any]], Callable[..., Any], Callable[..., Any]]] = {
    "builtins.list": (list, lambda _: [], list.extend),
    "builtins.set": (list, lambda _: set(), _fill_set),
    "builtins.dict": (_flat, lambda _: {}, _fill_mapping),
    "builtins.bytearray": (list, lambda _: bytearray(), bytearray.extend),
    "collections.OrderedDict": (_flat, _container("collections", "OrderedDict"), _fill_mapping),
    "collections.Counter": (_flat, _container("collections", "Counter"), _fill_mapping),
    "collections.defaultdict": (
        lambda value: [value.default_factory, *_flat(value)],
        _container("collections", "defaultdict"),
        _fill_defaultdict,
    ),
    "collections.deque": (
        lambda value: [value.maxlen, *value],
        lambda parts: _module("collections").deque(maxlen=parts[0]),
        lambda queue, items: queue.extend(items[1:]),
    ),
    "array.array": (
        lambda value: [value.typecode, *value],
        lambda parts: _module("array").array(parts[0]),
        lambda array, items: array.extend(items[1:]),
    ),
    "numpy.ndarray": (
        lambda value: [" ".join(map(str, value.shape)), value.dtype.str, *value.ravel().tolist()],
        lambda parts: _module("numpy").zeros([int(size) for size in parts[0].split()], parts[1]),
        _fill_array,
    ),
}


def name_of(kind: type) -> str:
    """The key of a type in the tables above, if it is there."""
    package = str(kind.__module__).partition(".")[0]
    if package == "numpy" and any(base.__name__ == "generic" for base in kind.__mro__):
        return "numpy.generic"
    return f"{package}.{kind.__name__}"


def refill(name: str, container: Any, items: list[Any]) -> None:
    if name == "array.array":
        del container[:]
    elif name != "numpy.ndarray":
        container.clear()
    MUTABLE[name][2](container, items)


def plain_base(kind: type) -> type | None:
    """The built-in data type that a class extends: tuple, for a named tuple."""
    return next((base for base in kind.__mro__ if PLAIN_TYPES.get(base.__name__) is base), None)


def as_plain(value: Any) -> Any:
    """A copy of a subclass's data, without the subclass's behaviour."""
    base: Any = plain_base(type(value))
    if base is str:
        return str.__str__(value)
    return dict(dict.items(value)) if base is dict else base(value)
