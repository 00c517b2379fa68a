"""Questions about Python source. It is parsed here, and never run."""

import ast

from mulligan.sandbox.languages.python_source import parse as parse

Function = ast.FunctionDef | ast.AsyncFunctionDef


def try_parse(source: str) -> ast.Module | None:
    try:
        return parse(source)
    except SyntaxError:
        return None


def first_line(statement: ast.stmt) -> int:
    decorators = getattr(statement, "decorator_list", [])
    return min(node.lineno for node in (statement, *decorators))


def source_of(statement: ast.stmt, source: str) -> str:
    """The whole lines that a top-level statement stands on."""
    return "\n".join(source.split("\n")[first_line(statement) - 1 : statement.end_lineno])


def names_used(node: ast.AST) -> set[str]:
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Load)}


def names_defined(statement: ast.stmt) -> set[str]:
    if isinstance(statement, Function | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        names = (each for each in ast.walk(statement) if isinstance(each, ast.Name))
        return {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return set()


def is_stub(statement: ast.stmt) -> bool:
    """A function with nothing but a docstring, `pass`, `...` or `raise NotImplementedError`."""
    return isinstance(statement, Function) and all(
        isinstance(line, ast.Pass)
        or (isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant))
        or (isinstance(line, ast.Raise) and "NotImplementedError" in names_used(line))
        for line in statement.body
    )


def free_names(node: ast.AST) -> set[str]:
    """The names that are read and never bound, and so must come from elsewhere."""
    bound: set[str] = set()
    shared: set[str] = set()
    for each in ast.walk(node):
        if isinstance(each, ast.arg):
            bound.add(each.arg)
        elif isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store):
            bound.add(each.id)
        elif isinstance(each, ast.Global):
            shared.update(each.names)
    return (names_used(node) - bound) | shared
