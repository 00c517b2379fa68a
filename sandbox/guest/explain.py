"""Says why a Python test failed, in words that a model can act on."""

from __future__ import annotations

import errno

from mulligan.sandbox.guest.link import locate

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ast
    from types import CodeType
    from typing import Any

TEST_FILE = "<test>"
RECORDER = "_mulligan_seen"
LONGEST_VALUE = 300

_WORDS = {
    "Eq": "",
    "Is": "",
    "NotEq": "anything but ",
    "IsNot": "anything but ",
    "Lt": "less than ",
    "LtE": "at most ",
    "Gt": "more than ",
    "GtE": "at least ",
    "In": "to be in ",
    "NotIn": "not to be in ",
}


class Witness:
    """Compiles a test so that each `assert` leaves behind the values that it looked at."""

    def __init__(self, entry_point: str | None) -> None:
        self._entry_point = entry_point
        self._relations: dict[int, str] = {}
        self._seen: dict[tuple[int, str], Any] = {}

    def compile(self, source: str) -> CodeType:
        import ast

        tree = ast.parse(source, TEST_FILE)
        for node in ast.walk(tree):
            if isinstance(node, ast.Assert):
                self._watch(node)
        return compile(ast.fix_missing_locations(tree), TEST_FILE, "exec", dont_inherit=True)

    def record(self, line: int, role: str, value: Any) -> Any:
        self._seen[line, role] = value
        return value

    def describe(self, line: int) -> str:
        seen = {role: show(value) for (at, role), value in self._seen.items() if at == line}
        if "expected" in seen and "got" in seen:
            return f"expected {self._relations[line]}{seen['expected']}, got {seen['got']}"
        return f"the call returned {seen['returned']}" if "returned" in seen else ""

    def _watch(self, statement: ast.Assert) -> None:
        import ast

        def recorded(role: str, value: ast.expr) -> ast.expr:
            arguments = [ast.Constant(statement.lineno), ast.Constant(role), value]
            return ast.copy_location(ast.Call(ast.Name(RECORDER, ast.Load()), arguments, []), value)

        def is_entry_call(node: ast.AST) -> bool:
            callee = getattr(getattr(node, "func", None), "id", "")
            return callee in (self._entry_point, "candidate")

        def uses_entry(node: ast.AST) -> bool:
            return any(map(is_entry_call, ast.walk(node)))

        test = statement.test
        if isinstance(test, ast.Compare) and len(test.ops) == 1:
            relation, left, right = type(test.ops[0]).__name__, test.left, test.comparators[0]
            backwards = uses_entry(right) and not uses_entry(left)
            direct = not uses_entry(test) or is_entry_call(left)
            if relation in ("Eq", "Is") or (direct and not backwards):
                self._relations[statement.lineno] = _WORDS[relation]
                test.left = recorded("expected" if backwards else "got", left)
                test.comparators[0] = recorded("got" if backwards else "expected", right)
                return

        class RecordCalls(ast.NodeTransformer):
            def visit_Call(self, node: ast.Call) -> ast.AST:
                if is_entry_call(node):
                    return recorded("returned", node)
                return self.generic_visit(node)

        statement.test = RecordCalls().visit(test)


def show(value: Any) -> str:
    try:
        return shorten(repr(value))
    except Exception:
        return f"a {type(value).__name__}"


def shorten(text: str) -> str:
    half = LONGEST_VALUE // 2
    return text if len(text) <= LONGEST_VALUE else f"{text[:half]} ... {text[-half:]}"


def verdict_for(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "memory"
    if isinstance(error, SystemExit):
        return "crash"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EFBIG):
        return "disk"
    if isinstance(error, BlockingIOError) or "can't start new thread" in str(error):
        return "processes"
    return "wrong" if isinstance(error, AssertionError) and not in_answer(error) else "exception"


def in_answer(error: BaseException) -> bool:
    return "_where" in vars(error) or bool(locate(error))


def describe_exception(error: BaseException, code: str) -> str:
    """The exception, and the line of the answer that raised it."""
    message = vars(error).get("_text", str(error))
    line = vars(error).get("_where") or locate(error)
    if isinstance(error, SyntaxError) and not line:
        message, line = error.msg, str(error.lineno or "")
    summary = shorten(f"{type(error).__name__}: {message}" if message else type(error).__name__)
    source = source_line(code, line)
    return f"{summary} (line {line}: {source})" if source else summary


def describe_failure(error: BaseException, code: str, test: str, witness: Witness) -> str:
    line = locate(error, TEST_FILE)
    if verdict_for(error) == "wrong":
        facts = [witness.describe(_assert_start(test, int(line or 0))), shorten(str(error))]
        detail = "; ".join(filter(None, facts)) or "the assertion is false"
    else:
        detail = describe_exception(error, code)
    if line and len(test.strip().splitlines()) > 1:
        return f"at `{source_line(test, line)}`: {detail}"
    return detail


def _assert_start(test: str, line: int) -> int:
    import ast

    for node in ast.walk(ast.parse(test)):
        if isinstance(node, ast.Assert) and node.lineno <= line <= (node.end_lineno or 0):
            return node.lineno
    return line


def source_line(source: str, number: str) -> str:
    lines = source.split("\n")
    known = number.isdecimal() and 0 < int(number) <= len(lines)
    return shorten(lines[int(number) - 1].strip()) if known else ""
