"""Checks that `human-eval` gives exported answers the verdicts that the run gave them.

benchmarks/run exported_samples HumanEval.jsonl.gz SAMPLES
"""

import sys
import tempfile
from pathlib import Path

from common import MULLIGAN, call, human_eval, read_rows

tasks, samples = map(Path, sys.argv[1:])
with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    call(MULLIGAN, "grade", tasks, samples, "--out", folder / "run", "--sandbox-reuse", 200)
    call(MULLIGAN, "export", folder / "run", "--as", "samples", "--out", folder / "exported.jsonl")
    ours = {it["id"]: it["status"] == "solved" for it in read_rows(folder / "run/results.jsonl")}
    graded = human_eval(folder, read_rows(tasks), read_rows(folder / "exported.jsonl"), 15)
differing = [each["task_id"] for each in graded if each["passed"] != ours[each["task_id"]]]
print(f"Mulligan passes {sum(ours.values())} of {len(ours)}; human-eval differs on {differing}")
sys.exit(bool(differing))
