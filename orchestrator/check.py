"""`mulligan check`: what a task file holds, and whether its tests can be trusted."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from mulligan.orchestrator.errors import FAILED, OK
from mulligan.orchestrator.references import Findings, try_references
from mulligan.orchestrator.sandboxes import open_sandbox
from mulligan.orchestrator.tasks.taskset import TaskSet
from mulligan.orchestrator.terminal import count, inert, some_of
from mulligan.workers.settings import Settings


def check(path: Path, settings: Settings, as_json: bool, references: bool) -> int:
    findings = None
    with TaskSet(path) as tasks:
        for warning in tasks.warnings():
            _say(f"warning: {warning}")
        ids = tasks.select(settings)
        entries = (tasks[each] for each in ids)
        signals = [tasks.kind.signals(each.task, each.key, settings) for each in entries]
        if references:
            with open_sandbox(tasks, settings, _say) as sandbox:
                _say(f"Trying {count(len(ids), 'task')} on {sandbox.describe()['interpreter']}.")
                findings = try_references([tasks[each] for each in ids], sandbox)
    languages = Counter(tasks.languages[each] for each in ids)
    if as_json:
        facts = {
            "tasks": len(ids),
            "kind": tasks.kind_name,
            "ids": ids,
            "languages": languages,
            "steered_by": Counter(each.steered_by for each in signals),
            "graded_by": Counter(each.graded_by for each in signals),
            "extra_fields": list(tasks.extra_fields),
        }
        print(json.dumps(facts | ({"references": asdict(findings)} if findings else {})))
    else:
        what = count(len(ids), f"{tasks.kind_name} task")
        lines = [f"{path}: {what} in {' and '.join(languages)}: {some_of(ids)}"]
        for each, number in Counter(signals).most_common():
            uses = f"steered by {each.steered_by}, graded by {each.graded_by}"
            lines.append(f"{number:,} {uses.replace('_', ' ')}")
        if tasks.extra_fields:
            lines.append(f"kept under `extra`: {some_of(list(tasks.extra_fields), 10)}")
        print(inert("\n  ".join([*lines, *(_describe(findings) if findings else ())])))
    return FAILED if findings and (findings.failing or findings.pass_an_empty_answer) else OK


def _describe(findings: Findings) -> Iterator[str]:
    yield f"references: {findings.passed:,} pass, {len(findings.failing):,} fail"
    for task_id, why in findings.failing.items():
        yield f"{task_id}: its reference fails: {' '.join(why.split())[:300]}"
    for task_id in findings.pass_an_empty_answer:
        yield f"{task_id}: its tests pass an empty answer"
    if findings.without_reference:
        yield f"no reference to try: {some_of(findings.without_reference)}"


def _say(message: str) -> None:
    print(inert(message), file=sys.stderr)
