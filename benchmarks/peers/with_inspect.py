"""PROGRAMS IMAGE: runs each program in Inspect AI's Docker sandbox, and prints how many passed."""

import json
import sys
from pathlib import Path
from typing import Any

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.scorer import CORRECT, INCORRECT, Score, accuracy, scorer
from inspect_ai.util import sandbox
from inspect_ai.util._sandbox.docker import prereqs


async def accept(*_: object) -> None:
    """Inspect refuses Debian 12's engine and conda-forge's compose, though it runs on both."""


@scorer(metrics=[accuracy()])
def runs_cleanly() -> Any:
    async def score(state: Any, target: Any) -> Score:
        result = await sandbox().exec(["python3", "-c", state.input_text], timeout=15)
        return Score(value=CORRECT if result.success else INCORRECT)

    return score


def main() -> None:
    prereqs.validate_docker_engine = prereqs.validate_docker_compose = accept
    programs = Path(sys.argv[1])
    # Inspect's own default service, but for the image, and with no grace period to wait out.
    service = {
        "image": sys.argv[2],
        "x-local": True,
        "command": "tail -f /dev/null",
        "init": True,
        "network_mode": "none",
        "stop_grace_period": "0s",
    }
    compose = programs.with_name("compose.yaml")
    compose.write_text(json.dumps({"services": {"default": service}}))
    task = inspect_ai.Task(
        dataset=[Sample(input=each) for each in json.loads(programs.read_text())],
        solver=[],
        scorer=runs_cleanly(),
        sandbox=("docker", str(compose)),
    )
    logs = str(programs.with_name("logs"))
    (log,) = inspect_ai.eval(task, model="mockllm/model", display="none", log_dir=logs)
    if log.error:
        sys.exit(log.error.message)
    print(sum(each.scores["runs_cleanly"].value == CORRECT for each in log.samples))


main()
