"""Compiles a test so that it tells a `Witness` what it checks, and what it looked at."""

from __future__ import annotations

import _ast as ast  # `ast` itself takes 4 ms to import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

WITNESS = "_mulligan"
_WORDS = {
    **dict.fromkeys(("Eq", "Is"), ""),
    **dict.fromkeys(("NotEq", "IsNot"), "anything but "),
    "Lt": "less than ",
    "LtE": "at most ",
    "Gt": "more than ",
    "GtE": "at least ",
    "In": "to be in ",
    "NotIn": "not to be in ",
}
_CHECKS = ("assert", "raises", "warns", "deprecated_call")
_EXITS = ("exit", "quit", "SystemExit")
_LEFT_ALONE = ("annotation", "returns", "pattern", "ctx")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Module)


class Instrumenter:
    """`trusted` is given in the answer's process: the names that are to be read as
    `_mulligan_NAME`. Comparisons then go through the witness too."""

    def __init__(self, entry_point: str | None, trusted: dict[str, Any] | None = None) -> None:
        self._callees = (entry_point, "candidate")
        self._trusted = trusted
        self._failing = {"fail"}  # the functions that do nothing but fail the test

    def compile(self, source: str, filename: str) -> CodeType:
        tree = compile(source, filename, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
        for each in getattr(tree, "body", ()):
            steps = each.body if type(each) is ast.FunctionDef else []
            is_straight = steps and not any(hasattr(step, "body") for step in steps)
            if is_straight and _always_fails(steps[-1], self._failing):
                self._failing.add(each.name)
        code: CodeType = compile(self._visit(tree), filename, "exec", dont_inherit=True)
        return code

    def _visit(self, node: Any) -> Any:
        kind = type(node)
        if kind is ast.Constant or not hasattr(node, "_fields"):
            return node
        if kind is ast.Assert and not _always_fails(node, self._failing):
            self._watch(node)
        if kind is ast.Call and _name(node.func) in _EXITS and _varies(node.args):
            node.args[0] = _tell("count", node, node.args[0])
        for field in node._fields:
            value = getattr(node, field, None)
            if type(value) is list:
                setattr(node, field, self._visit_all(value, node))
            elif field not in _LEFT_ALONE:
                setattr(node, field, self._visit(value))
        if kind in (ast.Name, ast.Attribute) and type(node.ctx) is ast.Load:
            if _name(node).startswith(_CHECKS) and _name(node) not in self._callees:
                return _tell("checker", node, node)
            if kind is ast.Name and node.id in (self._trusted or ()):
                node.id = f"{WITNESS}_{node.id}"
        if self._trusted is None:
            return node
        if kind is ast.Call and getattr(node.func, "id", "") in self._callees:
            return _tell("returned", node, node)
        return _guarded(node)

    def _visit_all(self, nodes: list[Any], parent: Any) -> list[Any]:
        """What decides whether a `raise` is reached is a check, as much as an `assert` is."""
        if not (nodes and isinstance(nodes[0], ast.stmt)):
            return [self._visit(node) for node in nodes]
        visited = []
        for node, following in zip(nodes, [*nodes[1:], None]):
            may_escape = isinstance(parent, _DEFINITIONS) and hasattr(node, "body")
            escapes = may_escape and _always_fails(following, self._failing)
            if escapes or _may_fail(node, self._failing):
                visited.append(_placed(ast.Expr(_tell("count", node, None)), node))
            visited.append(self._visit(node))
        return visited

    def _watch(self, statement: Any) -> None:
        line, test, words = statement.lineno, statement.test, None
        if type(test) is ast.Compare and len(test.ops) == 1:
            relation, left, right = type(test.ops[0]).__name__, test.left, test.comparators[0]
            on_the_left, on_the_right = self._calls_in(left), self._calls_in(right)
            backwards = on_the_right and not on_the_left
            direct = left in on_the_left or not (on_the_left or on_the_right)
            if relation in ("Eq", "Is") or direct:
                words = _WORDS[relation]
                roles = ("expected", "got") if backwards else ("got", "expected")
                test.left = _tell("see", left, line, roles[0], left)
                test.comparators[0] = _tell("see", right, line, roles[1], right)
        for call in self._calls_in(test) if words is None else ():
            inner = _placed(ast.Call(call.func, call.args, call.keywords), call)
            seen = _tell("see", call, line, "returned", inner)
            call.func, call.args, call.keywords = seen.func, seen.args, []
        statement.test = _tell("holds", test, line, statement.end_lineno, words, test)

    def _calls_in(self, node: Any) -> list[Any]:
        """The outermost calls of the answer."""
        if type(node) is ast.Call and getattr(node.func, "id", "") in self._callees:
            return [node]
        fields = () if type(node) is ast.Constant else getattr(node, "_fields", ())
        children = node if type(node) is list else [getattr(node, each, None) for each in fields]
        return [call for child in children for call in self._calls_in(child)]


def _guarded(node: Any) -> Any:
    if type(node) is ast.BinOp and type(node.op) is ast.Sub:
        return _tell("apply", node, "Sub", node.left, node.right)
    if type(node) is not ast.Compare:
        return node
    relations = [type(each).__name__ for each in node.ops]
    if (
        getattr(node.left, "id", "") == "__name__"
    ):  # the module is the answer's, and is the main one
        node.left = _placed(ast.Constant("__main__"), node)
    elif len(relations) > 1:
        node.left = _tell("vetted", node, relations[0], node.left)
        node.comparators = [_tell("vetted", node, *it) for it in zip(relations, node.comparators)]
    elif relations[0] not in ("Is", "IsNot"):
        return _tell("apply", node, relations[0], node.left, node.comparators[0])
    return node


def _may_fail(statement: Any, failing: set[str]) -> bool:
    """Whether one of a compound statement's branches is a failure."""
    if isinstance(statement, _DEFINITIONS):
        return False
    branches = [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    otherwise = getattr(statement, "orelse", [])
    inside = [each for branch in branches for each in getattr(branch, "body", ())]
    is_elif = type(statement) is ast.If and len(otherwise) == 1 and _may_fail(otherwise[0], failing)
    return is_elif or any(_always_fails(each, failing) for each in [*inside, *otherwise])


def _always_fails(statement: Any, failing: set[str]) -> bool:
    if type(statement) is ast.Assert:
        return type(statement.test) is ast.Constant and not statement.test.value
    call: Any = getattr(statement, "exc", None) or getattr(statement, "value", None)
    name = _name(call.func) if type(call) is ast.Call else ""
    if name in _EXITS:
        return any(type(each) is ast.Constant and each.value for each in call.args)
    return type(statement) is ast.Raise or name in failing


def _varies(arguments: list[Any]) -> bool:
    return bool(arguments) and type(arguments[0]) not in (ast.Constant, ast.Starred)


def _name(node: Any) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _tell(method: str, place: Any, *arguments: Any) -> Any:
    witness = _placed(ast.Name(WITNESS, ast.Load()), place)
    nodes: Any = [
        each if isinstance(each, ast.AST) else _placed(ast.Constant(each), place)
        for each in arguments
    ]
    callee = _placed(ast.Attribute(witness, method, ast.Load()), place)
    callee.end_lineno, callee.end_col_offset = place.lineno, place.col_offset
    return _placed(ast.Call(callee, nodes, []), place)


def _placed(node: Any, place: Any) -> Any:
    node.lineno, node.col_offset = place.lineno, place.col_offset
    node.end_lineno, node.end_col_offset = place.end_lineno, place.end_col_offset
    return node
