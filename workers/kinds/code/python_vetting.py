"""Makes sure that a Python test from a task file would fail a wrong answer."""

import ast

from mulligan.workers.kinds.base import TaskError
from mulligan.workers.kinds.code import syntax

_Definition = syntax.Function | ast.ClassDef


def runnable(test: str, entry_point: str) -> str:
    """The test, with calls added for what it only defines. Raises TaskError if it cannot fail."""
    try:
        tree = syntax.parse(test)
    except SyntaxError as error:
        raise TaskError(f"is not Python: {error.msg}") from error
    match tree.body:
        case [ast.Expr(value=ast.Compare())]:
            return f"assert {ast.unparse(tree)}"
    if any(map(_asserts_a_tuple, ast.walk(tree))):
        raise TaskError("asserts a tuple, which is always true: remove the outer brackets")
    checks = [statement for statement in tree.body if any(map(_can_fail, ast.walk(statement)))]
    if not checks:
        raise TaskError("checks nothing: it needs an `assert`")
    # The sandbox runs a TestCase by itself.
    definitions = [it for it in tree.body if isinstance(it, _Definition) and not _is_test_case(it)]
    running = _reached([each for each in tree.body if each not in definitions], definitions)
    idle = {each: _reached([each], definitions) for each in definitions if each not in running}
    calls = []
    for definition, reached in idle.items():
        is_outermost = sum(definition in each for each in idle.values()) == 1
        if is_outermost and not reached.isdisjoint(checks):
            tries_it = any(entry_point in syntax.names_used(each) for each in reached)
            calls += _calls_for(definition, entry_point, tries_it)
    if not calls and running.isdisjoint(checks):
        name = next(each.name for each in idle if each in checks)
        raise TaskError(f"defines `{name}` and never runs it")
    return "\n".join([test, *calls])


def _reached(statements: list[ast.stmt], definitions: list[_Definition]) -> set[ast.stmt]:
    """The statements, and the definitions that they use, however indirectly."""
    found = list(statements)
    for statement in found:
        used = syntax.names_used(statement)
        found += [each for each in definitions if each.name in used and each not in found]
    return set(found)


def _calls_for(definition: _Definition, entry_point: str, tries_it: bool) -> list[str]:
    name = definition.name
    if name != "check" and not name.lower().startswith("test"):
        ready = isinstance(definition, syntax.Function) and _is_plain(definition, 0)
        return [f"{name}()"] if ready and tries_it else []
    if isinstance(definition, ast.ClassDef):
        methods = [each for each in definition.body if isinstance(each, syntax.Function)]
        if all(_is_plain(each, 1) and not each.name.startswith("setup") for each in methods):
            return [f"{name}().{each.name}()" for each in methods if each.name.startswith("test")]
    elif _is_plain(definition, 0):
        return [f"{name}()"]
    elif _is_plain(definition, 1) and (
        name == "check" or definition.args.args[0].arg == "candidate"
    ):
        return [f"{name}({entry_point})"]
    raise TaskError(f"defines `{name}`, which only a test framework could run: call it yourself")


def _is_plain(function: syntax.Function, arguments: int) -> bool:
    simple = isinstance(function, ast.FunctionDef) and not function.decorator_list
    return simple and len(function.args.args) == arguments


def _is_test_case(statement: ast.stmt) -> bool:
    return any("TestCase" in ast.unparse(base) for base in getattr(statement, "bases", ()))


def _asserts_a_tuple(node: ast.AST) -> bool:
    return (
        isinstance(node, ast.Assert) and isinstance(node.test, ast.Tuple) and bool(node.test.elts)
    )


def _can_fail(node: ast.AST) -> bool:
    name = getattr(node, "attr", None) or getattr(node, "id", "")
    return isinstance(node, ast.Assert | ast.Raise) or name.startswith(("assert", "raises", "exit"))
