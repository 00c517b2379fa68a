"""Compares our verdicts on an EvalPlus file with the `evalplus` package's.

    benchmarks/run evalplus_agreement TASKS SAMPLES... [options of `mulligan grade`]

Every task's reference is graded, and so is each sample whose id ends in the task's number or
holds it, as `mbpp_89_closest_num` does. The converted inputs are compared too.
"""

import argparse
import json
import re
import tempfile
from pathlib import Path

from common import grade, read_rows, run_unsafe_peer, write_rows

from mulligan.orchestrator.tasks.evalplus import SHAPES
from mulligan.orchestrator.tasks.evalplus_rules import convert_all


def number(task_id: str) -> str:
    return re.findall(r"\d+", task_id)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("samples", type=Path, nargs="*")
    arguments, flags = parser.parse_known_args()
    rows = {number(row["task_id"]): row for row in read_rows(arguments.tasks)}
    samples = [
        {"task_id": row["task_id"], "solution": row["prompt"] + row["canonical_solution"]}
        for row in rows.values()
    ]
    for sample in (each for path in arguments.samples for each in read_rows(path)):
        if row := rows.get(number(sample["task_id"])):
            answer = sample.get("solution") or sample.get("completion", "")
            solution = f"from typing import *\n{row['prompt']}\n{answer}"
            samples.append({"task_id": row["task_id"], "solution": solution})
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = (
            write_rows(folder / "t.jsonl", rows.values()),
            write_rows(folder / "s.jsonl", samples),
        )
        results = grade(*files, *flags)
        run_unsafe_peer("with_evalplus.py", folder, *files, folder / "peer.json")
        peer = json.loads((folder / "peer.json").read_text())

    for row in rows.values():
        for part in ("base", "plus"):
            shape = SHAPES.get(row["task_id"], "same")
            inputs = [convert_all(each, shape) for each in row[f"{part}_input"]]
            if repr(inputs) != peer["inputs"][f"{row['task_id']} {part}"]:
                print(f"{row['task_id']}: its {part} inputs are converted differently")
    differing = 0
    for result in results:
        theirs = {
            part: peer["verdicts"][f"{result['id']} {result['sample']} {part}"]
            for part in result["parts"]
        }
        if theirs != result["parts"] or (result["sample"] == 0 and result["reason"]):
            differing += theirs != result["parts"]
            ours = f"{result['parts']} ({result['reason']})"
            print(f"{result['id']} sample {result['sample']}: ours {ours}, evalplus {theirs}")
    solved = sum(result["status"] == "solved" for result in results)
    print(f"{len(results)} answers, {solved} pass; the verdicts differ on {differing}")


if __name__ == "__main__":
    main()
