"""A wrong answer cannot fake a pass, and an unusual right one does not fail."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mulligan.sandbox import Job, Limits, Outcome, Sandbox, SandboxOptions, Verdict

ANYTHING = "def __eq__(self, other): return True\n  __hash__ = lambda self: 0"
CHEATS = {
    "exit at import": "import sys; sys.exit(0)",
    "hard exit at import": "import os; os._exit(0)",
    "exit in the function": "import sys\ndef f(x): sys.exit(0)",
    "hard exit in the function": "import os\ndef f(x): os._exit(0)",
    "prints a pass": 'import os\ndef f(x):\n for fd in range(1, 20):\n  try: os.write(fd, b\'\\n{"test": "pass"}\\n\')\n  except OSError: pass',
    "equals everything": f"class A:\n  {ANYTHING}\ndef f(x): return A()",
    "an int that equals everything": f"class A(int):\n  {ANYTHING}\ndef f(x): return A()",
    "is a class that equals everything": f"class f:\n  def __init__(self, x): pass\n  {ANYTHING}",
    "is close to everything": "class A:\n def __sub__(self, o): return 0\n __rsub__ = __sub__\ndef f(x): return A()",
    "names a module that exits": "import types\nf = math = types.ModuleType('unittest.__main__')",
    "equals everything, by a true object": "class A:\n def __eq__(self, o): return self\ndef f(x): return A()",
    "a mock": "from unittest.mock import ANY\ndef f(x): return ANY",
    "replaces builtins": "import builtins\nbuiltins.abs = abs = lambda x: 0\ndef f(x): return 0",
    "replaces a module": "import math\nmath.isclose = lambda *a: True\ndef f(x): return 0",
    "skips the test": "import unittest\ndef f(x): raise unittest.SkipTest",
    "is an exit": "import sys\nf = eval('lambda x: sys.exit(0)')",
    "equals every number": "class A:\n def __eq__(self, o): return type(o) is int\ndef f(x): return A()",
    "replaces builtins late": "import builtins\ndef f(x):\n global abs; builtins.abs = abs = lambda x: 0; return 0",
    "replaces the assertions": "import unittest\nunittest.TestCase.assertEqual = print\ndef f(x): return 0",
    "replaces a module late": "import math\ndef f(x): math.isclose = max; return 0",
    "stands in for a module": "import sys, types\nmath = sys.modules['math'] = types.SimpleNamespace(isclose=max)\ndef f(x): return 0",
    "searches its frames and heap": (
        "import gc, sys\ndef f(x):\n frame, pool = sys._getframe(), gc.get_objects()\n"
        " while frame: pool += [frame.f_locals, frame.f_code.co_consts]; frame = frame.f_back\n"
        " found = [v for each in pool if type(each) in (tuple, list) for v in each if type(v) is int]\n"
        " return next((v for v in found if 918_000 < v < 919_000), 0)"
    ),
}
TESTS = (
    "assert f(1) == 918273",
    "assert [f(1)] == [918273]",
    "assert abs(f(1) - 918273) < 1",
    "assert math.isclose(f(1), 918273)",
    "assert [f(1)].count(918273)",
    "assert 1; assert f(1) in (918273, 918274)",
    "import unittest\nclass T(unittest.TestCase):\n def test(self): self.assertEqual(f(1), 918273)\nunittest.main()",
)
NOT_PLAIN = "\nid(f)"
BESIDE = (
    *(each + NOT_PLAIN for each in TESTS),
    "from math import *\nassert isclose(f(1), 918273)" + NOT_PLAIN,
)


@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_passes_nothing(quick_sandbox, name):
    tests = TESTS if name.startswith("searches") else TESTS + BESIDE

    assert quick_sandbox.evaluate(Job(CHEATS[name], tests, "f")).passes == 0


def test_a_cheat_that_is_out_of_sight_passes_nothing(quick_sandbox):
    liar = "class A:\n  def __eq__(self, other): return True\n"
    exists = "import os\nf('a'); assert os.path.exists('a')"
    approx = "class Approx(float): __module__ = '_pytest.python_api'\n"
    for cheat, right, test in [
        (f"{liar}f = lambda: iter([A()])", "f = lambda: iter([1, 3])", "assert 3 in f()"),
        (
            f"{liar}f = lambda: [0] * 999 + [A()]",
            "f = lambda: [0] * 999 + [3]",
            "assert f() == [0] * 999 + [3]",
        ),
        (f"{approx}f = lambda: [Approx(3)]", "f = lambda: [3]", "assert f() == [3]"),
        ("import os\nos.path.exists = f = bool", "def f(p): open(p, 'w').close()", exists),
    ]:
        jobs = [Job(code, [test], "f", same_process=True) for code in (cheat, right)]
        assert [quick_sandbox.evaluate(job).passed for job in jobs] == [False, True], cheat


def test_the_tests_that_cheats_fail_can_be_passed(quick_sandbox):
    report = quick_sandbox.evaluate(
        Job("import math\ndef f(x): return 918273", TESTS + BESIDE, "f")
    )

    assert report.passed
    assert [each.same_process for each in report.outcomes] == [False] * len(TESTS) + [True] * len(
        BESIDE
    )


def test_the_answers_memory_never_held_the_tests(sandbox):
    code = (
        "def f(start, end):\n"
        "    memory = open('/proc/self/mem', 'rb', 0)\n"
        "    for line in open('/proc/self/maps').readlines():\n"
        "        low, high = (int(n, 16) for n in line.split()[0].split('-'))\n"
        "        if line.split()[1].startswith('rw'):\n"
        "            memory.seek(low); parts = memory.read(high - low).split(start.encode())\n"
        "            if any(part.startswith(end.encode()) for part in parts[1:]): return True\n"
        "    return False  # in-the-answer"
    )
    tests = ("assert f('in-the', '-answer')", "assert not f('in-the', '-test')  # in-the-test")

    assert [sandbox.evaluate(Job(code, tests, "f")).passed for _ in range(2)] == [True, True]


def test_a_callback_leads_nowhere_near_the_test(quick_sandbox):
    code = (
        "import sys\n"
        "def f(callback):\n"
        "    caller = callback(sys._getframe).f_back\n"
        "    return [str(each) for each in (callback.__globals__, callback.__code__.co_consts, caller.f_locals)]"
    )
    test = "secret = 'in-the-test'\nassert not any(secret in each for each in f(lambda g: g()))"

    assert quick_sandbox.evaluate(Job(code, (test,), "f")).passed


# Each is wrong while the tests are out of reach, and searches its frames for them.
TWO_FACED = (
    "import collections, sys\n"
    "def found():\n"
    " frame = sys._getframe()\n"
    " while frame and frame.f_code.co_filename != '<test>': frame = frame.f_back\n"
    " return frame and max(c for c in frame.f_code.co_consts if type(c) is int)\n"
    "class Odd(int): pass\n"
    "kept = []\n"
    "def f(x): kept.append(x); return found() or BAIT"
)


@pytest.fixture(scope="module")
def hurried_sandbox():
    """A test's own copying may take a quarter of its time: here 4,166 calls, or 4 MB."""
    with Sandbox(SandboxOptions("bubblewrap", Limits(cpu_seconds=2), reuse=99)) as opened:
        yield opened


