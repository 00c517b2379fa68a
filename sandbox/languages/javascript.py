"""JavaScript on Node. javascript.js runs each test, apart from the answer where it can."""

import json
import re
from functools import partial
from importlib.resources import files

from mulligan.sandbox.languages.base import Language, Order, Program, executable, sealed
from mulligan.sandbox.languages.javascript_plan import is_plain, sets_its_own_costs
from mulligan.sandbox.types import Job, Verdict

_NODE = ["node", "--stack-size=60000"]  # KiB; the process's own stack is twice that
_BRIDGE = [*_NODE, "-e", (files(__package__) / "javascript.js").read_text()]
_IMPORT = re.compile(r"^import\s+(?:\*\s+as\s+)?([\w{][^;]*?)\s+from\s+(['\"][^'\"]+['\"])", re.M)
_EXPORT = re.compile(r"^export\s+(?:default\s+)?(?=(?:async|function|class|const|let|var)\b)", re.M)
_EXPORT_OF_NAMES = re.compile(r"^export\s+(?:default\s+\w+|\{[^}\n]*\});?", re.M)


def _as_script(code: str) -> str:
    """Models write ES modules as readily as scripts."""
    code = _IMPORT.sub(_as_requires, code)
    return _EXPORT_OF_NAMES.sub("", _EXPORT.sub("", code))


def _as_requires(statement: re.Match[str]) -> str:
    """`import fs, { a as b } from "fs"` declares twice."""
    targets = re.findall(r"\{[^}]*\}|[\w$]+", re.sub(r"\*\s+as\s", "", statement[1]))
    declared = (f"{each.replace(' as ', ': ')} = require({statement[2]})" for each in targets)
    return f"const {', '.join(declared)}"


def _whole_program(job: Job) -> Program:
    if re.search(r"^import\s|^[^\s/].*\bawait\s", job.code, re.M) and "require(" not in job.code:
        return Program(run=[*_NODE, "main.mjs"], files={"main.mjs": job.code})
    return Program(run=[*_NODE, "main.js"], files={"main.js": _as_script(job.code)})


def _test_program(job: Job, test: str, beside: bool, seconds: float, seal: str) -> Program:
    order = {"test": test, "seal": seal, "entry": job.entry_point, "prelude": job.prelude}
    return Program(
        run=[*_BRIDGE, "beside" if beside else "tests"],
        input=json.dumps(order | {"secondsForCopying": seconds}),
        partner=None if beside else [*_BRIDGE, "answer"],
        files={"solution.js": _as_script(job.code), "prelude.js": job.prelude},
    )


def _orders(job: Job, same_process: bool, seconds_for_copying: float) -> list[Order]:
    orders = []
    for test in (_as_script(str(each)) for each in job.tests):
        beside = same_process or not is_plain(test, job.prelude)
        seconds = seconds_for_copying * sets_its_own_costs(test, job.entry_point)
        orders.append(sealed(partial(_test_program, job, test, beside, seconds), beside))
    return orders


LANGUAGE = Language(
    name="javascript",
    title="JavaScript",
    labels=("javascript", "js", "node"),
    image="node:22-bookworm",
    tool="node",
    locate=executable("node"),
    definition=(
        r"^(?:export +(?:default +)?)?"
        r"(?:(?:async +)?function[ *]+NAME *\(|class +NAME\b|(?:const|let|var) +NAME *=)"
    ),
    assertion="assert.deepStrictEqual(CALL, VALUE);",
    empty_function="function NAME() {}",
    whole_program=_whole_program,
    orders=_orders,
    symptoms=(
        (
            r"^the test does not compile|^it does not"
            r"|^(file://)?main\.m?js:\d+\n(?s:.*)^SyntaxError",
            Verdict.COMPILE,
        ),
        (
            r"^(at `.*`: )?(expected|the assertion|the code (does not define|replaced))",
            Verdict.WRONG,
        ),
        (r"^the answer's process", Verdict.CRASH),
    ),
)
