"""Makes sure that a Python test from a task file would fail a wrong answer."""

import ast

from mulligan.workers.kinds.base import TaskError
from mulligan.workers.kinds.code import syntax


def runnable(test: str, entry_point: str) -> str:
    """The test, with calls added for what it only defines. Raises TaskError if it cannot fail."""
    try:
        tree = syntax.parse(test)
    except SyntaxError as error:
        raise TaskError(f"is not Python: {error.msg}") from error
    match tree.body:
        case [ast.Expr(value=ast.Compare())]:
            return f"assert {ast.unparse(tree)}"
        case [ast.Assert(test=ast.Tuple(elts=[_, *_]))]:
            raise TaskError("asserts a tuple, which is always true: remove the outer brackets")
    checks = [statement for statement in tree.body if any(map(_can_fail, ast.walk(statement)))]
    if not checks:
        raise TaskError("checks nothing: it needs an `assert`")
    used = syntax.names_used(tree)
    idle = [
        each
        for each in checks
        if isinstance(each, syntax.Function | ast.ClassDef)
        and each.name not in used
        and not _is_test_case(each)  # the sandbox runs those
    ]
    calls = [call for each in idle for call in _calls_for(each, entry_point)]
    if len(idle) == len(checks) and not calls:
        raise TaskError(f"defines `{idle[0].name}` and never runs it")
    return "\n".join([test, *calls])


def _calls_for(definition: syntax.Function | ast.ClassDef, entry_point: str) -> list[str]:
    name = definition.name
    if name != "check" and not name.lower().startswith("test"):
        ready = isinstance(definition, syntax.Function) and _is_plain(definition, 0)
        return [f"{name}()"] if ready and entry_point in syntax.names_used(definition) else []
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


def _can_fail(node: ast.AST) -> bool:
    name = getattr(node, "attr", None) or getattr(node, "id", "")
    return isinstance(node, ast.Assert | ast.Raise) or name.startswith(("assert", "raises", "exit"))
