"""Stand-ins for the objects that cannot be copied: functions, generators, classes, instances.

In the tester, a stand-in must not get to decide a comparison, or an object that equals
everything would pass every test. So its operators run on a copy of its plain data, if it has
any. Only a class that the tests themselves name is asked, since it is what they are testing.
"""

from __future__ import annotations

import _operator
import builtins
import sys

from mulligan.sandbox.guest import values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_ARITHMETIC = "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift"
_ORDER = "lt le gt ge"
_OTHERS = (
    "call len iter next reversed getitem setitem delitem bool str repr format int float complex "
    "index round trunc floor ceil abs neg pos invert enter exit divmod"
)
_OPERATORS = {
    f"__{side}{name}__": (f"__{name}__", side == "r")
    for name in _ARITHMETIC.split()
    for side in ("", "r")
} | {f"__{name}__": (f"__{name}__", False) for name in [*_ORDER.split(), "contains"]}
SPECIAL_METHODS = frozenset(
    [*_OPERATORS, "__eq__", "__hash__"]
    + [f"__{name}__" for name in _OTHERS.split()]
    + [f"__i{name}__" for name in _ARITHMETIC.split()]
)
_NEVER_SHARED = ("builtins.frame", "builtins.code", "builtins.traceback", "builtins.module")
_SHARED_TYPES = {**values.PLAIN_TYPES, "object": object, "NoneType": type(None), "range": range}


class RemoteClass(type):
    """Mirrors a class of the other process."""

    _registry: Registry
    _handle: int
    _ancestors: list[int]
    _base: type | None

    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> RemoteClass:
        if "__slots__" not in body or any("_handle" in vars(base) for base in bases):
            raise TypeError("a test that extends the answer's class needs `same_process`")
        return super().__new__(cls, name, bases, body)

    def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
        return cls._registry.ask("call", cls, args, kwargs)

    def __getattr__(cls, name: str) -> Any:
        return cls._registry.ask("getattr", cls, name)

    def __setattr__(cls, name: str, value: Any) -> None:
        cls._registry.ask("setattr", cls, name, value)

    def __instancecheck__(cls, value: Any) -> bool:
        return issubclass(type(value), cls)

    def __subclasscheck__(cls, other: Any) -> bool:
        return isinstance(other, RemoteClass) and cls._handle in other._ancestors

    def __iter__(cls) -> Any:
        return cls._registry.ask("special", cls, "__iter__")

    def __len__(cls) -> Any:
        return cls._registry.ask("special", cls, "__len__")

    def __bool__(cls) -> bool:
        return True

    def __getitem__(cls, key: Any) -> Any:
        return cls._registry.ask("special", cls, "__getitem__", key)


