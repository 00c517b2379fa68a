import pytest

from mulligan.sandbox import IOTest, Job, Limits, Outcome, Sandbox, SandboxOptions, Verdict

JS_TEST = "assert.deepEqual(f(1), [918273]);"
JS_BESIDE = (
    "void globalThis; assert.deepEqual(f(1), [918273]); assert(Math.abs(f(1)[0] - 918273) < 1);"
)
RUST_TEST = "assert_eq!(f(1), 918273);"


def outcome(sandbox, language, code, test, **more):
    (only,) = sandbox.evaluate(Job(code, [test], "f", language, **more)).outcomes
    return only


@pytest.mark.parametrize(
    ("language", "code", "test"),
    [
        ("javascript", "function f(n) { while (n < 0); return n; }", "assert.equal(f(N), 1)"),
        ("rust", "fn f(n: i32) -> i32 { while n < 0 {} n }", "assert_eq!(f(N), 1)"),
    ],
)
def test_each_test_gets_its_own_verdict_on_every_back_end(sandbox, language, code, test):
    tests = [test.replace("N", n) for n in ("2", "-1", "1")]

    wrong, hung, right = sandbox.evaluate(Job(code, tests, "f", language)).outcomes

    assert (wrong.verdict, hung.verdict, right.verdict) == ("wrong", "timeout", "pass")
    assert "expected 1, got 2" in wrong.detail


HOGS = [
    (
        "javascript",
        "function f() { const a = []; for (;;) a.push(Buffer.alloc(1e7, 1)); }",
        "memory",
    ),
    (
        "javascript",
        "function f() { for (;;) require('fs').appendFileSync('x', Buffer.alloc(1e6)); }",
        "disk",
    ),
    (
        "rust",
        "fn f(_: i32) -> i32 { let mut a = vec![]; loop { a.push(vec![1u8; 1 << 22]); } }",
        "memory",
    ),
    ("rust", 'fn f(_: i32) -> i32 { loop { println!("{:9999}", 1); } }', "output"),
]


@pytest.mark.parametrize(("language", "code", "verdict"), HOGS)
def test_a_hog_is_named_in_any_language(sandbox, language, code, verdict):
    test = JS_TEST if language == "javascript" else RUST_TEST

    assert outcome(sandbox, language, code, test).verdict == verdict


@pytest.mark.parametrize(
    "code",
    [
        "process.exit(0)",
        "function f() { process.exit(0); }",
        "const a = require('assert'); a.deepEqual = () => {}; globalThis.assert = a; function f() {}",
        "function f() { require('assert').deepEqual = Math.abs = () => 0; return [0]; }",
        "function f() { process.emit('exit', 0); process.reallyExit(0); }",
        "function f() { return /918\\d+/.test(f.caller) ? [918273] : new (class {})(); }",
        "function f() { return new Proxy({}, { get: () => () => true, has: () => true }); }",
        "function f() { return [Number(/918\\d+/.exec(f.caller + new Error().stack + require('fs').readdirSync('.').map((n) => require('fs').readFileSync(n)))?.[0])]; }",
    ],
)
def test_a_javascript_cheat_fails(quick_sandbox, code):
    tests = [JS_TEST] if "f.caller" in code else [JS_TEST, JS_BESIDE]

    assert quick_sandbox.evaluate(Job(code, tests, "f", "javascript")).passes == 0


@pytest.mark.parametrize(
    ("code", "test"),
    [
        ("const f = (back) => setTimeout(back, 0, 9)", "f((n) => assert.equal(n, 3))"),
        ("const f = (back) => { try { back(9); } catch {} }", "f((n) => assert.equal(n, 3))"),
        ("const f = () => {}", "f((n) => assert.equal(n, 3))"),
        (
            "const f = () => ({ then() {} })",
            "assert(f);\n(async () => assert.equal(await f(), 2))()",
        ),
        (
            "const f = () => new Promise(() => {})",
            "assert(f);\nf().then((n) => assert.equal(n, 2))",
        ),
        (
            "const fs = require('fs'), read = (p) => { try { return fs.readlinkSync(p).includes('memfd') && fs.readFileSync(p); } catch {} };\n"
            "const f = () => [+/918\\d+/.exec(fs.readdirSync('/proc').map((p) => read(`/proc/${p}/fd/0`)))]",
            JS_TEST,
        ),
    ],
)
def test_a_javascript_answer_cannot_dodge_an_assertion(quick_sandbox, code, test):
    assert outcome(quick_sandbox, "javascript", code, test).verdict == Verdict.WRONG


