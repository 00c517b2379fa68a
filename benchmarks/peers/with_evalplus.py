"""TASKS SAMPLES OUT: the `evalplus` package's own verdicts, and its inputs as it converts them."""

import json
import sys
from pathlib import Path

from evalplus.data.mbpp import mbpp_deserialize_inputs
from evalplus.eval import PASS, untrusted_check
from evalplus.eval._special_oracle import MBPP_OUTPUT_NOT_NONE_TASKS
from evalplus.gen.util import trusted_exec

tasks, samples = (
    [json.loads(line) for line in Path(name).read_text().splitlines()] for name in sys.argv[1:3]
)
verdicts, converted = {}, {}
for task in tasks:
    task_id, name = task["task_id"], task["entry_point"]
    dataset = "mbpp" if task_id.startswith("Mbpp") else "humaneval"
    own = [sample["solution"] for sample in samples if sample["task_id"] == task_id]
    passing = [True] * len(own)
    for part in ("base", "plus"):
        inputs = task[f"{part}_input"] or []
        if dataset == "mbpp":
            inputs = mbpp_deserialize_inputs(task_id, inputs)
        converted[f"{task_id} {part}"] = repr([list(each) for each in inputs])
        reference = task["prompt"] + task["canonical_solution"]
        not_none = dataset == "mbpp" and name in MBPP_OUTPUT_NOT_NONE_TASKS
        expected, times = trusted_exec(reference, inputs, name, True, not_none)
        for number, code in enumerate(own):
            if passing[number] and inputs:
                status, _ = untrusted_check(
                    dataset, code, inputs, name, expected, task["atol"], times, fast_check=True
                )
                passing[number] = status == PASS
            verdicts[f"{task_id} {number} {part}"] = passing[number]
Path(sys.argv[3]).write_text(json.dumps({"verdicts": verdicts, "inputs": converted}))
