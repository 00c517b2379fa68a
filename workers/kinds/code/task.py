"""Reads a row of a task file as a code task."""

import ast
import builtins
from collections.abc import Mapping
from typing import Any

from mulligan.workers.kinds.code import syntax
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
    functions = [each for each in _parse_prompt(prompt)[1] if isinstance(each, syntax.Function)]
    if functions:
        return functions[-1].name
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
    if not isinstance(entry, syntax.Function):
        return "", ""
    given = [
        syntax.source_of(each, source)
        for each in statements
        if each is not entry
        and not syntax.is_stub(each)
        and (each.lineno < entry.lineno or isinstance(each, syntax.Function))
    ]
    return "\n".join(given), syntax.source_of(entry, source)


def _runnable_tests(tests: list[str], field: str, entry_point: str) -> tuple[str, ...]:
    runnable = []
    for number, test in enumerate(tests, 1):
        try:
            runnable.append(_runnable(test, entry_point))
        except SyntaxError as error:
            raise TaskError(f"test {number} of `{field}` is not Python: {error.msg}") from error
        except TaskError as error:
            raise TaskError(f"test {number} of `{field}` {error}") from error
    return tuple(runnable)


def _runnable(test: str, entry_point: str) -> str:
    """The test in a form that fails a wrong answer, where as written it would just pass."""
    tree = syntax.parse(test)
    match tree.body:
        case [ast.Expr(value=ast.Compare())]:
            return f"assert {ast.unparse(tree)}"
        case [ast.Assert(test=ast.Tuple(elts=[_, *_]))]:
            raise TaskError("asserts a tuple, which is always true: remove the outer brackets")
    if not any(map(_can_fail, ast.walk(tree))):
        raise TaskError("checks nothing: it needs an `assert`")
    used = syntax.names_used(tree)
    calls = []
    for statement in tree.body:
        if isinstance(statement, ast.FunctionDef) and statement.name not in used:
            if statement.name == "check" and len(statement.args.args) == 1:
                calls.append(f"check({entry_point})")
            elif statement.name.startswith("test") and not statement.args.args:
                calls.append(f"{statement.name}()")
    if "TestCase" in test and "main(" not in test and "Runner(" not in test:
        calls.append('__import__("unittest").main()')
    if not calls and all(isinstance(each, _DEFINITIONS) for each in tree.body):
        raise TaskError("only defines things: it never runs them")
    return "\n".join([test, *calls])


_DEFINITIONS = syntax.Function | ast.ClassDef | ast.Import | ast.ImportFrom


def _can_fail(node: ast.AST) -> bool:
    name = getattr(node, "attr", None) or getattr(node, "id", "")
    return isinstance(node, ast.Assert | ast.Raise) or name.startswith(("assert", "raises", "exit"))