class Remote:
    """Mirrors an object of the other process."""

    __slots__ = ("__weakref__",)
    _registry: Registry
    _ancestors: list[int]
    _base: type | None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__array"):  # numpy would take these for raw memory addresses
            raise AttributeError(name)
        return self._registry.ask("getattr", self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._registry.ask("setattr", self, name, value)

    def __delattr__(self, name: str) -> None:
        self._registry.ask("delattr", self, name)

    def __copy__(self) -> Any:
        return self._registry.ask("copy", self, False)

    def __deepcopy__(self, memo: Any) -> Any:
        return self._registry.ask("copy", self, True)

    def __hash__(self) -> int:
        if self._base and not _decides(self, None):
            return hash(self._registry.ask("plain", self))
        return hash(self._registry.ask("special", self, "__hash__"))

    def __eq__(self, other: object) -> Any:
        registry = self._registry
        if not _decides(self, other):
            return registry.ask("plain", self) == other if self._base else NotImplemented
        equal = registry.ask("special", self, "__eq__", other)
        if equal is NotImplemented or not registry.guarded:
            return equal
        return bool(equal) and not _equals_a_decoy(self, other)


def _decides(proxy: Remote, other: Any) -> bool:
    registry = proxy._registry
    return (
        not registry.guarded
        or not registry.classes_under_test.isdisjoint(proxy._ancestors)
        or (isinstance(other, Remote) and not proxy._base)
    )


def _equals_a_decoy(proxy: Remote, expected: Any) -> bool:
    decoy: Any = object()
    if type(expected) in (int, float, bool) and expected + 1_000_003 != expected:
        decoy = expected + 1_000_003
    elif type(expected) is str:
        decoy = f"q7{expected}7q"
    elif type(expected) in (list, tuple):
        decoy = type(expected)([*expected, 1_000_003])
    try:
        equal = proxy._registry.ask("special", proxy, "__eq__", decoy)
    except Exception:
        return False
    return equal is not NotImplemented and bool(equal)


def _forwarder(name: str) -> Callable[..., Any]:
    def call(self: Remote, /, *args: Any, **kwargs: Any) -> Any:
        return self._registry.ask("call", self, args, kwargs)

    def special(self: Remote, *args: Any) -> Any:
        return self._registry.ask("special", self, name, *args)

    def operator(self: Remote, other: Any, *modulus: Any) -> Any:
        if _decides(self, other):
            return special(self, other, *modulus)
        if not self._base:
            return other in iter(self) if name == "__contains__" else NotImplemented
        function, reflected = _OPERATORS[name]
        operands = (self._registry.ask("plain", self), other)
        return getattr(_operator, function)(*(operands[::-1] if reflected else operands))

    def in_place(self: Remote, other: Any) -> Any:
        return special(self, other) if self._base or _decides(self, other) else NotImplemented

    if name in _OPERATORS:
        return operator
    if name[3:-2] in _ARITHMETIC.split():
        return in_place
    return call if name == "__call__" else special


class Registry:
    """One side's record of the objects that it has lent and borrowed."""

    def __init__(self, ask: Callable[..., Any], guarded: bool) -> None:
        self.ask = ask
        self.guarded = guarded
        self.classes_under_test: set[int] = set()
        self._lent: list[Any] = []
        self._lent_handles: dict[int, int] = {}
        self._borrowed: dict[int, Any] = {}
        self._borrowed_handles: dict[int, int] = {}
        self._class_parts: dict[int, list[Any]] = {}

    def has_lent(self, value: Any) -> bool:
        return id(value) in self._lent_handles

    def describe(self, value: Any) -> tuple[str, list[Any]]:
        """How to send a value that is not copied: the name of a node, and its parts."""
        if id(value) in self._borrowed_handles:
            return "yours", [self._borrowed_handles[id(value)]]
        kind = type(value)
        if values.name_of(kind) in _NEVER_SHARED:
            return "withheld", []
        if issubclass(kind, BaseException):
            state = {name: item for name, item in vars(value).items() if name[:1] != "_"}
            return "error", [kind, value.args, state, str(value)]
        if not issubclass(kind, type):
            name = "coroutine" if values.name_of(kind) == "builtins.coroutine" else "object"
            return name, [self._lend(value), *self._describe_class(kind)]
        if any(value is shared for shared in _SHARED_TYPES.values()):
            return "type", [value.__name__]
        if issubclass(value, BaseException):
            bases = [base for base in value.__bases__ if issubclass(base, BaseException)]
            return "error class", [self._lend(value), value.__module__, value.__name__, *bases]
        return "class", self._describe_class(value)

    def build(self, name: str, parts: list[Any]) -> Any:
        if name == "yours":
            return self._lent[parts[0]]
        if name == "withheld":
            return None
        if name == "type":
            return _SHARED_TYPES[parts[0]]
        if name == "error":
            return _build_error(*parts)
        handle = parts[0]
        if handle not in self._borrowed:
            if name == "class":
                self._borrow(handle, self._mirror_class(*parts))
            elif name == "error class":
                self._borrow(handle, _error_class(*parts[1:]))
            else:
                self._borrow(handle, object.__new__(self.build("class", parts[1:])))
        borrowed = self._borrowed[handle]
        return self._awaited(borrowed) if name == "coroutine" else borrowed

    async def _awaited(self, coroutine: Remote) -> Any:
        return self.ask("await", coroutine)

    def _lend(self, value: Any) -> int:
        if id(value) not in self._lent_handles:
            self._lent_handles[id(value)] = len(self._lent)
            self._lent.append(value)
        return self._lent_handles[id(value)]

    def _borrow(self, handle: int, value: Any) -> None:
        self._borrowed[handle] = value
        # An exception class that both sides have belongs to neither.
        if isinstance(value, (RemoteClass, Remote)) or "_text" in vars(value):
            self._borrowed_handles[id(value)] = handle

    def _describe_class(self, kind: type) -> list[Any]:
        handle = self._lend(kind)
        if handle not in self._class_parts:
            lineage = kind.__mro__[:-1]
            methods = SPECIAL_METHODS.intersection(name for each in lineage for name in vars(each))
            base = values.plain_base(kind)
            self._class_parts[handle] = [
                handle,
                kind.__name__,
                base.__name__ if base else None,
                " ".join(methods),
                *map(self._lend, lineage),
            ]
        return self._class_parts[handle]

    def _mirror_class(
        self, handle: int, name: str, base: str | None, methods: str, *ancestors: int
    ) -> RemoteClass:
        wanted = SPECIAL_METHODS.intersection(methods.split()) - {"__eq__", "__hash__"}
        body: dict[str, Any] = {each: _forwarder(each) for each in wanted | {"__repr__"}}
        plain = values.PLAIN_TYPES[base] if base else None
        body.update(_registry=self, _handle=handle, _ancestors=list(ancestors), _base=plain)
        body.update(__slots__=(), __module__="solution")
        body["__doc__"] = property(lambda proxy: self.ask("getattr", proxy, "__doc__"))
        if plain:
            body["__class__"] = plain  # isinstance(named_tuple, tuple) looks here
        return RemoteClass(name, (Remote,), body)


def _error_class(module: str, name: str, *bases: type) -> type:
    """The real class where both sides have it, else a mirror that `except` can catch."""
    home = builtins if module == "builtins" else sys.modules.get(module)
    # Test frameworks' exceptions stay mirrors, or an answer could raise SkipTest.
    if home and not module.startswith(("unittest", "_pytest", "__main__")):
        known = getattr(home, name, None)
        if isinstance(known, type) and issubclass(known, BaseException):
            return known
    parents = tuple(base for base in bases if issubclass(base, BaseException)) or (Exception,)
    return type(name, parents, {"_text": "", "__str__": lambda error: error._text})


def _build_error(kind: Any, args: tuple[Any, ...], state: dict[str, Any], text: str) -> Any:
    if not issubclass(kind, BaseException):
        raise TypeError("not an exception")
    try:
        error = kind(*args)
    except Exception:
        error = kind.__new__(kind)
        error.args = args
    vars(error).update(state, _text=str(text))
    return error