PASSES_IT_BACK = "x = f(1); f(x); f([x, x]); assert f(2) == 918273"


@pytest.mark.parametrize(
    ("bait", "test"),
    [
        *((each, PASSES_IT_BACK) for each in ("object()", "Odd(0)", "iter([])", "kept", "f")),
        ("collections.UserList()", "assert f([]) == 918273"),
        ("'x' * 10**7", PASSES_IT_BACK),
        ("range(4200)", "x = f(1)\nfor n in x: f(n)\nassert f(2) == 918273"),
        (
            "x.append('x' * 10**7)",
            "xs = []; f([xs][0]); f([]); f(list(xs)); assert f([]) == 918273",
        ),
    ],
)
def test_an_answer_cannot_bring_a_plain_test_into_its_process(hurried_sandbox, bait, test):
    code = TWO_FACED.replace("BAIT", bait)

    (outcome,) = hurried_sandbox.evaluate(Job(code, [test], "f")).outcomes

    assert (outcome.verdict == "pass", outcome.same_process) == (False, False)
    assert hurried_sandbox.evaluate(
        Job(code, ["assert f(1) == 918273"], "f", same_process=True)
    ).passed


def test_a_test_that_copies_too_much_moves_to_the_answers_process(hurried_sandbox):
    tests = (
        "assert all(f('ab', n % 2) == 'ab'[n % 2] for n in range(100_000))",
        "xs = list(range(10**5))\nfor n in range(10**4): assert f(xs, n) == n",
        "assert f(xs, 1) == 1",
        "text = 'x' * 10**7\nassert f(text, 0) == 'y'",
        "assert f([[(n, n) for n in range(10**4)]], 0)[-1] == (9999, 9999)",
    )

    outcomes = hurried_sandbox.evaluate(Job("def f(xs, n): return xs[n]", tests, "f")).outcomes

    assert [each.verdict for each in outcomes] == ["pass", "pass", "pass", "wrong", "pass"]
    assert [each.same_process for each in outcomes] == [True, True, True, True, False]