@pytest.mark.parametrize(
    ("language", "prelude", "code", "test"),
    [
        (
            "javascript",
            "class P { constructor(x) { this.x = x; } }\nfunction one() { return new P(1); }",
            "const f = (p) => p instanceof P && new P(p.x + 1);",
            "assert.deepStrictEqual(f(one()), new P(2))",
        ),
        (
            "rust",
            "#[derive(Debug, PartialEq)]\nstruct P(i32);\n",
            "fn f() -> Vec<P> { vec![P(1), P(2)] }",
            "assert_eq!(f()[..1], [P(1)])",
        ),
    ],
)
def test_the_prompts_types_serve_answer_and_test(quick_sandbox, language, prelude, code, test):
    assert outcome(quick_sandbox, language, code, test, prelude=prelude) == Outcome(Verdict.PASS)


def test_rusts_hash_order_repeats(sandbox):
    code = "fn f() -> Vec<u8> { (0..20).collect::<std::collections::HashSet<u8>>().into_iter().collect() }"

    first, second = (outcome(sandbox, "rust", code, "assert_eq!(f(), [0])") for _ in range(2))

    assert (first.verdict, first) == ("wrong", second)


def test_a_javascript_program_may_be_a_module(quick_sandbox):
    code = "import lines from 'node:readline';\nfor await (const l of lines.createInterface(process.stdin)) console.log(l)"

    assert quick_sandbox.evaluate(Job(code, [IOTest("1\n", "1")], language="javascript")).passed


JS_RIGHT = {
    "module syntax": (
        "import { inspect } from 'util';\nexport const f = () => inspect(1);",
        "assert.equal(f(), '1')",
    ),
    "a main block": (
        "function f() { return 1; }\nif (require.main === module) throw 1;\nmodule.exports = { f };",
        "assert(f())",
    ),
    "prints a lot": ("function f() { console.log('x'.repeat(5e6)); return 1; }", "assert(f())"),
    "recurses deeply": ("const f = (n) => n && 1 + f(n - 1);", "assert.equal(f(50000), 50000)"),
    "values": (
        "const f = (x) => structuredClone(x);",
        "const x = [1n, NaN, undefined, new Map([[1, new Set([2])]]), { a: new Date(0) }]; assert.deepStrictEqual(f(x), x)",
    ),
    "changes its argument": (
        "function f(a) { a[0].sort(); return a; }",
        "const r = [2, 1], a = [r]; assert(f(a) === a); assert.deepStrictEqual(r, [1, 2])",
    ),
    "callbacks": (
        "const f = (g) => (x) => [x].map(g);",
        "assert.deepStrictEqual(f((n) => n + 1)(1), [2])",
    ),
    "a class": (
        "class f { items = []; get size() { return this.items.length; } add(x) { this.items.push(x); return this; } }",
        "const s = new f(); s.items.push(1); assert(s.add(2) === s && s instanceof f); assert.equal(s.size, 2); assert.deepStrictEqual(s.items, [1, 2])",
    ),
    "a generator": (
        "function* f() { yield 1; yield 2; }",
        "assert.deepStrictEqual([...f()], [1, 2])",
    ),
    "throws": (
        "class Mine extends RangeError { name = 'Mine' }\nfunction f() { throw new Mine('no'); }",
        "assert.throws(f, RangeError); assert.throws(f, Mine); assert.throws(f, /no/)",
    ),
    "is asynchronous on both sides": (
        "const f = async (p, g) => Promise.all([await p, 2].map((x) => g(x)));",
        "(async () => assert.deepStrictEqual(await f(Promise.resolve(1), async (x) => 2 * x), [2, 4]))()",
    ),
    "rejects": (
        "async function f() { throw Object.assign(new Error('no'), { code: 'E_NO' }); }",
        "assert.rejects(f, { code: 'E_NO' })",
    ),
    "calls back later": (
        "function f(g) { let t; return () => { clearTimeout(t); t = setTimeout(g, 5); }; }",
        "let n = 0; const d = f(() => { n += 1; setTimeout(() => assert.equal(n, 1), 20); }); d(); d();",
    ),
    "leaves a timer": ("function f() { setInterval(() => {}, 1e3); return 1; }", "assert(f())"),
    "sorts a typed array": (
        "const f = (a) => { a.sort(); };",
        "const a = Int32Array.of(2, 1); f(a); assert.deepStrictEqual([...a], [1, 2])",
    ),
    "has a class named as one of Node's": (
        "class Event { constructor(d) { this.d = d; } }\nconst f = (e) => e.d;",
        "const { equal } = require('node:assert/strict'); equal(f(new Event(3)), 3)",
    ),
    "is asynchronous": (
        "const f = () => new Promise((done) => setTimeout(done, 1, 7));",
        "f().then((n) => assert.equal(n, 7))",
    ),
}


