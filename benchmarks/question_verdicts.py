"""Holds `mulligan grade` against recorded verdicts on questions, and against the gold answers.

    benchmarks/run question_verdicts [--math FILE] [--mmlu-pro FILE] [--golds TASKS...]

--math takes Qwen2.5-Math's replies, with `gt`, `response` and `score`. --mmlu-pro takes a file of
that benchmark's results, with `model_outputs` and `pred`. Every disagreement is listed by its kind.
--golds takes MATH-500, AIME or GSM8K: each gold answer is given back in the usual forms of reply,
and then given for other problems.
"""

import argparse
import random
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from common import Row, grade, read_rows, write_rows

FORMS = [
    "Answer: @",
    "**Answer:** $@$",
    "So the final answer is $\\boxed{@}$.",
    "Therefore\n\\[\n\\boxed{@}\n\\]",
    "The answer is \\(@\\).",
]
OTHERS_TRIED = 5
EXAMPLES_SHOWN = 5  # in MMLU-Pro's prompt


def graded(tasks: list[Row], replies: list[list[str]], *flags: str) -> list[list[Row]]:
    """The results for each task's replies."""
    with tempfile.TemporaryDirectory() as folder:
        numbered = (each | {"id": at} for at, each in enumerate(tasks))
        samples = ({"id": at, "reply": it} for at, own in enumerate(replies) for it in own)
        files = (
            write_rows(Path(folder, "t.jsonl"), numbered),
            write_rows(Path(folder, "s.jsonl"), samples),
        )
        results = {(int(each["id"]), each["sample"]): each for each in grade(*files, *flags)}
    return [[results[at, sample] for sample in range(len(own))] for at, own in enumerate(replies)]


def is_solved(result: Row) -> bool:
    return bool(result["status"] == "solved")


def report(name: str, cases: list[tuple[Row, Row, bool]], kind: Callable[[Row, Row], str]) -> None:
    """Each case is a recorded row, our result, and the recorded verdict."""
    kinds = defaultdict(list)
    for row, result, recorded in cases:
        if is_solved(result) != recorded:
            kinds[f"we {'fail' if recorded else 'pass'} it: {kind(row, result)}"].append(
                (row, result)
            )
    agreed = len(cases) - sum(map(len, kinds.values()))
    ours, theirs = sum(is_solved(it[1]) for it in cases), sum(it[2] for it in cases)
    print(f"{name}: {agreed} of {len(cases)} agree ({agreed / len(cases):.2%})")
    print(f"  we pass {ours}, and the record {theirs}")
    for title, odd in sorted(kinds.items()):
        print(f"  {len(odd)}: {title}")
        for row, result in odd:
            print(f"      {result['id']}: gold {row['answer']}, read as {result['answer'][:70]!r}")


def math_replies(path: Path) -> None:
    rows = [each | {"answer": each["gt"]} for each in read_rows(path)]
    tasks = [{"question": each["question"], "answer": each["answer"]} for each in rows]
    for flags in ([], ["--match", "math"]):
        results = graded(tasks, [each["response"] for each in rows], *flags)
        cases = [
            (row, result, recorded)
            for row, own in zip(rows, results, strict=True)
            for result, recorded in zip(own, row["score"], strict=True)
        ]
        report(" ".join([path.name, *flags]), cases, lambda row, _: f"the gold is {row['gt']}")


def mmlu_pro_replies(path: Path) -> None:
    rows = read_rows(path)
    tasks = [
        {"question": it["question"], "choices": it["options"], "answer": it["answer"]}
        for it in rows
    ]
    results = graded(tasks, [[each["model_outputs"]] for each in rows])
    cases = [
        (row, own[0], row["pred"] == row["answer"]) for row, own in zip(rows, results, strict=True)
    ]

    def kind(row: Row, result: Row) -> str:
        stated = re.findall(r"answer is \(?([A-J])\b", row["model_outputs"])
        if not stated:
            return 'no "answer is (X)", so the record has some capital letter, or a guess'
        if len(stated) == EXAMPLES_SHOWN + 1:
            return (
                "it first answers the prompt's five examples, and the record has its first letter"
            )
        if len(set(stated)) > 1:
            return "it names several letters in turn, and the record has the first"
        return "it names one letter"

    report(path.name, cases, kind)


def gold_answers(path: Path) -> None:
    tasks = [{"question": each.pop("problem", "")} | each for each in read_rows(path)]
    golds = [str(each["answer"]).rpartition("#### ")[2] for each in tasks]
    luck = random.Random(0)
    others = [luck.sample(sorted(set(golds) - {each}), OTHERS_TRIED) for each in golds]
    replies = [
        [form.replace("@", gold) for form in FORMS] + [FORMS[2].replace("@", it) for it in theirs]
        for gold, theirs in zip(golds, others, strict=True)
    ]
    tally = Counter[str]()
    for gold, own, results in zip(golds, replies, graded(tasks, replies), strict=True):
        for at, (reply, result) in enumerate(zip(own, results, strict=True)):
            tally["own" if at < len(FORMS) else "other"] += is_solved(result)
            if is_solved(result) != (at < len(FORMS)):
                print(f"      gold {gold}: {result['status']} for {reply!r}")
    print(
        f"{path.name}: {tally['own']} of {len(FORMS) * len(golds)} match their own gold answer, "
        f"and {tally['other']} of {OTHERS_TRIED * len(golds)} another's"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--math", type=Path)
    parser.add_argument("--mmlu-pro", type=Path)
    parser.add_argument("--golds", type=Path, nargs="+", default=[])
    arguments = parser.parse_args()
    if arguments.math:
        math_replies(arguments.math)
    if arguments.mmlu_pro:
        mmlu_pro_replies(arguments.mmlu_pro)
    for path in arguments.golds:
        gold_answers(path)


if __name__ == "__main__":
    main()
