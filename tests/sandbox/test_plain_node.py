"""A test gets the verdict that plain Node gives it, wherever it runs."""

import json
import random

from mulligan.sandbox import IOTest, Job, Limits, Sandbox, SandboxOptions

VALUES = [
    *("null", "2", "-0", "2n", "'12'", "[1, 2]", "[, 2]", "({ 0: 1, 1: 2 })", "new Set([1, 2])"),
    *("new Map([[1, 2]])", "Object.freeze([1, 2])", "Object.assign([1, 2], { extra: 1 })"),
    *("Object.assign(Object.create(null), [1, 2])", "new (class extends Array {})(1, 2)"),
    *("new (class { 0 = 1; 1 = 2 })()", "[1, 2].values()", "Uint8Array.of(1, 2)", "new Date(2)"),
    *("'12'.match(/./)", "({ valueOf: () => 2 })", "() => 2", "null.x", "Promise.resolve(2)", "kept"),
]  # fmt: skip
USES = [
    *("assert.equal(f(), 2)", "assert.strictEqual(f(), f())", "assert.notStrictEqual(f(), f())"),
    *("assert.deepEqual(f(), [1, 2])", "assert.deepStrictEqual(f(), [1, 2])", "assert(f())"),
    *("assert.deepEqual(f(), { 0: 1, 1: 2 })", "assert.deepStrictEqual(f(), { 0: 1, 1: 2 })"),
    *("assert.deepEqual([...f()], [1, 2])", "assert.equal(f()[1], 2)", "assert(Array.isArray(f()))"),
    *("assert.equal(JSON.stringify(f()), '[1,2]')", "assert.equal(typeof f(), 'object')"),
    *("assert.throws(() => f().length, TypeError)", "assert(Object.isFrozen(f()))"),
    *("f().push(3); assert.equal(f().length, 2)", "assert(f().map((n) => n).length)"),
    *("assert.deepEqual(f(), f())", "if (!(f() < 3)) throw new Error()", "assert.equal(`${f()}`, '1,2')"),
]  # fmt: skip
KEEPER = "const kept = [1, 2];\n"

# An answer, a test, whether plain Node passes it, and whether it keeps the two apart.
AWKWARD = [
    ("let held; const f = (xs) => (held ??= xs).length", "const xs = []; f(xs); xs.push(1); assert.equal(f([]), 1)", True, True),
    ("const all = []; const f = (n) => (all.push(n), all)", "const a = f(1); f(2); assert.deepEqual(a, [1])", False, True),
    ("const f = (n) => n + 1", "for (let n = 0; n < 1e5; n++) {\n const got = f(n);\n assert.equal(got, n + 1);\n}", True, False),
    ("const f = () => Math.random()", "Math.random = () => 2; assert.equal(f(), 2)", True, False),
    ("const f = () => console.log(1)", "let n; console.log = (x) => (n = x); f(); assert.equal(n, 1)", True, False),
    ("let limit = 1; const f = () => limit", "void this; limit = 2; assert.equal(f(), 2)", True, False),
    ("class f { g() { return this.h(); } }", "class A extends f { h() { return 1; } }\nassert(new A().g())", True, False),
    ("function f() { throw new Error('', { cause: 1 }); }", "try { f(); } catch (error) { assert(error.cause); }", True, False),
    ("async function* f() { yield 1; }", "(async () => { for await (const n of f()) assert.equal(n, 1); })()", True, False),
    ("const f = (xs) => { xs[3] = 1; }", "const xs = [1]; f(xs); assert.equal(xs.length, 1)", False, True),
    ("const f = (xs) => { xs.extra = 1; }", "const xs = [1]; f(xs); assert.deepStrictEqual(xs, [1])", False, False),
    ("const f = (o) => ((o.go = () => 1), o)", "assert.equal(f({}).go(), 1)", True, True),
    ("class M extends Map {}\nconst f = () => new M()", "assert(f() instanceof Map)", True, True),
    ("const f = (g) => { g(1); setTimeout(g, 1, 2); }", "f((n) => assert.equal(n, 1))", False, False),
    ("const f = () => 1", "function assert(ok) { if (!ok) throw new Error(); }\nassert(f())", True, True),
    ("const f = () => 1", "require('node:test')('it', () => assert.equal(f(), 2))", False, False),
]  # fmt: skip


def in_plain_node(sandbox, cases):
    """Each as one function of its own, in the sandbox and with none of our harness."""
    program = (
        f"console.log({json.dumps([f'{code};{test}' for code, test in cases])}.map((source) => {{"
        "try { new Function('assert', source)(require('assert')); return '+'; } catch { return '-'; }"
        "}).join(''))"
    )
    (outcome,) = sandbox.evaluate(Job(program, [IOTest("", "")], language="javascript")).outcomes
    return [each == "+" for each in outcome.got]


def test_any_value_in_any_use(quick_sandbox):
    rng = random.Random(12)
    cases = [(f"{KEEPER}const f = () => {it}", rng.choice(USES)) for it in rng.sample(VALUES, 16)]

    expected = in_plain_node(quick_sandbox, cases)
    ours = [
        quick_sandbox.evaluate(Job(code, [test], "f", "javascript")).passed for code, test in cases
    ]

    assert list(zip(cases, ours, strict=True)) == list(zip(cases, expected, strict=True))
    assert set(expected) == {True, False}


def test_awkward_tests_get_nodes_verdict_in_the_process_that_they_need():
    with Sandbox(SandboxOptions("bubblewrap", Limits(cpu_seconds=4), reuse=99)) as sandbox:
        for code, test, passes, apart in AWKWARD:
            (outcome,) = sandbox.evaluate(Job(code, [test], "f", "javascript")).outcomes

            assert (outcome.verdict == "pass", not outcome.same_process) == (passes, apart), (
                test,
                outcome,
            )


def test_a_test_that_checked_nothing_passes_nothing(quick_sandbox):
    tests = ["f() === 2", "for (const n of f()) assert(n)", "if (f().length) throw new Error()"]

    outcomes = quick_sandbox.evaluate(Job("const f = () => []", tests, "f", "javascript")).outcomes

    assert [each.verdict for each in outcomes] == ["wrong", "wrong", "pass"]
