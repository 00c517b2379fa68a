"""`mulligan check`: what a task file holds."""

import json
import sys
from collections import Counter
from pathlib import Path

from mulligan.orchestrator.errors import OK
from mulligan.orchestrator.tasks.taskset import TaskSet
from mulligan.orchestrator.terminal import count, inert, some_of
from mulligan.workers.settings import Settings


def check(path: Path, as_json: bool) -> int:
    defaults = Settings()
    with TaskSet(path) as tasks:
        ids = list(tasks.lines)
        entries = (tasks[each] for each in ids)
        signals = Counter(tasks.kind.signals(each.task, each.key, defaults) for each in entries)
    for warning in tasks.warnings():
        print(f"warning: {inert(warning)}", file=sys.stderr)
    steered_by, graded_by = Counter[str](), Counter[str]()
    for each, number in signals.items():
        steered_by[each.steered_by] += number
        graded_by[each.graded_by] += number
    if as_json:
        facts = {"tasks": len(ids), "kind": tasks.kind_name, "ids": ids}
        uses = {"steered_by": steered_by, "graded_by": graded_by}
        print(json.dumps({**facts, **uses, "extra_fields": list(tasks.extra_fields)}))
        return OK
    lines = [f"{path}: {count(len(ids), f'{tasks.kind_name} task')}: {some_of(ids)}"]
    for each, number in signals.most_common():
        uses_text = f"steered by {each.steered_by}, graded by {each.graded_by}".replace("_", " ")
        lines.append(f"  {number:,} {uses_text}")
    if tasks.extra_fields:
        lines.append(f"  kept under `extra`: {some_of(list(tasks.extra_fields), 10)}")
    print(inert("\n".join(lines)))
    return OK
