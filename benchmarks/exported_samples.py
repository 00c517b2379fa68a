"""Checks that a peer gives exported answers the verdicts that the run gave them.

    benchmarks/run exported_samples TASKS SAMPLES

The peer is `human-eval` for HumanEval's file, and EvalPlus for HumanEval+'s.
"""

import json
import sys
import tempfile
from pathlib import Path

from common import MULLIGAN, Row, call, human_eval, read_rows, run_unsafe_peer, write_rows


def peers_verdicts(folder: Path, tasks: list[Row], exported: Path) -> dict[str, bool]:
    if "plus_input" not in tasks[0]:
        graded = human_eval(folder, tasks, read_rows(exported), 15)
        return {each["task_id"]: each["passed"] for each in graded}
    run_unsafe_peer(
        "evalplus_reads.py", folder, write_rows(folder / "tasks.jsonl", tasks), exported
    )
    found = json.loads((folder / f"{exported.stem}_eval_results.json").read_text())["eval"]
    return {task: it["base_status"] == it["plus_status"] == "pass" for task, (it,) in found.items()}


tasks, samples = map(Path, sys.argv[1:])
with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    call(MULLIGAN, "grade", tasks, samples, "--out", folder / "run", "--sandbox-reuse", 200)
    call(MULLIGAN, "export", folder / "run", "--as", "samples", "--out", folder / "exported.jsonl")
    ours = {it["id"]: it["status"] == "solved" for it in read_rows(folder / "run/results.jsonl")}
    theirs = peers_verdicts(folder, read_rows(tasks), folder / "exported.jsonl")
differing = [task for task in ours if ours[task] != theirs[task]]
print(f"Mulligan passes {sum(ours.values())} of {len(ours)}; the peer differs on {differing}")
sys.exit(bool(differing))
