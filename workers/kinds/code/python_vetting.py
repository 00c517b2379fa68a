"""Makes sure that a Python test from a task file would fail a wrong answer."""

import ast
import re
from collections.abc import Iterator

from mulligan.sandbox.languages.python_source import TooLongError
from mulligan.workers.kinds.base import TaskError
from mulligan.workers.kinds.code import syntax

_Definition = syntax.Function | ast.ClassDef


def runnable(test: str, entry_point: str) -> str:
    """The test, with calls added for what it only defines. Raises TaskError if it cannot fail."""
    try:
        tree = syntax.parse(test)
    except TooLongError as error:
        raise TaskError(f"has {error.msg}: split it, or hold its data in a string") from error
    except SyntaxError as error:
        raise TaskError(f"is not Python: {error.msg}") from error
    match tree.body:
        case [ast.Expr(value=ast.Compare())]:
            return f"assert {ast.unparse(tree)}"
    if mended := _mended(test, tree, entry_point):
        return runnable(mended, entry_point)
    if any(map(_asserts_a_tuple, ast.walk(tree))):
        raise TaskError("asserts a tuple, which is always true: remove the outer brackets")
    checks = [statement for statement in tree.body if any(map(_can_fail, ast.walk(statement)))]
    if not checks:
        raise TaskError("checks nothing: it needs an `assert`")
    everything = [each for each in tree.body if isinstance(each, _Definition)]
    _vet_test_cases(everything, tree)
    # The sandbox runs a TestCase by itself.
    definitions = [each for each in everything if not _is_test_case(_lineage(each, everything))]
    running = _reached([each for each in tree.body if each not in definitions], definitions)
    reach = {each: _reached([each], definitions) for each in definitions}
    calls: dict[ast.stmt, list[str]] = {}
    for each in sorted(definitions, key=lambda each: -len(reach[each])):  # the outermost first
        if each not in running and not reach[each].isdisjoint(checks):
            tries_it = any(entry_point in syntax.names_used(it) for it in reach[each])
            calls[each] = _calls_for(_lineage(each, definitions), entry_point, tries_it)
            running |= reach[each] if calls[each] else set()
    if running.isdisjoint(checks):
        name = next(each.name for each in definitions if each in checks)
        raise TaskError(f"defines `{name}` and never runs it")
    return "\n".join([test, *(call for each in definitions for call in calls.get(each, ()))])


def _mended(test: str, tree: ast.Module, entry_point: str) -> str | None:
    """With `assert` before each bare comparison, and no `check` that hides the answer's."""
    insertions = [(each, 0, "assert ") for each in _bare_comparisons(tree)]
    checks = [it for it in tree.body if isinstance(it, ast.FunctionDef) and it.name == "check"]
    if entry_point == "check" and checks and _takes(checks[0], 1):
        insertions += [(each, len("def "), "test_") for each in checks]
        for node in ast.walk(tree):
            match node:
                case ast.Call(ast.Name("check") as callee, [ast.Name("check")]):
                    insertions.append((callee, 0, "test_"))
    lines = [line.encode() for line in re.split(r"\r\n?|\n", test)]  # offsets count bytes
    for node, past, text in sorted(insertions, key=lambda each: -each[0].col_offset):
        line, at = lines[node.lineno - 1], node.col_offset + past
        lines[node.lineno - 1] = line[:at] + text.encode() + line[at:].lstrip()
    return b"\n".join(lines).decode() if insertions else None


def _bare_comparisons(node: ast.AST) -> Iterator[ast.stmt | ast.expr]:
    """Under `try` or `pytest.raises`, one may be there only to raise."""
    match node:
        case ast.Expr(ast.Compare() | ast.Tuple([ast.Compare(), ast.Constant(str())])):
            yield node
        case ast.Expr(ast.BoolOp(_, parts)) if all(type(each) is ast.Compare for each in parts):
            yield node
        case ast.Try() | ast.expr():
            pass
        case ast.With(items) if any("raises" in ast.unparse(each).lower() for each in items):
            pass
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _bare_comparisons(child)


