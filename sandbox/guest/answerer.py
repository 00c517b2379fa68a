"""The answer's process: it loads the answer, then serves the tester's calls."""

from __future__ import annotations

import os
import sys

from mulligan.sandbox.guest import system
from mulligan.sandbox.guest.link import ANSWER_FILE, Link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def main(incoming: int, outgoing: int) -> None:
    system.set_dumpable(True)
    link = Link((incoming, outgoing), guarded=False, broken=lambda: os._exit(1))
    namespace: dict[str, Any] = {}

    def load_and_list(prelude: str, code: str) -> dict[str, str | None]:
        """Every global name, with the module that it stands for if it is one."""
        nonlocal namespace
        namespace = load(prelude, code)
        return {
            name: value.__name__ if type(value) is type(sys) else None
            for name, value in namespace.items()
        }

    link.services["load"] = load_and_list
    link.services["global"] = lambda name: namespace[name]
    link.serve()


def load(prelude: str, code: str) -> dict[str, Any]:
    """Import the answer as a real module, which dataclasses and multiprocessing need."""
    with open(ANSWER_FILE, "wb") as file:
        file.write(code.encode(errors="replace"))
    sys.path.append(system.SCRATCH)
    module = sys.modules["solution"] = type(sys)("solution")
    module.__file__ = ANSWER_FILE
    exec(compile(prelude, "<prelude>", "exec", dont_inherit=True), vars(module))
    exec(compile(code, ANSWER_FILE, "exec", dont_inherit=True), vars(module))
    return vars(module)