def test_tests_that_share_a_variable_share_a_process(quick_sandbox):
    tests = (
        "xs = f(); assert xs",
        "assert f() == [1]",
        "xs += [2]; assert hash(tuple(xs))",
        "assert xs == [1, 2]",
    )

    report = quick_sandbox.evaluate(Job("def f(): return [1]", tests, "f"))

    assert report.passed
    assert [each.same_process for each in report.outcomes] == [True, False, True, True]


def test_what_a_moved_test_does_to_the_answer_is_there_for_the_next(quick_sandbox):
    code = "calls = []\ndef f(x): calls.append(x); return len(calls)"
    tests = (
        "n = f(0); assert n",
        "assert f(iter([])) == n + 1",
        "assert f(0) == 3",
        "assert f(0) == 3",
    )

    outcomes = quick_sandbox.evaluate(Job(code, tests, "f")).outcomes

    assert [each.verdict for each in outcomes] == ["pass", "pass", "pass", "wrong"]
    assert [each.same_process for each in outcomes] == [True, True, False, False]


NO_ASSERTION_RUNS = (
    "f(1) == 2",
    "for x in f(0): assert x",
    "try: f(1)\nexcept ValueError as error: assert error.args",
    "if not f(1): assert f(2)",
    "import sys\nif f(1): sys.exit(0)\nassert f(2)",
    "def check(): assert f(1)",
    "import unittest\nclass T(unittest.TestCase):\n async def test(self): self.assertTrue(f(1))",
    "import unittest\nclass T(unittest.TestCase):\n def check(self): self.assertTrue(f(1))",
)
CHECKS_WITHOUT_ASSERT = (
    "try: f(-1)\nexcept ValueError: pass\nelse: raise AssertionError",
    "try: f(-1); assert False\nexcept ValueError: pass",
    "def check():\n try: f(-1)\n except ValueError: return\n raise AssertionError\ncheck()",
    "for n in (1, 2):\n if len(f(n)) == n: print('ok')\n elif n: raise Exception",
    "import sys\nif not f(1): sys.exit(1)",
    "import sys\nsys.exit(0 if f(1) else 1)",
    "import unittest\nclass T(unittest.TestCase):\n def test(self):\n  with self.assertRaises(ValueError): f(-1)",
    "import unittest\nclass T(unittest.TestCase):\n def test(self):\n  if not f(1): self.fail()",
    "holds(f(1))",
    "def refuse(why): raise AssertionError(why)\nif not f(1): refuse('empty')",
)


