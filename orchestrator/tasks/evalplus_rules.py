"""Runs in the sandbox, as part of an EvalPlus task's hidden tests. Standard library only."""

from __future__ import annotations

import copy
import json
import math

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

ANY_ORDER = (
    "similar_elements find_char_long common_in_nested_lists extract_singly larg_nnum "
    "intersection_array find_dissimilar Diff"
)
HUGE = 1_000_000  # items; two such lists would not fit in memory, so their hashes are compared
MATCH_OR_NONE = "check_str text_match_three text_starta_endb"


def agrees(answer: Callable[..., Any], task_json: str) -> bool:
    task = json.loads(task_json)
    namespace: dict[str, Any] = {}
    exec(task["reference"], namespace)
    name, tolerance = task["name"], task["tolerance"]
    for raw in task["inputs"]:
        arguments = convert_all(raw, task["shape"])
        expected = namespace[name](*copy.deepcopy(arguments))
        if type(expected) is list and name == "combinations_colors" and len(expected) > HUGE:
            expected = list(map(hash, expected))
            got = answer(*arguments)
            got = list(map(hash, got)) if type(got) is list else None
        else:
            got = answer(*arguments)
        if name == "find_zero" and task["dataset"] == "humaneval":  # any root will do
            value = sum([each * math.pow(got, power) for power, each in enumerate(arguments[0])])
            same = abs(value) <= tolerance
        else:
            same = got == expected
            if task["dataset"] == "mbpp":
                if name in MATCH_OR_NONE.split():
                    expected = expected is not None
                same = mbpp_leniency(name, arguments, got, expected, same, tolerance)
            if not tolerance and only_floats(expected):
                tolerance = 1e-6  # and stays so for the later inputs
            if tolerance and not same:
                same = type(got) is type(expected) and close(got, expected, tolerance)
        if not same:
            raise AssertionError(f"for {raw!r:.80}, expected {expected!r:.80}, got {got!r:.80}")
    return True


def convert_all(arguments: list[Any], shape: str) -> list[Any]:
    shapes = shape.split()
    return [convert(each, shapes[min(at, len(shapes) - 1)]) for at, each in enumerate(arguments)]


def convert(value: Any, shape: str) -> Any:
    """`list.tuple` is a list of tuples. `tuple?` leaves all but lists alone; `frozen` goes deep."""
    outer, _, inner = shape.partition(".")
    if outer in ("tuple?", "frozen") and isinstance(value, list):
        return tuple(convert(each, outer if outer == "frozen" else "same") for each in value)
    if outer in ("list", "tuple"):
        items = [convert(each, inner or "same") for each in value]
        return items if outer == "list" else tuple(items)
    if outer == "dict":
        return {key: convert(each, inner) for key, each in value.items()}
    if outer == "set":
        return set(value) if value and isinstance(value, list) else {}
    return float(value) if outer == "float" else complex(value) if outer == "complex" else value


def mbpp_leniency(
    name: str, arguments: list[Any], got: Any, expected: Any, same: bool, tolerance: float
) -> bool:
    """Some MBPP texts can be read in more than one way, and EvalPlus accepts each."""
    if name in ANY_ORDER.split():
        return set(got) == set(expected)
    if name in MATCH_OR_NONE.split():
        return bool((got if isinstance(got, bool) else got is not None) == expected)
    if same or name == "are_equivalent":
        return True
    if name == "sum_div":
        return bool(got == 0)
    if name == "surface_Area":  # with the height taken as upright, not slanted
        edge, height = arguments
        area = edge**2 + 2 * edge * math.sqrt((edge / 2) ** 2 + height**2)
        return bool(abs(got - round(area)) <= tolerance)
    if name == "digit_distance_nums":  # with the shorter number padded
        width = max(len(str(each)) for each in arguments)
        first, second = (str(each).zfill(width) for each in arguments)
        return bool(got == sum(abs(int(a) - int(b)) for a, b in zip(first, second)))
    return False


def only_floats(value: Any) -> bool:
    items = value if isinstance(value, (list, tuple)) else [value]
    return bool(items) and all(isinstance(each, float) for each in items)


def close(got: Any, expected: Any, tolerance: float) -> bool:
    if isinstance(expected, (list, tuple)):
        alike = isinstance(got, (list, tuple)) and len(got) == len(expected)
        return alike and all(close(a, b, tolerance) for a, b in zip(got, expected))
    if not all(isinstance(each, (int, float, complex)) for each in (got, expected)):
        return False
    return bool(
        got == expected or abs(got - expected) <= tolerance + 1e-7 * abs(expected) < math.inf
    )
