"""Rewrites a published benchmark's row in our own shape."""

from typing import Any

from mulligan.workers.kinds.protocol import TaskError


def own_shape(row: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The task's id, and its other fields."""
    fields = dict(row)
    task_id = _task_id(fields.pop("id") if "id" in fields else fields.pop("task_id", None))
    if "plus_input" in fields:
        raise TaskError("EvalPlus files are not supported: `test` holds only their easy tests")
    if "test" in fields:
        if fields.get("hidden_tests"):
            raise TaskError("`test` and `hidden_tests` are two names for one thing: keep one")
        fields["hidden_tests"] = fields.pop("test")
    if isinstance(fields.get("canonical_solution"), str) and isinstance(fields.get("prompt"), str):
        fields.setdefault("reference", fields["prompt"] + fields.pop("canonical_solution"))
    return task_id, fields


def _task_id(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None or not str(value).strip():
        raise TaskError("the field `id` is missing or empty")
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise TaskError("`id` must be text or a number")
    return str(value).strip()