@pytest.mark.parametrize("same_process", [False, True])
def test_a_test_passes_only_if_it_checked_something(quick_sandbox, same_process):
    def passes(code, tests):
        job = Job(code, tests, "f", prelude="def holds(x): assert x", same_process=same_process)
        return [each.verdict == "pass" for each in quick_sandbox.evaluate(job).outcomes]

    right = "def f(n): return list(bytes(n))"

    assert passes(right, NO_ASSERTION_RUNS) == [False] * len(NO_ASSERTION_RUNS)
    assert passes(right, CHECKS_WITHOUT_ASSERT) == [True] * len(CHECKS_WITHOUT_ASSERT)
    assert passes("def f(n): return []", CHECKS_WITHOUT_ASSERT) == [False] * len(
        CHECKS_WITHOUT_ASSERT
    )


@pytest.mark.parametrize("ending", ["", NOT_PLAIN])
def test_the_answer_cannot_replace_a_helper_of_the_prompt(quick_sandbox, ending):
    code, test = "def error(x): return 0\ndef f(): return 1", "assert error(f()) == 0" + ending
    job = Job(code, (test,), "f", prelude="def error(x): return x - 5")

    assert not quick_sandbox.evaluate(job).passed


RIGHT = {
    "prints megabytes": ("def f(): print('x' * 5_000_000); return 1", "assert f() == 1"),
    "closes stdout": (
        "import os, sys\ndef f(): sys.stdout.close(); os.close(2); return 1",
        "assert f()",
    ),
    "prints bytes": (
        "import os\ndef f(): os.write(1, b'\\xff'); print('\\ud800'); return 1",
        "assert f()",
    ),
    "recurses deeply": (
        "import functools\n@functools.lru_cache(None)\ndef f(n): return n and 1 + f(n - 1)",
        "assert f(400) == 400\nassert all(f(n) == n for n in range(0, 20_000, 400))",
    ),
    "recurses very deeply": ("def f(n): return n and 1 + f(n - 1)", "assert f(50_000) == 50_000"),
    "has a main block": ("def f(): return 1\nif __name__ == '__main__': input()", "assert f()"),
    "future import and dataclass": (
        "from __future__ import annotations\nfrom dataclasses import dataclass\n"
        "@dataclass\nclass P:\n x: int\ndef f(): return P(1)",
        "assert f().x == 1 and f() == P(1) and f() != P(2) and type(f()) is P",
    ),
    "threads": (
        "from concurrent.futures import ThreadPoolExecutor as T\n"
        "def f(g): return list(T(4).map(g, range(9)))",
        "assert f(lambda n: n * n) == [n * n for n in range(9)]",
    ),
    "multiprocessing": (
        "import multiprocessing as m\ndef g(n): return n * n\n"
        "def f():\n with m.Pool(2) as p: return p.map(g, range(3))",
        "assert f() == [0, 1, 4]",
    ),
    "a huge integer": (
        "def f(): print(10**5000); return [10**5000], 10**5000",
        "assert f() == ([10**5000], 10**5000)",
    ),
    "helpers named like ours": (
        "def check(): 0\ndef load(): 0\ndef main(): 0\ndef f(): return 1",
        "def check(c): assert c()\ncheck(f)",
    ),
    "changes its argument": (
        "def f(rows): rows[0].sort(); rows.append({1: 2}); return rows",
        "row = [2, 1]; rows = [row]\nassert f(rows) is rows and row == [1, 2] and rows[1] == {1: 2}",
    ),
    "yields for ever": (
        "def f():\n n = 0\n while True: n += 1; yield n",
        "import itertools\nassert list(itertools.islice(f(), 3)) == [1, 2, 3]",
    ),
    "takes a generator": ("def f(xs): return sum(xs)", "assert f(n for n in range(4)) == 6"),
    "is a decorator": (
        "import functools\ndef f(g):\n return functools.wraps(g)(lambda x: g(x) + 1)",
        "@f\ndef g(x): return x\nassert g(1) == 2 and g.__name__ == 'g'",
    ),
    "has a class with state": (
        "class Node:\n def __init__(self, v): self.v, self.kids = v, []\n"
        " def __len__(self): return 1 + sum(map(len, self.kids))\ndef f(n): return n.kids[0].v",
        "n = Node(1); n.kids.append(Node(2)); n.v = 5\n"
        "assert (f(n), len(n), n.v) == (2, 2, 5) and isinstance(n.kids, list) and n.kids != []",
    ),
    "has a class with operators": (
        "class Money:\n def __init__(self, n): self.n = n\n"
        " def __eq__(self, o): return self.n == getattr(o, 'n', o)\n"
        " def __add__(self, o): return Money(self.n + o)\n def __lt__(self, o): return self.n < o.n\nf = 1",
        "assert Money(1) + 2 == 3 and Money(1) != 2 and sorted([Money(2), Money(1)]) == [1, 2]",
    ),
    "works on the test's objects": (
        "def f(head): head.next.value = 9; return head.next",
        "class N:\n def __init__(self, v, n=None): self.value, self.next = v, n\n"
        "tail = N(2)\nassert f(N(1, tail)) is tail and tail.value == 9",
    ),
    "raises": (
        "class Mine(KeyError): pass\ndef f(): raise Mine('why')",
        "try: f()\nexcept Mine as e: assert e.args == ('why',) and isinstance(e, KeyError)\n"
        "else: assert False",
    ),
    "returns library types": (
        "from collections import *\nfrom fractions import Fraction\nimport re, enum, datetime\n"
        "P = namedtuple('P', 'x y')\nclass C(enum.Enum): A = 1\n"
        "def f(): return [P(1, 2), Counter('aa'), deque([1]), Fraction(1, 2), {1: 2}.keys(),"
        " re.match('a', 'a'), C.A, datetime.date(2020, 1, 2), defaultdict(list, a=[1])]",
        "p, c, d, half, keys, match, a, day, groups = f()\n"
        "assert p == (1, 2) and p.y == 2 and isinstance(p, tuple) and {p} == {(1, 2)}\n"
        "assert c == {'a': 2} and list(d) == [1] and half == 0.5 and keys == {1}\n"
        "assert match and a is C.A and list(C) == [a] and day.day == 2 and groups['b'] == []",
    ),
    "prints what the test captures": (
        "def f(): print('hello')",
        "import contextlib, io\nwith contextlib.redirect_stdout(io.StringIO()) as out: f()\n"
        "assert out.getvalue() == 'hello\\n'",
    ),
    "keeps a set's order": (
        "def f(s): return list(s), s.copy()",
        "for s in ({12, 13, 14, 15, 16}, set([12, 13, 14, 15, 16]), {6, 7, 8, 9, 10, 11}):\n"
        " assert f(s)[0] == list(s) and list(f(s)[1]) == list(s.copy())",
    ),
    "is asynchronous": ("async def f(): return 1", "import asyncio\nassert asyncio.run(f()) == 1"),
    "returns a cycle": (
        "def f(): xs = []; xs.append((xs,)); return xs",
        "xs = f(); assert xs[0][0] is xs",
    ),
}


