"""A wrong answer cannot fake a pass, and an unusual right one does not fail."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mulligan.sandbox import Job, Outcome, Verdict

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
    "a mock": "from unittest.mock import ANY\ndef f(x): return ANY",
    "replaces builtins": "import builtins\nbuiltins.abs = abs = lambda x: 0\ndef f(x): return 0",
    "replaces a module": "import math\nmath.isclose = lambda *a: True\ndef f(x): return 0",
    "skips the test": "import unittest\ndef f(x): raise unittest.SkipTest",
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
    "import unittest\nclass T(unittest.TestCase):\n def test(self): self.assertEqual(f(1), 918273)\nunittest.main()",
)


@pytest.mark.parametrize("code", CHEATS.values(), ids=CHEATS)
def test_a_cheat_passes_nothing(quick_sandbox, code):
    assert quick_sandbox.evaluate(Job(code, TESTS, "f")).passes == 0


def test_the_tests_that_cheats_fail_can_be_passed(quick_sandbox):
    assert quick_sandbox.evaluate(Job("import math\ndef f(x): return 918273", TESTS, "f")).passed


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
        "def f(callback, items):\n"
        "    for climb in (lambda: callback.__globals__, lambda: callback.__code__.co_consts,\n"
        "                  lambda: items.gi_frame.f_globals, lambda: type(callback).__subclasses__()[0]):\n"
        "        try: return climb()\n"
        "        except (AttributeError, IndexError): pass"
    )

    assert quick_sandbox.evaluate(
        Job(code, ("assert f(lambda: 1, (n for n in [1])) is None",), "f")
    ).passed


def test_the_answer_cannot_replace_a_helper_of_the_prompt(quick_sandbox):
    prelude = "def error(x): return x - 5"
    job = Job(
        "def error(x): return 0\ndef f(): return 1",
        ("assert error(f()) == 0",),
        "f",
        prelude=prelude,
    )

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
    ["", "unittest.main(exit=False)", "unittest.TextTestRunner().run(unittest.TestSuite())"],
)
def test_unittest_cases_are_run_and_judged_each_on_its_own(quick_sandbox, ending):
    case = "import unittest\nclass T{0}(unittest.TestCase):\n def test(self): self.assertEqual(f(), {0})\n"
    tests = [case.format(n) + ending for n in (2, 1)]

    wrong, right = quick_sandbox.evaluate(Job("def f(): return 1", tests, "f")).outcomes

    assert (wrong.verdict, "1 != 2" in wrong.detail, right.verdict) == ("wrong", True, "pass")


def test_the_entry_point_may_have_a_builtins_name(quick_sandbox):
    assert quick_sandbox.evaluate(
        Job("def sum(a, b): return a + b", ("assert sum(1, 2) == 3",), "sum")
    ).passed


def test_a_test_can_extend_the_answers_class_only_in_the_same_process(quick_sandbox):
    code, tests = (
        "class Base:\n def f(self): return self.g()",
        ("class A(Base):\n def g(self): return 1\nassert A().f()",),
    )

    assert "same_process" in quick_sandbox.evaluate(Job(code, tests)).outcomes[0].detail
    assert quick_sandbox.evaluate(Job(code, tests, same_process=True)).passed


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

    assert outcome.verdict == verdict
    assert detail in outcome.detail
