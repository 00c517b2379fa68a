"""TASKS URL CONNECTIONS: asks each question through Inspect AI, and prints how many were right."""

import json
import sys
import tempfile
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.scorer import CORRECT, answer
from inspect_ai.solver import generate

rows = map(json.loads, Path(sys.argv[1]).read_text().splitlines())
samples = [Sample(input=row["question"], target=row["answer"]) for row in rows]
task = inspect_ai.Task(dataset=samples, solver=generate(), scorer=answer("line"))
with tempfile.TemporaryDirectory() as logs:
    (log,) = inspect_ai.eval(
        task,
        model="openai-api/scripted/after-0",
        model_base_url=sys.argv[2],
        model_args={"api_key": "none"},
        max_connections=int(sys.argv[3]),
        display="none",
        log_dir=logs,
    )
    if log.error:
        sys.exit(log.error.message)
    print(sum(each.scores["answer"].value == CORRECT for each in log.samples))
