"""Runs each Python test where the host's plan puts it: here, or in the answer's process."""

from __future__ import annotations

import os

from mulligan.sandbox.guest import explain
from mulligan.sandbox.guest.instrument import Instrumenter
from mulligan.sandbox.guest.scope import Scope
from mulligan.sandbox.guest.witness import Witness

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from mulligan.sandbox.guest.link import Link
    from mulligan.sandbox.guest.witness import Result

_ANSWERS_MAY_CLAIM = ("pass", "wrong", "exception", "crash", "memory", "disk", "processes")


class PythonTests:
    def __init__(self, job: dict[str, Any], link: Link) -> None:
        self._job, self._link = job, link
        self._instrumenter = Instrumenter(job["entry_point"])
        self._witness = Witness(job["code"], job["explain"])
        self._moved_groups: set[int] = set()

    def load(self) -> Result:
        job, entry_point = self._job, self._job["entry_point"]
        beside = [test for test in job["tests"] if test["same_process"]]
        settings = {"entry_point": entry_point, "explain": job["explain"]}
        for name in ("free_names", "relied_on", "patched"):
            settings[name] = sorted({each for test in beside for each in test[name]})
        settings["free_names"] = sorted(
            set(settings["free_names"]).difference(*(test["bound"] for test in beside))
        )
        try:
            verdict, detail, names = self._link.ask(
                "load", job["prelude"], job["code"], settings if beside else None
            )
            theirs = dict(names)
        except BaseException as error:
            return {"verdict": "crash", "detail": explain.describe_exception(error, "")}
        self._scope = Scope(
            entry_point,
            lambda: self._instrumenter.compile(job["prelude"], explain.PRELUDE_FILE),
            theirs,
            lambda name: self._link.ask("global", name),
        )
        if verdict == "pass" and entry_point and entry_point not in theirs:
            return {"verdict": "wrong", "detail": f"the code does not define `{entry_point}`"}
        return _claimed({"verdict": verdict, "detail": detail}, "compile")

    def run(self, test: dict[str, Any]) -> Result:
        self._link.begin(0.0, [])
        try:
            if test["same_process"]:  # whether it compiles is not for the answer to say
                code = compile(test["source"], explain.TEST_FILE, "exec", dont_inherit=True)
            else:
                code = self._instrumenter.compile(test["source"], explain.TEST_FILE)
        except (SyntaxError, ValueError) as error:
            detail = f"the test does not compile: {getattr(error, 'msg', error)}"
            return {"verdict": "compile", "detail": detail, "broken_test": True}
        if test["same_process"]:
            return self._run_beside(test)
        if test["group"] in self._moved_groups:
            return {"verdict": "pass", "again": "move"}

        def set_up() -> None:
            self._scope.prepare(code, test)
            self._link.begin(test["seconds"], test["own_costs"])

        result = self._witness.run(code, test["source"], self._scope.module, set_up)
        if self._link.moved:
            self._moved_groups.add(test["group"])
            return {"verdict": "pass", "again": "move"}
        if result["verdict"] == "pass" and self._link.approximated:
            result["again"] = "confirm"
        return result

    def _run_beside(self, test: dict[str, Any]) -> Result:
        seal = os.urandom(8).hex()  # a reply that the answer wrote blindly lacks it
        try:
            echo, result = self._link.ask("test", seal, test)
            if type(echo) is str and echo == seal:
                return _claimed(result)
        except BaseException as error:
            return {"verdict": "crash", "detail": explain.describe_exception(error, "")}
        return {"verdict": "crash", "detail": "the process stopped before the test was over"}


def _claimed(result: Result, *also: str) -> Result:
    """Only as much of a result as may be taken from the answer's process."""
    texts = {name: result.get(name) for name in ("verdict", "detail", "got")}
    texts = {name: text for name, text in texts.items() if type(text) is str}
    return texts if texts.get("verdict") in (*_ANSWERS_MAY_CLAIM, *also) else {"verdict": "crash"}
