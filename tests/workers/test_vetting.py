"""A task's test must fail a wrong answer and pass a right one, however it is laid out."""

import pytest

from mulligan.sandbox import Sandbox, SandboxOptions
from mulligan.workers.kinds.base import TaskError
from mulligan.workers.kinds.code.task import read

ANSWERS = {
    "python": "def f(x): return N",
    "javascript": 'import fs, { statSync as stat } from "fs";\nfunction f(x) { return N; }',
    "rust": "const fn own() -> i32 { N }\nfn f(x: i32) -> i32 { own() }",
}
CASE = "import unittest\nclass T(unittest.TestCase):\n "
LAYOUTS = [
    ("python", "def same(a, b): assert a == b\ndef check(candidate): same(candidate(1), 2)"),
    ("python", "def test_a(): assert f(1) == 2\ndef main(): test_a()"),
    ("python", "def test_a(n=1):\n assert f(n) == 2\n if n: test_a(0)\ndef g(): pass\ntest_a()"),
    ("python", "assert f\ndef same(a): assert a == 2\ndef test_a(): same(f(1))"),
    (
        "python",
        "class TestA:\n def test_a(self): assert f(1) == 2\n"
        "class TestB(TestA):\n def test_b(self): assert f",
    ),
    ("python", "def test_a(): assert f(1) == 2\ndef run(how): test_a()\ndef test_b(): assert f"),
    (
        "python",
        "import unittest\nclass Base(unittest.TestCase):\n def setUp(self): self.n = 2\n"
        "class TestF(Base):\n def test_a(self): self.assertEqual(f(1), self.n)",
    ),
    ("python", "assert f(0)\nf(1) == 2"),
    ("python", "assert f(0)\nf(1) == 2, 'why'"),
    ("python", "assert f(0)\nf(1) > 0 and f(1) == 2"),
    ("python", CASE + "def test_a(self):\n  if f(1) != 2: self.fail()"),
    ("javascript", "import assert from 'node:assert';\nassert.equal(f(1), 2);"),
    ("python", "def check(candidate):\n assert 'é'; 'é' * candidate(1) == 'éé'"),
    ("python", "assert f(1) == 2\ntry: f(1) < ''\nexcept TypeError: pass"),
    (
        "python",
        "import unittest\nclass T(unittest.IsolatedAsyncioTestCase):\n"
        " async def test_a(self): self.assertEqual(f(1), 2)",
    ),
    ("javascript", "function check(a, b) { assert.equal(a, b); } check(f(1), 2);"),
    ("javascript", "const near = (a, b) => Math.abs(a - b) < 1e-6; assert(near(f(1), 2));"),
    ("javascript", "const twice = (a) => Math.abs(2 * a)\nassert.equal(f(1), twice(1))"),
    ("javascript", "const { strictEqual } = require('node:assert');\nstrictEqual(f(1), 2);"),
    ("javascript", "const assert = require('assert'); assert.strictEqual(f(1), 2);"),
    ("javascript", "function fail() { throw 1 }\nfunction check(a, b) {}\nassert.equal(f(1), 2);"),
    ("rust", "fn check(a: i32, b: i32) { assert_eq!(a, b); } fn main() { check(f(1), 2); }"),
    ("rust", "fn one() -> i32 { 1 } fn test_a() { assert_eq!(f(one()), 2); }"),
    ("rust", "use std::collections::HashMap; assert_eq!(f(1), 2);"),
    ("javascript", "function run() {\n  assert.equal(f(1), 2);\n}"),
    ("javascript", "const same = (a) => assert.equal(a, 2);\nconst main = () => same(f(1));"),
    ("javascript", "const testCases = [[1, 2]];\nassert.equal(f(1), 2);"),
    ("javascript", "// check\nconst check = candidate => assert.equal(candidate(1), 2);"),
    ("rust", "fn adds_one() { assert_eq!(f(1), two()); }"),
]


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(SandboxOptions(backend="bubblewrap", reuse=100)) as opened:
        yield opened


def task(language, test):
    imports = "const fn two() -> i32 { 2 }" if language == "rust" else None
    row = {"prompt": "Write f.", "entry_point": "f", "imports": imports}
    return read(row | {"language": language, "tests": [test]})[0]


@pytest.mark.parametrize(("language", "test"), LAYOUTS)
def test_only_the_right_answer_passes(sandbox, language, test):
    vetted = task(language, test)
    answers = (ANSWERS[language].replace("N", each) for each in ("2", "99"))

    reports = [sandbox.evaluate(vetted.job(each, vetted.tests, explain=True)) for each in answers]

    assert [each.verdict for each in reports] == ["pass", "wrong"]


@pytest.mark.parametrize(
    ("language", "test", "cause"),
    [
        ("rust", "fn same(a: i32) {\n assert_eq!(a, 2);\n}\nf(1);", "defines `same` and never"),
        ("rust", "fn one() { assert_eq!(f(1), 2); }\nfn main() {}", "never runs `one"),
        ("python", CASE + "async def test_a(self): assert f(1)", "IsolatedAsyncioTestCase"),
        ("python", CASE + "def check_a(self): assert f(1)", "`check_a`, which unittest never"),
        pytest.param("python", f"assert f([{'1, ' * 2_000_000}])", "1,048,576 char", id="long"),
        ("rust", "// assert_eq!(f(1), 2);", "checks nothing"),
        ("javascript", "const assert = require('assert');\nf(1);", "checks nothing"),
    ],
)
def test_one_that_could_not_fail_is_refused(language, test, cause):
    with pytest.raises(TaskError, match=cause):
        task(language, test)


def test_a_long_string_of_data_is_no_burden():
    assert task("python", f"assert f('{'[1], ' * 1_000_000}')").tests


@pytest.mark.parametrize("call", ["", "check(check)", "def test_it(): check(check)"])
def test_the_answer_may_have_the_name_of_the_checking_function(sandbox, call):
    test = f"def check(candidate):\n assert candidate(2) == check(0) == 0\n{call}"
    vetted = read({"prompt": "Write check.", "entry_point": "check", "tests": [test]})[0]
    answers = ("def check(n): return n and check(n - 1)", "def check(n): return n")

    reports = [sandbox.evaluate(vetted.job(each, vetted.tests, explain=True)) for each in answers]

    assert [each.verdict for each in reports] == ["pass", "wrong"]
