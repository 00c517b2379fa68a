"""Reads a row of a task file as a code task."""

import ast
import builtins
from collections.abc import Mapping
from typing import Any

from mulligan.workers.kinds.code import python_tests, syntax
from mulligan.workers.kinds.protocol import TaskError
from mulligan.workers.records import Record

FIELDS = frozenset(
    {"prompt", "entry_point", "language", "tests", "hidden_tests", "reference", "same_process"}
)


class CodeTask(Record):
    prompt: str
    entry_point: str
    tests: tuple[str, ...] = ()
    prelude: str = ""
    """If the prompt is code: its imports and helpers."""
    signature: str = ""
    """If the prompt is code: the entry point's unfinished definition."""
    same_process: bool = False


class CodeKey(Record):
    hidden_tests: tuple[str, ...] = ()
    reference: str | None = None


def read(row: Mapping[str, Any]) -> tuple[CodeTask, CodeKey]:
    language = _text(row, "language") or "python"
    if language.lower() not in ("python", "py", "python3"):
        raise TaskError(f"`language` is {language!r}; only python is supported")
    prompt = _text(row, "prompt")
    if prompt is None:
        raise TaskError("the field `prompt` is missing or empty")
    same_process = row.get("same_process") or False
    if not isinstance(same_process, bool):
        raise TaskError("`same_process` must be true or false")
    tests = _test_sources(row, "tests")
    entry_point = (_text(row, "entry_point") or _guess_entry_point(prompt, tests)).strip()
    if not entry_point.isidentifier():
        raise TaskError(f"`entry_point` must be a function's or class's name, not {entry_point!r}")
    prelude, signature = _split_prompt(prompt, entry_point)
    task = CodeTask(
        prompt=prompt,
        entry_point=entry_point,
        tests=_runnable_tests(tests, "tests", entry_point),
        prelude=prelude,
        signature=signature,
        same_process=same_process,
    )
    hidden = _runnable_tests(_test_sources(row, "hidden_tests"), "hidden_tests", entry_point)
    return task, CodeKey(hidden_tests=hidden, reference=_text(row, "reference"))


def _text(row: Mapping[str, Any], field: str) -> str | None:
    value = row.get(field)
    if value is not None and not isinstance(value, str):
        raise TaskError(f"`{field}` must be text, not {type(value).__name__}")
    return value.replace("\r\n", "\n") if value and value.strip() else None


def _test_sources(row: Mapping[str, Any], field: str) -> list[str]:
    value = row.get(field) or []
    tests = [value] if isinstance(value, str) else value
    if not isinstance(tests, list) or not all(isinstance(test, str) for test in tests):
        raise TaskError(f"`{field}` must be a list of strings, each of them Python")
    return [test.replace("\r\n", "\n").strip() for test in tests if test.strip()]


def _parse_prompt(prompt: str) -> tuple[str, list[ast.stmt]]:
    for source in (prompt, f"{prompt.rstrip()}\n    pass"):
        if tree := syntax.try_parse(source):
            return source, tree.body
    return prompt, []


def _guess_entry_point(prompt: str, tests: list[str]) -> str:
    statements = _parse_prompt(prompt)[1]
    defined = [each for each in statements if isinstance(each, syntax.Function | ast.ClassDef)]
    if defined:
        return ([each for each in defined if syntax.is_stub(each)] or defined)[-1].name
    trees = [tree for test in tests if (tree := syntax.try_parse(test))]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    called = {
        node.func.id
        for node in nodes
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
    }
    own = [syntax.names_defined(node) for node in nodes if isinstance(node, ast.stmt)]
    unknown = called.difference(dir(builtins), ["candidate"], *own)
    if len(unknown) != 1:
        raise TaskError("the field `entry_point` is missing: name the function to be written")
    return unknown.pop()


def _split_prompt(prompt: str, entry_point: str) -> tuple[str, str]:
    source, statements = _parse_prompt(prompt)
    entry = next((each for each in statements if entry_point in syntax.names_defined(each)), None)
    if not isinstance(entry, syntax.Function | ast.ClassDef):
        return "", ""
    given = [
        syntax.source_of(each, source)
        for each in statements
        if each is not entry
        and not syntax.is_stub(each)
        and (each.lineno < entry.lineno or _stands_without(each, entry_point))
    ]
    return "\n".join(given), syntax.source_of(entry, source)


def _stands_without(statement: ast.stmt, entry_point: str) -> bool:
    """A definition that can run before the entry point exists."""
    defines = bool(syntax.names_defined(statement))
    needs = not isinstance(statement, syntax.Function) and entry_point in syntax.names_used(
        statement
    )
    return defines and not needs


def _runnable_tests(tests: list[str], field: str, entry_point: str) -> tuple[str, ...]:
    runnable = []
    for number, test in enumerate(tests, 1):
        try:
            runnable.append(python_tests.runnable(test, entry_point))
        except TaskError as error:
            raise TaskError(f"test {number} of `{field}` {error}") from error
    return tuple(runnable)
