"""EvalPlus rows. They hold inputs and a reference, so a hidden test runs both and compares.

The conversions here and the rules in evalplus_rules.py give the verdicts of the `evalplus`
package, version 0.3.1; benchmarks/evalplus_agreement.py checks that against the package itself.
"""

import json
from functools import cache
from importlib.resources import files
from typing import Any

from mulligan.workers.kinds.base import TaskError
from mulligan.workers.kinds.code.task import REFERENCE_PARTS

# JSON has no tuples, sets or complex numbers. For the MBPP tasks that take them: a shape for each
# argument, of which the last repeats. evalplus_rules.convert reads the shapes.
_TASKS_BY_SHAPE = {
    "tuple": (
        "2 116 132 143 222 261 273 394 399 421 424 429 470 560 579 596 616 630 726 740 744 809"
    ),
    "list.tuple": "63 64 70 94 120 237 272 299 400 409 417 438 473 614 780",
    "tuple.tuple": "259 401 445",
    "tuple same": "250 307 405 446 617 720 763 808",
    "same tuple": "106 750",
    "list.tuple same": "75 413 444 753",
    "tuple.tuple?": "278",
    "frozen": "580 615 791",
    "list.set": "115",
    "dict.tuple same": "722",
    "float complex": "124",
    "complex": "252",
}
SHAPES = {f"Mbpp/{n}": shape for shape, tasks in _TASKS_BY_SHAPE.items() for n in tasks.split()}


def rewrite(task_id: str, fields: dict[str, Any]) -> None:
    entry_point, tolerance = fields.get("entry_point"), fields.pop("atol", 0)
    # A task with no extra inputs has {} for them.
    sets = {part: fields.pop(f"{part}_input", None) or [] for part in ("base", "plus")}
    if not isinstance(entry_point, str) or "reference" not in fields:
        raise TaskError("an EvalPlus task needs `prompt`, `entry_point` and `canonical_solution`")
    if not sets["base"] or not all(isinstance(each, list) for each in sets.values()):
        raise TaskError("`base_input` and `plus_input` must be lists of argument lists")
    if not isinstance(tolerance, int | float):
        raise TaskError("`atol` must be a number")
    for name in ("test", "contract", "assertion"):  # `test` is only the easy set
        fields.pop(name, None)
    task = {
        "dataset": "mbpp" if task_id.startswith("Mbpp") else "humaneval",
        "name": entry_point,
        "reference": fields["reference"],
        "shape": SHAPES.get(task_id, "same"),
        "tolerance": tolerance,
    }
    # In a namespace of its own, since the entry point may have any name, `sum` included.
    fields["hidden_tests"] = [
        f"_rules = {{}}\nexec({_rules()!r}, _rules)\n"
        f"assert _rules['agrees']({entry_point}, {json.dumps(task | {'inputs': inputs})!r})"
        for inputs in sets.values()
    ]
    if task_id == "Mbpp/255":  # one of its results takes a gigabyte, which is too much to copy
        fields["same_process"] = True
    fields[REFERENCE_PARTS] = list(sets)


@cache
def _rules() -> str:
    return (files(__package__) / "evalplus_rules.py").read_text()
