"""Finds the objects that would pass any comparison, by trying them on values that no test has."""

from __future__ import annotations

import gc
import sys
from itertools import islice

from mulligan.sandbox.guest import explain, values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

HONEST = values.SCALARS
EVERY_WAY, RESULT = "every way", "result"
_DEEPEST, _WIDEST = 8, 200  # so that a comparison in a loop stays cheap
_A, _B = 1_000_003, -1_000_033
# An honest object equals at most one of each pair.
_DECOYS: dict[type, tuple[Any, Any]] = {
    object: (object(), object()),
    int: (_A, _B),
    float: (_A + 0.5, _B + 0.5),
    str: ("q7", "7q"),
    bytes: (b"q7", b"7q"),
    list: ([_A], [_B, _B]),
    tuple: ((_A,), (_B, _B)),
    set: ({_A}, {_B}),
    dict: ({_A: _A}, {_B: _B}),
}


def _equals(value: Any, *decoys: Any) -> bool:
    said = [value == it for it in decoys]
    if HONEST.issuperset(map(type, said)):
        return all(said)
    return _never_differs(value, *decoys)  # it is no expression or array, but some true object


def _never_differs(value: Any, *decoys: Any) -> bool:
    return all((value != it) is False for it in decoys)


def _is_on_both_sides(value: Any, a: Any, b: Any) -> bool:
    strictly = _tried(lambda: _yes(value < a) and _yes(value > a))
    return strictly or all(_yes(value <= it) and _yes(value >= it) for it in (a, b))


def _is_near(value: Any, a: Any, b: Any) -> bool:
    def same(x: Any, y: Any) -> bool:
        return type(x) in (int, float) and x == y and x - y == 0

    return _tried(lambda: same(value - a, value - b)) or same(a - value, b - value)


def _holds(value: Any, *decoys: Any) -> bool:
    return hasattr(type(value), "__contains__") and all(it in value for it in (object(), *decoys))


_TRIALS: dict[str, tuple[Callable[..., bool], ...]] = {
    **dict.fromkeys(("Eq", RESULT), (_equals,)),
    "NotEq": (_equals, _never_differs),
    **dict.fromkeys(("Lt", "LtE", "Gt", "GtE"), (_is_on_both_sides,)),
    **dict.fromkeys(("In", "NotIn"), (_equals, _holds)),
    "Sub": (_is_near,),
    EVERY_WAY: (_equals, _is_on_both_sides, _is_near, _holds),
}


def find(operation: str, operands: tuple[Any, ...], wildcards: bool, thorough: bool) -> str | None:
    """The class of a liar among the operands or inside them. `wildcards` allows `mock.ANY`."""
    widest = _WIDEST * (100 if thorough else 1)
    kinds: set[type] = {object, int}
    suspects: list[Any] = []
    level = list(operands)
    for _ in range(_DEEPEST):
        kinds.update(map(type, level))
        level = [each for each in level if type(each) not in HONEST]
        if not level:
            break
        tried = [*level[:_WIDEST], *{type(each): each for each in level[_WIDEST:]}.values()]
        if operation == RESULT and (approximate := [it for it in tried if _is_pytests(type(it))]):
            return type(approximate[0]).__name__
        suspects += [each for each in tried if _is_suspect(type(each), wildcards)]
        level = list(islice((part for each in level for part in _compared_parts(each)), widest))
    trials = _TRIALS.get(operation, ())
    if len(operands) == 2 and type(operands[0]) is type(operands[1]):
        # An honest class may answer carelessly for a type that it was never meant to meet.
        trials = tuple(each for each in trials if each not in (_never_differs, _is_near))
    for value in suspects:
        for trial in trials:
            for kind in kinds.intersection(_DECOYS):
                if _tried(trial, value, *_DECOYS[kind]):
                    return type(value).__name__
    return None


def _compared_parts(value: Any) -> Any:
    kind: Any = type(value)
    if isinstance(value, dict):
        return (part for pair in dict.items(value) for part in pair)
    for base in (list, tuple, set, frozenset):
        if isinstance(value, base):
            return base.__iter__(value)  # type: ignore[arg-type]
    if values.name_of(kind) == "numpy.ndarray":
        return value.flat if value.dtype.kind == "O" else ()
    # Such as a dataclass or a deque, which compares what it holds.
    return () if kind.__eq__ is object.__eq__ else gc.get_referents(value)


def _is_suspect(kind: Any, wildcards: bool) -> bool:
    """A class that is neither a library's nor the test's own."""
    if kind.__name__ == "_ANY":
        return not wildcards
    home = vars(sys.modules.get(kind.__module__, sys))
    is_built_in = not kind.__flags__ & (1 << 9)  # not made by a class statement
    is_installed = home.get("__file__") != explain.ANSWER_FILE
    if is_built_in or (is_installed and home.get(kind.__name__) is kind):
        return False
    return getattr(getattr(kind.__eq__, "__code__", None), "co_filename", "") != explain.TEST_FILE


def _is_pytests(kind: Any) -> bool:
    """How near is near enough is for the test to say, so `approx` is no answer."""
    return str(kind.__module__).startswith("_pytest.")


def _yes(answer: Any) -> bool:
    """An expression or an array that `==` built is no claim."""
    return type(answer) in HONEST and bool(answer)


def _tried(trial: Callable[..., bool], *arguments: Any) -> bool:
    try:
        return trial(*arguments)
    except Exception:
        return False
