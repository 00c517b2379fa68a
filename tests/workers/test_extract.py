"""Whole programs among a reply's blocks, and replies that were cut off or are huge."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mulligan.workers.kinds.code import extract
from mulligan.workers.kinds.code.task import read

READS = "n = int(input())\nvalues = [int(input()) for _ in range(n)]"
SUMS = "total = 0\nfor each in values:\n    total += each"
WHOLE = f"{READS}\n{SUMS}\nprint(total)"
HELPER = "def double(x):\n    return 2 * x"
MAIN = "def main():\n    print(input())"
RUST = 'fn main() {\n    let n = read();\n    println!("{}", n);\n}'


def task(language="python", **fields):
    fields = fields or {"tests": [{"input": "1", "output": "1"}]}
    return read({"prompt": "Do it.", "language": language} | fields)[0]


def blocks(*codes, language="python"):
    return "\nAnd then:\n".join(f"```{language}\n{each}\n```" for each in codes)


@pytest.mark.parametrize(
    ("codes", "program"),
    [
        ([WHOLE, "print(total)"], WHOLE),
        ([WHOLE, "print(total)  # the key line"], WHOLE),
        ([WHOLE, f"{SUMS}\nprint(total)"], WHOLE),
        ([WHOLE, "n = int(input())\n...\ntotal = 0\nprint(total)"], WHOLE),
        ([f"{WHOLE}\nprint('done')", WHOLE], WHOLE),
        ([WHOLE, "print(sum(map(int, open(0))))"], "print(sum(map(int, open(0))))"),
        ([READS, SUMS, "print(total)"], f"{READS}\n\n{SUMS}\n\nprint(total)"),
        ([HELPER, "print(double(int(input())))"], f"{HELPER}\n\nprint(double(int(input())))"),
        ([f"{HELPER}\nprint(1)", "print(double(2))"], f"{HELPER}\n\nprint(double(2))"),
        (["x = input()", "print(input())"], "print(input())"),
        ([WHOLE, "print(2 + 3)  # for example"], WHOLE),
        ([MAIN, "main()"], f"{MAIN}\n\nmain()"),
        ([f"{MAIN}\nmain()", "main()"], f"{MAIN}\nmain()"),
    ],
)
def test_a_program_is_put_together_and_a_quotation_is_left_out(codes, program):
    assert extract.attempt(blocks(*codes), task()).answer == program


@pytest.mark.parametrize(
    ("language", "helper", "main", "quoted"),
    [
        ("rust", "fn read() -> i32 { 1 }", RUST, 'println!("{}", n);'),
        (
            "javascript",
            "function twice(x) { return 2 * x; }",
            "const n = require('fs').readFileSync(0);\nconsole.log(twice(n));",
            "console.log(twice(n));",
        ),
    ],
)
def test_so_it_is_in_other_languages(language, helper, main, quoted):
    reply = blocks(helper, main, quoted, language=language)

    assert extract.attempt(reply, task(language)).answer == f"{helper}\n\n{main}"


@pytest.mark.parametrize(
    ("given_task", "lead", "code"),
    [
        (task(entry_point="double"), "def helper():\n    return 2", HELPER),
        (task(entry_point="double"), "def double(x):\n    ...", HELPER),
        (task(), READS.replace("values", "unused"), "print(input())"),
        (task("rust", entry_point="f"), "fn g() {}", "fn f() -> i32 {\n    1\n}"),
    ],
)
@given(data=st.data())
def test_a_cut_off_reply_is_run_exactly_if_its_code_was_complete(given_task, lead, code, data):
    complete = blocks(lead, code, language=given_task.language)
    reply = f"{complete}\nFor example:\n```\n{code[:-3]}"
    cut = data.draw(st.integers(0, len(reply)))

    attempt = extract.attempt(reply[:cut], given_task, cut_off=True)

    assert attempt.defect == ("truncated" if cut < len(complete) else None)
    assert attempt.defect or attempt.answer == code


def test_code_whose_helper_was_cut_off_is_not_complete():
    reply = blocks("def f(x):\n    return double(x)", HELPER).removesuffix(" * x\n```")

    assert extract.attempt(reply, task(entry_point="f"), cut_off=True).defect == "truncated"


@pytest.mark.parametrize("remark", ["It drops any </think> tag.", "I strip the </s> first."])
def test_prose_that_speaks_of_a_marker_cuts_off_no_code(remark):
    reply = f"{remark}\n{blocks(HELPER)}\n{remark}"

    assert extract.attempt(reply, task(entry_point="double")).answer == HELPER


def test_a_reply_past_the_limit_is_not_parsed():
    function = "def f(x):\n" + "    x = [x, (1, 2)]\n" * 250_000

    attempt = extract.attempt(blocks(function), task(entry_point="f"))

    assert (attempt.defect, attempt.answer) == ("too_long", "")
