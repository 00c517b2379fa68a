"""Grades answers that carry someone else's verdict, and lists every disagreement.

    benchmarks/run recorded_answers TASKS SAMPLES... [--peer] [--busy] [options of `mulligan grade`]

Each line of a samples file has `task_id`, an answer and `recorded_pass`. The digest that is
printed covers every verdict and its reason, so equal digests mean equal verdicts.
"""

import argparse
import contextlib
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from common import Row, call, grade, human_eval, read_rows, run_unsafe_peer


@contextlib.contextmanager
def busy_cores(count: int) -> Iterator[None]:
    hogs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


def rustc_verdicts(tasks: Path, samples: list[Row]) -> dict[str, bool]:
    """Each answer followed by its test, with none of our harness."""
    tests = {row["name"]: row["test"].lstrip().removeprefix("}") for row in read_rows(tasks)}
    root = call("rustc", "--print", "sysroot").strip()
    with tempfile.TemporaryDirectory() as name:
        programs = Path(name, "programs.json")
        programs.write_text(
            json.dumps([f"{it['solution']}\n{tests[it['task_id']]}" for it in samples])
        )
        output = run_unsafe_peer(
            "with_rustc.py", Path(name), programs, f"{root}/bin/rustc", tools=root
        )
    return dict(zip((each["task_id"] for each in samples), json.loads(output), strict=True))


def human_eval_verdicts(tasks: Path, samples: list[Row]) -> dict[str, bool]:
    """Each answer follows its prompt; MultiPL-E's prompts need `typing`'s names."""
    problems = [
        row | {"task_id": row["name"], "prompt": f"from typing import *\n{row['prompt']}"}
        if "name" in row
        else row
        for row in read_rows(tasks)
    ]
    answers = [
        {"task_id": each["task_id"], "completion": "\n" + (each.get("solution") or "")} | each
        for each in samples
    ]
    with tempfile.TemporaryDirectory() as folder:
        results = human_eval(Path(folder), problems, answers, 15)
    return {each["task_id"]: each["passed"] for each in results}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("samples", type=Path, nargs="+")
    parser.add_argument(
        "--peer", action="store_true", help="also grade with human-eval, or plain rustc"
    )
    parser.add_argument("--busy", action="store_true", help="keep every core busy meanwhile")
    arguments, flags = parser.parse_known_args()
    for path in arguments.samples:
        samples = read_rows(path)
        with busy_cores(len(os.sched_getaffinity(0)) * arguments.busy):
            results = grade(arguments.tasks, path, *flags)
        reasons = {each["id"]: each["reason"] for each in results}
        beside = sum(each["isolation"] == "same_process" for each in results)
        others = {"the record": {each["task_id"]: each["recorded_pass"] for each in samples}}
        if arguments.peer and read_rows(arguments.tasks)[0].get("language") == "rs":
            others["plain rustc"] = rustc_verdicts(arguments.tasks, samples)
        elif arguments.peer:
            others["human-eval"] = human_eval_verdicts(arguments.tasks, samples)
        digest = hashlib.sha256(repr(sorted(reasons.items())).encode()).hexdigest()[:8]
        passes = sum(reason is None for reason in reasons.values())
        print(f"{path.name}: {passes} of {len(reasons)} pass; digest {digest}")
        print(f"  {beside} were tested in the answer's process")
        for judge, verdicts in others.items():
            odd = [
                each
                for each, passed in sorted(verdicts.items())
                if passed != (reasons[each] is None)
            ]
            listed = ", ".join(f"{each} ({reasons[each] or 'pass'})" for each in odd) or "none"
            print(f"  {judge}: {sum(verdicts.values())} pass; we differ on: {listed}", flush=True)


if __name__ == "__main__":
    main()