def _vet_test_cases(definitions: list[_Definition], tree: ast.Module) -> None:
    """unittest passes over a method in silence if it cannot run it."""
    methods: list[syntax.Function] = []
    for case in definitions:
        lineage = _lineage(case, definitions)
        if not _is_test_case(lineage):
            continue
        own = [it for each in lineage for it in each.body if isinstance(it, syntax.Function)]
        methods += own
        bases = " ".join(ast.unparse(it) for each in lineage for it in getattr(each, "bases", ()))
        for each in own:
            is_awaited = (
                isinstance(each, ast.FunctionDef) or each.decorator_list or "Async" in bases
            )
            if each.name.startswith("test") and not is_awaited:
                raise TaskError(
                    f"has `async def {each.name}`, which a TestCase never runs: "
                    "extend unittest.IsolatedAsyncioTestCase"
                )
    checking = [each.name for each in methods if any(map(_can_fail, ast.walk(each)))]
    if not checking or any(each.name.startswith(("test", "runTest")) for each in methods):
        return
    named = {getattr(it, "attr", None) or getattr(it, "value", None) for it in ast.walk(tree)}
    if named.isdisjoint(checking) and "setattr" not in syntax.names_used(tree):
        raise TaskError(
            f"has `{checking[0]}`, which unittest never runs: begin its name with `test`"
        )


def _lineage(definition: _Definition, definitions: list[_Definition]) -> list[_Definition]:
    """The definition and, for a class, those that it extends among these."""
    found = [definition]
    for heir in found:
        bases = {ast.unparse(each) for each in getattr(heir, "bases", ())}
        found += [each for each in definitions if each.name in bases and each not in found]
    return found


def _reached(statements: list[ast.stmt], definitions: list[_Definition]) -> set[ast.stmt]:
    """The statements, and the definitions that they use, however indirectly."""
    found = list(statements)
    for statement in found:
        used = syntax.names_used(statement)
        found += [each for each in definitions if each.name in used and each not in found]
    return set(found)


def _calls_for(lineage: list[_Definition], entry_point: str, tries_it: bool) -> list[str]:
    definition, name = lineage[0], lineage[0].name
    if name != "check" and not name.lower().startswith("test"):
        return [f"{name}()"] if tries_it and _takes(definition, 0) else []
    if isinstance(definition, ast.ClassDef):
        methods = [it for each in lineage for it in each.body if isinstance(it, syntax.Function)]
        tests = {each.name: each for each in reversed(methods) if each.name.startswith("test")}
        needs_set_up = any(each.name.lower().startswith("setup") for each in methods)
        if not needs_set_up and all(_takes(each, 1) for each in tests.values()):
            return [f"{name}().{each}()" for each in reversed(tests)]
    elif _takes(definition, 1) and (
        name in ("check", "test_check") or definition.args.args[0].arg == "candidate"
    ):
        return [f"{name}({entry_point})"]
    elif _takes(definition, 0):
        return [f"{name}()"]
    raise TaskError(f"defines `{name}`, which only a test framework could run: call it yourself")


def _takes(definition: _Definition, arguments: int) -> bool:
    """Whether it is a plain function that can be called with so many."""
    if not isinstance(definition, ast.FunctionDef) or definition.decorator_list:
        return False
    most = len(definition.args.args)
    return most - len(definition.args.defaults) <= arguments <= most


def _is_test_case(lineage: list[_Definition]) -> bool:
    bases = (base for each in lineage for base in getattr(each, "bases", ()))
    return any("TestCase" in ast.unparse(each) for each in bases)


def _asserts_a_tuple(node: ast.AST) -> bool:
    return (
        isinstance(node, ast.Assert) and isinstance(node.test, ast.Tuple) and bool(node.test.elts)
    )


def _can_fail(node: ast.AST) -> bool:
    name = getattr(node, "attr", None) or getattr(node, "id", "")
    match node:
        case ast.Assert() | ast.Raise() | ast.Call(ast.Name("fail") | ast.Attribute(_, "fail")):
            return True
    return name.startswith(("assert", "raises", "exit"))
