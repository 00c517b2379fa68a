"""Python as a whole program. The tests of a function are run by guest/python_tests.py."""

from functools import lru_cache

from mulligan.sandbox.languages.base import Language, Order, Program
from mulligan.sandbox.languages.python_plan import plan
from mulligan.sandbox.types import Job, Verdict

_AS_MAIN = (
    "__import__('sys').setrecursionlimit(100_000); __file__ = 'main.py'; "
    "__import__('_thread').stack_size(32 << 20); "  # or each would take the main thread's size
    "exec(open('prelude.py', 'rb').read()); "
    "exec(compile(open(__file__, 'rb').read(), __file__, 'exec'))"
)
_SHORT_TESTS = 50_000
_remembered_plan = lru_cache(1024)(plan)  # a task's tests meet many answers


def _whole_program(job: Job) -> Program:
    return Program(
        run=["python3", "-s", "-B", "-X", "int_max_str_digits=0", "-c", _AS_MAIN],
        files={"main.py": job.code, "prelude.py": job.prelude},
    )


def _orders(job: Job, same_process: bool, seconds_for_copying: float) -> list[Order]:
    tests = tuple(map(str, job.tests))
    planner = _remembered_plan if sum(map(len, tests)) < _SHORT_TESTS else plan
    return [
        each | {"same_process": same_process or not each["plain"], "seconds": seconds_for_copying}
        for each in planner(tests, job.entry_point, job.prelude)
    ]


LANGUAGE = Language(
    name="python",
    title="Python",
    labels=("python", "py", "python3", "py3"),
    image="python:3.12-slim",
    tool="python3",
    locate=lambda: None,  # it is the supervisor's own interpreter
    definition=r"^(?:(?:async +)?def +NAME *[(\[]|class +NAME\b|NAME *=[^=])",
    assertion="assert CALL == VALUE",
    empty_function="def NAME(*args, **kwargs): pass",
    whole_program=_whole_program,
    orders=_orders,
    symptoms=((r"^(Syntax|Indentation|Tab)Error", Verdict.COMPILE),),
)