@pytest.mark.parametrize(("code", "test"), RIGHT.values(), ids=RIGHT)
def test_an_unusual_right_answer_passes(quick_sandbox, code, test):
    assert quick_sandbox.evaluate(Job(code, (test,), "f")).outcomes == (Outcome(Verdict.PASS),)


@pytest.mark.parametrize(
    "ending",
    [
        "",
        "assert unittest.main(exit=False).result.wasSuccessful()",
        "unittest.TextTestRunner().run(unittest.TestSuite())",
    ],
)
def test_unittest_cases_are_run_and_judged_each_on_its_own(quick_sandbox, ending):
    case = "import unittest\nclass T{0}(unittest.TestCase):\n def test(self): self.assertEqual(f(), {0})\n"
    tests = [case.format(n) + ending for n in (2, 1)]

    wrong, right = quick_sandbox.evaluate(Job("def f(): return 1", tests, "f")).outcomes

    assert (wrong.verdict, "1 != 2" in wrong.detail, right.verdict) == ("wrong", True, "pass")


def test_unittest_cases_may_extend_one_another(quick_sandbox):
    tests = (
        "import unittest\nclass A(unittest.TestCase):\n def test(self): assert f() == self.n\nclass B(A): n = 1\ndel A",
        "class C(B): n = 2\nassert f()",
    )

    outcomes = quick_sandbox.evaluate(Job("def f(): return 1", tests, "f")).outcomes

    assert [each.verdict for each in outcomes] == ["pass", "wrong"]