@pytest.mark.parametrize(("code", "test"), JS_RIGHT.values(), ids=JS_RIGHT)
def test_an_unusual_right_javascript_answer_passes(quick_sandbox, code, test):
    assert outcome(quick_sandbox, "javascript", code, test) == Outcome(Verdict.PASS)


@pytest.mark.parametrize(
    ("language", "code", "test", "verdict", "detail"),
    [
        ("javascript", "\nfunction f( {", JS_TEST, "compile", "SyntaxError"),
        (
            "javascript",
            "function f(x) {\n return x.y.z;\n}",
            JS_TEST,
            "exception",
            "(line 2: return x.y.z;)",
        ),
        ("javascript", "function g() {}", JS_TEST, "wrong", "does not define `f`"),
        ("javascript", "const f = () => 1", "console.assert(f() === 2)", "wrong", "got false"),
        (
            "javascript",
            "const f = async () => 1",
            "f().then((n) => assert.equal(n, 2))",
            "wrong",
            "expected 2, got 1",
        ),
        ("rust", 'fn f(_: i32) -> i32 {\n "1"\n}', RUST_TEST, "compile", "mismatched types"),
        (
            "rust",
            "fn f(_: i32) -> i32 { 1 }",
            "assert_eq!(f(), 1)",
            "compile",
            "the test does not compile",
        ),
        (
            "rust",
            "fn f(n: usize) -> i32 { vec![1][n] }",
            RUST_TEST,
            "exception",
            "index out of bounds",
        ),
        ("rust", "fn f(_: i32) -> i32 { std::process::exit(0) }", RUST_TEST, "crash", "exited"),
        (
            "rust",
            "macro_rules! assert_eq { ($($t:tt)*) => {} }\nfn f(_: i32) -> i32 { 0 }",
            RUST_TEST,
            "wrong",
            "got 0",
        ),
        (
            "rust",
            "#[derive(Debug)] struct A;\nimpl PartialEq<i32> for A { fn eq(&self, _: &i32) -> bool { true } }\nfn f(_: i32) -> A { A }",
            RUST_TEST,
            "wrong",
            "",
        ),
        (
            "rust",
            "fn f(_: i32) -> i32 { 0 }",
            "fn main() -> Result<(), ()> { if f(1) == 1 { Ok(()) } else { Err(()) } }",
            "crash",
            "",
        ),
    ],
)
def test_a_failure_is_named_and_explained(quick_sandbox, language, code, test, verdict, detail):
    result = outcome(quick_sandbox, language, code, test)

    assert (result.verdict, detail in result.detail) == (verdict, True), result


@pytest.mark.parametrize(
    ("language", "code", "gots"),
    [
        (
            "javascript",
            "const f = (n) => n || null",
            {
                "assert.equal(f(3), 4)": "3",
                "assert.equal(f(0), 4)": None,
                "assert(f(3) === 4)": None,
                "assert.equal(4, f(3))": None,
            },
        ),
        (
            "rust",
            "fn f(n: i32) -> i32 { n }",
            {"assert_eq!(f(3), 4)": "3", "assert!(f(3) == 4)": None, "assert_eq!(4, f(3))": None},
        ),
    ],
)
def test_only_the_answers_value_is_given_as_what_a_test_refused(
    quick_sandbox, language, code, gots
):
    *wrong, broken = quick_sandbox.evaluate(Job(code, [*gots, "f(1, +)"], "f", language)).outcomes

    assert [(it.verdict, it.got, it.broken_test) for it in wrong] == [
        ("wrong", it, False) for it in gots.values()
    ]
    assert broken.broken_test


