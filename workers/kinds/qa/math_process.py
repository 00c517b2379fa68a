"""A process that compares formulas with math-verify: `python math_process.py LIFELINE`.

Each line of stdin is `[gold, answer, seconds]`, and gets a line `true` or `false`. A comparison
that outruns its CPU time or its memory ends the process with SIGPROF. To start sooner, it imports
nothing of Mulligan's.
"""

import fcntl
import json
import logging
import os
import re
import resource
import signal
import sys
from typing import Any

_MEMORY = 1 << 30
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|-?\d+/\d+", re.ASCII)
_LIBRARIES = ("sympy", "mpmath", "latex2sympy2_extended", "math_verify")
_COMPILES_ITS_OWN = "sympy.polys.monomials"  # from nothing but a count of variables


def main() -> None:
    _end_with_the_worker(int(sys.argv[1]))
    logging.disable()
    forbid_evaluation()
    assert equal(r"\frac{1}{2}", "0.5"), "math-verify does not work"
    for limit, most in ((resource.RLIMIT_AS, _MEMORY), (resource.RLIMIT_CORE, 0)):
        allowed = resource.getrlimit(limit)[1]
        most = most if allowed == resource.RLIM_INFINITY else min(most, allowed)
        resource.setrlimit(limit, (most, most))
    print("ready", flush=True)
    for line in sys.stdin:
        gold, answer, seconds = json.loads(line)
        # The signal's default action also ends a long multiplication, which no handler could.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            verdict = equal(gold, answer)
        except MemoryError:
            signal.raise_signal(signal.SIGPROF)
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(verdict), flush=True)


def forbid_evaluation() -> None:
    """SymPy hands any text that it is given to `eval`. Here it may only read numbers from text."""
    import sympy.parsing.sympy_parser
    import sympy.physics.units  # `simplify` would load it later, and it reads its names from text

    def number(text: str, *_: object, **__: object) -> Any:
        if not _NUMBER.fullmatch(text := text.strip()):
            raise ValueError("only a number may be read from text")
        return sympy.Float(text) if re.search("[.eE]", text) else sympy.Rational(text)

    def refuse_to_compile(event: str, _: object) -> None:
        caller = sys._getframe(1).f_globals.get("__name__", "") if event == "compile" else ""
        if caller.startswith(_LIBRARIES) and caller != _COMPILES_ITS_OWN:
            raise ValueError("no text may be run as code")

    sympy.parsing.sympy_parser.parse_expr = number
    import math_verify  # noqa: F401

    sys.addaudithook(refuse_to_compile)  # for every other way to `eval` and `exec`


def equal(gold: str, answer: str) -> bool:
    import math_verify

    try:
        expected, got = _parsed(gold), _parsed(answer)
        return _of_one_size(expected, got) and math_verify.verify(
            expected, got, allow_set_relation_comp=True, timeout_seconds=None, raise_on_error=True
        )
    except MemoryError:
        raise
    except Exception:  # its parser raises nothing more exact
        return False


def _parsed(formula: str) -> Any:
    """All of it. math-verify's own `parse` would pick a part that it can read."""
    from latex2sympy2_extended import NormalizationConfig, latex2sympy
    from math_verify.grader import should_treat_as_complex

    # Its list of units has `t`, `c` and `ab`, and would make 4t equal 4.
    tidying = NormalizationConfig(units=False, malformed_operators=True, nits=True, boxed="none")
    is_real = not should_treat_as_complex(formula)
    return latex2sympy(formula, is_real=is_real, normalization_config=tidying)


def _of_one_size(expected: Any, got: Any) -> bool:
    """math-verify rounds to some decimal places, and so holds all tiny numbers equal."""
    import sympy

    for each in (expected, got):
        if not (isinstance(each, sympy.Expr) and each.is_number) or each.has(sympy.UnevaluatedExpr):
            return True
    ours, theirs = got.evalf(), expected.evalf()
    if not (ours.is_comparable and theirs.is_comparable and ours.is_finite and theirs.is_finite):
        return True
    return bool(abs(ours - theirs) <= abs(theirs) / 10**5)


def _end_with_the_worker(lifeline: int) -> None:
    """The kernel sends SIGIO when the pipe's other end closes, even in mid-comparison."""
    for each in (signal.SIGIO, signal.SIGPROF):
        signal.signal(each, signal.SIG_DFL)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


if __name__ == "__main__":
    main()