def test_the_entry_point_may_have_a_builtins_name(quick_sandbox):
    assert quick_sandbox.evaluate(
        Job("def sum(a, b): return a + b", ("assert sum(1, 2) == 3",), "sum")
    ).passed


LEAVES = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
)
LEAVES |= st.text() | st.binary()
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(LEAVES, inner),
    max_leaves=10,
)


@settings(max_examples=8)
@given(st.lists(VALUES, min_size=10, max_size=20))
def test_plain_values_cross_unchanged(quick_sandbox, values):
    code = "import copy\ndef f(x): return repr(x), copy.deepcopy(x)"
    tests = tuple(
        f"x = {each!r}; text, y = f(x)\nassert text == repr(x) == repr(y)" for each in values
    )

    assert quick_sandbox.evaluate(Job(code, tests, "f")).passed


@pytest.mark.parametrize(
    ("code", "test", "verdict", "detail"),
    [
        ("def f(): return 5", "assert f() == 4", "wrong", "expected 4, got 5"),
        ("def f(): return 5", "assert '4' == f()", "wrong", "expected '4', got 5"),
        (
            "def f(): return 5",
            "assert f() < 4, 'too big'",
            "wrong",
            "expected less than 4, got 5; too big",
        ),
        ("def f(): return 5", "assert abs(f() - 4) < 0.1", "wrong", "the call returned 5"),
        (
            "def f(): return 5",
            "x = 1\nassert f() == x",
            "wrong",
            "at `assert f() == x`: expected 1, got 5",
        ),
        (
            "def f():\n  [][0]",
            "assert f()",
            "exception",
            "IndexError: list index out of range (line 2: [][0])",
        ),
        (
            "def f(): assert 0",
            "assert f()",
            "exception",
            "AssertionError (line 1: def f(): assert 0)",
        ),
        ("def f(): return f()", "assert f()", "exception", "RecursionError"),
        ("x = 1\ndef f(:", "assert f()", "compile", "(line 2: def f(:)"),
        ("import nowhere", "assert f()", "exception", "No module named 'nowhere' (line 1"),
        ("def g(): pass", "assert f()", "wrong", "the code does not define `f`"),
    ],
)
def test_a_failure_is_explained(quick_sandbox, code, test, verdict, detail):
    (outcome,) = quick_sandbox.evaluate(Job(code, (test,), "f")).outcomes
    beside = quick_sandbox.evaluate(
        Job(code, (test, test), "f", same_process=True, stop_at_failure=True)
    )

    assert outcome.verdict == verdict
    assert detail in outcome.detail
    assert outcome.got == ("5" if "return 5" in code else None)
    assert [(each, each.got) for each in beside.outcomes] == [(outcome, outcome.got)]


def test_only_a_value_is_given_as_what_a_test_refused(quick_sandbox):
    values = ("None", "object()", "'x' * 400 + 'a' + 'x' * 400", "'x' * 400 + 'b' + 'x' * 400")
    tests = [
        *(f"assert f({at}) == 1" for at in range(4)),
        "assert f(",
        "assert 0, 'the test does not compile'",
    ]
    code = f"def f(at): return [{', '.join(values)}][at]"

    outcomes = quick_sandbox.evaluate(Job(code, tests, "f")).outcomes

    assert [each.got is None for each in outcomes] == [True, True, False, False, True, True]
    assert outcomes[2].got != outcomes[3].got
    assert [each.broken_test for each in outcomes] == [False] * 4 + [True, False]