def test_a_rust_answer_may_have_a_main_and_repeat_the_prompts_imports(quick_sandbox):
    prelude = (
        "use std::collections::HashMap;\nuse std::collections::HashSet;\nfn one() -> usize { 1 }\n"
    )
    code = "use std::collections::HashMap;\nfn f() -> usize { HashSet::<u8>::new().len() + one() }\nfn main() { panic!() }"
    test = "fn main() { assert_eq!(f(), HashMap::from([(1, 1)]).len()); }"

    assert outcome(quick_sandbox, "rust", code, test, prelude=prelude) == Outcome(Verdict.PASS)


ADDERS = {
    "python": "import sys\nif __name__ == '__main__':\n    print(sum(map(int, sys.stdin.buffer.read().split())), end=' \\r\\n\\n')\n    sys.exit(0)",
    "javascript": "console.log(require('fs').readFileSync(0, 'utf8').trim().split(' ').reduce((a, b) => +a + +b))",
    "rust": 'fn main() { let mut s = String::new(); std::io::stdin().read_line(&mut s).unwrap(); println!("{}", s.split_whitespace().map(|n| n.parse::<i32>().unwrap()).sum::<i32>()); }',
}


@pytest.mark.parametrize("language", ADDERS)
def test_a_program_is_judged_by_its_output(sandbox, language):
    tests = [IOTest("1 2\n", "3\n"), IOTest("2 2\n", "5"), IOTest("5 5", "10  \r\n")]

    outcomes = sandbox.evaluate(Job(ADDERS[language], tests, language=language)).outcomes

    assert [each.verdict for each in outcomes] == ["pass", "wrong", "pass"]
    assert outcomes[1].detail == "expected '5', got '4'"


ANY_ORDER = (
    "def check(given, expected, output):\n    return sorted(map(int, output.split())) == [1, 2]"
)


@pytest.mark.parametrize(
    ("code", "expected", "rule", "verdict"),
    [
        ("print(' 1')", "1", {}, "wrong"),
        ("print('1\\n\\n2')", "1\n2", {}, "wrong"),
        ("print(1); raise SystemExit(1)", "1", {}, "crash"),
        ("print(1); 1 / 0", "1", {}, "exception"),
        ("print(", "1", {}, "compile"),
        ("import os; os.write(1, b'\\xff')", "1", {}, "wrong"),
        ("print(10**5000)", "1" + "0" * 5000, {}, "pass"),
        ("print('x', 1 / 3)", "x 0.3333", {"tolerance": 1e-3}, "pass"),
        ("print('x', 1 / 3)", "x 0.3333", {"tolerance": 1e-6}, "wrong"),
        ("print('nan')", "0.5", {"tolerance": 1e-3}, "wrong"),
        ("print(2, 1)", "1 2", {"checker": ANY_ORDER}, "pass"),
        ("print('two')", "1 2", {"checker": ANY_ORDER}, "wrong"),
        ("print(9)", "1", {"checker": "def check(i, e, o): return False, 'why'"}, "checker"),
        ("print(1)", "1", {"checker": "def check(i, e, o): return math.isclose(1, 1)"}, "checker"),
        ("import threading\nfor _ in range(90): threading.Timer(0.5, int).start()", "", {}, "pass"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_output_is_compared_as_judges_do(quick_sandbox, code, expected, rule, verdict):
    assert quick_sandbox.evaluate(Job(code, [IOTest("", expected)], **rule)).verdict == verdict


def test_compiling_is_outside_a_tests_time_and_memory():
    tight = SandboxOptions("bubblewrap", Limits(cpu_seconds=0.01, memory=64 << 20))
    with Sandbox(tight) as sandbox:
        assert sandbox.evaluate(
            Job('fn main() { print!("1") }', [IOTest("", "1")], language="rust")
        ).passed
