"""Runs Python tests here, against an answer that lives in another process."""

from __future__ import annotations

import builtins
import sys

from mulligan.sandbox.guest import answerer, explain
from mulligan.sandbox.guest.proxies import RemoteClass

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import CodeType
    from typing import Any

    from mulligan.sandbox.guest.link import Link


class PythonTests:
    def __init__(self, job: dict[str, Any], link: Link) -> None:
        self._job = job
        self._link = link
        self._prelude: CodeType | None = None
        self._answer_names: dict[str, str | None] = {}
        # A real __main__, so that `if __name__ == "__main__"` runs the tests.
        module = sys.modules["__main__"] = type(sys)("__main__")
        self._namespace = vars(module)

    def load(self) -> tuple[str, str]:
        job, entry_point = self._job, self._job["entry_point"]
        try:
            if job["same_process"]:
                loaded = answerer.load(job["prelude"], job["code"])
                self._namespace.update(loaded, __name__="__main__")
                defined = entry_point in loaded
            else:
                self._answer_names = dict(self._link.ask("load", job["prelude"], job["code"]))
                defined = entry_point in self._answer_names
                self._prelude = compile(job["prelude"], "<prelude>", "exec", dont_inherit=True)
        except BaseException as error:
            verdict = "compile" if isinstance(error, SyntaxError) else explain.verdict_for(error)
            return verdict, explain.describe_exception(error, job["code"])
        if entry_point and not defined:
            return "wrong", f"the code does not define `{entry_point}`"
        return "pass", ""

    def run(self, test: str) -> tuple[str, str]:
        witness = explain.Witness(self._job["entry_point"])
        try:
            if self._job["explain"]:
                self._namespace[explain.RECORDER] = witness.record
                code = witness.compile(test)
            else:
                code = compile(test, explain.TEST_FILE, "exec", dont_inherit=True)
        except SyntaxError as error:
            return "compile", f"the test does not compile: {error.msg}"
        begun = False
        try:
            self._load_prelude_for(code)
            self._borrow_names(code)
            begun = True
            if "TestCase" in test:
                _run_test_cases(lambda: exec(code, self._namespace))
            else:
                exec(code, self._namespace)
        except BaseException as error:
            if begun and isinstance(error, SystemExit) and not explain.in_answer(error):
                return ("wrong", "the test program reported a failure") if error.code else _PASS
            if not self._job["explain"]:
                return explain.verdict_for(error), ""
            detail = explain.describe_failure(error, self._job["code"], test, witness)
            return explain.verdict_for(error), detail
        return _PASS

    def _load_prelude_for(self, test: CodeType) -> None:
        """The tests get their own helpers, which the answer cannot replace, but its classes."""
        code, used = self._prelude, set(_names_in(test)) - {self._job["entry_point"]}
        # Most tests use nothing of it, and its imports may cost more than they do.
        if code is None or (used.isdisjoint(code.co_names) and "*" not in self._job["prelude"]):
            return
        self._prelude = None
        exec(code, self._namespace)
        for name in self._namespace.keys() & set(code.co_names):
            value = self._namespace[name]
            defined_here = getattr(value, "__module__", None) == "__main__"
            if name == self._job["entry_point"] or (isinstance(value, type) and defined_here):
                del self._namespace[name]
        self._borrow_names(code)

    def _borrow_names(self, code: CodeType) -> None:
        """Take from the answer the names that the tests use and do not have themselves."""
        for name in _names_in(code):
            if name in self._namespace or name not in self._answer_names:
                continue
            if hasattr(builtins, name) and name != self._job["entry_point"]:
                continue
            module = self._answer_names[name]
            if module is not None and module != "solution":
                self._import(name, str(module))
                continue
            value = self._namespace[name] = self._link.ask("global", name)
            # Only a class by name and by convention: `class add:` is no way to answer `add(1, 2)`.
            if isinstance(value, RemoteClass) and name.lstrip("_")[:1].isupper():
                self._link.registry.classes_under_test.add(value._handle)

    def _import(self, name: str, module: str) -> None:
        """Our own copy of a module that the answer imported, which it cannot have patched."""
        if name in getattr(sys, "stdlib_module_names", ()) and not module.endswith(f".{name}"):
            module = name
        if name == self._job["entry_point"] or "__main__" in module:  # the answer names the module
            return
        try:
            __import__(module)
        except ImportError:
            return
        self._namespace[name] = sys.modules[module]


_PASS = ("pass", "")


def _run_test_cases(define: Callable[[], None]) -> None:
    """Run the unittest cases that a test defines, and raise the first failure.

    Left to itself, unittest may run none of them, or an earlier test's, or fail in silence.
    """
    import unittest

    failures: list[BaseException] = []

    class Result(unittest.TestResult):
        def addError(self, test: Any, err: Any) -> None:
            failures.append(err[1])

        addFailure = addError

        def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
            failures.extend(err[1:2] if err else ())

    def descendants(kind: Any) -> list[Any]:
        return [each for child in kind.__subclasses__() for each in (child, *descendants(child))]

    earlier = descendants(unittest.TestCase)
    vars(unittest)["main"] = lambda *_, **__: None
    define()
    for case in descendants(unittest.TestCase):
        if case not in earlier and case.__module__ == "__main__":
            unittest.defaultTestLoader.loadTestsFromTestCase(case).run(Result())
    if failures:
        raise failures[0]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, type(code)):
            yield from _names_in(constant)
