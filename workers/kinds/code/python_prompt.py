"""What a Python task's prompt gives: a function to finish, with its imports and helpers."""

import ast
import builtins

from mulligan.workers.kinds.code import syntax


def _parse(prompt: str) -> tuple[str, list[ast.stmt]]:
    for source in (prompt, f"{prompt.rstrip()}\n    pass"):
        if tree := syntax.try_parse(source):
            return source, tree.body
    return prompt, []


def guess_entry_point(prompt: str, tests: list[str]) -> str:
    """The prompt's last unfinished function, or else the one unknown name that the tests call."""
    defined = [
        each for each in _parse(prompt)[1] if isinstance(each, syntax.Function | ast.ClassDef)
    ]
    if defined:
        return ([each for each in defined if syntax.is_stub(each)] or defined)[-1].name
    nodes = [node for test in tests if (tree := syntax.try_parse(test)) for node in ast.walk(tree)]
    called = {
        node.func.id
        for node in nodes
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
    }
    own = [syntax.names_defined(node) for node in nodes if isinstance(node, ast.stmt)]
    unknown = called.difference(dir(builtins), ["candidate"], *own)
    return unknown.pop() if len(unknown) == 1 else ""


def split(prompt: str, entry_point: str) -> tuple[str, str]:
    """The prelude and the signature; both are empty if the prompt is prose."""
    source, statements = _parse(prompt)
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
    runs_at_once = not isinstance(statement, syntax.Function)
    needs = runs_at_once and entry_point in syntax.names_used(statement)
    return bool(syntax.names_defined(statement)) and not needs
