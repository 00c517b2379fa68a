"""What the benchmarks share."""

import gzip
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Row = dict[str, Any]

MULLIGAN = Path(sys.executable).with_name("mulligan")
PEER_SCRIPTS = Path(__file__).resolve().with_name("peers")


def read_rows(path: Path) -> list[Row]:
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [json.loads(line) for line in data.splitlines()]


def write_rows(path: Path, rows: Iterable[Row]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def call(*command: object, **environment: str) -> str:
    done = subprocess.run(
        [*map(str, command)], capture_output=True, text=True, env=os.environ | environment
    )
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def grade(tasks: Path, samples: Path, *flags: object) -> list[Row]:
    with tempfile.TemporaryDirectory() as out:
        call(MULLIGAN, "grade", tasks, samples, "--out", out, *flags)
        return read_rows(Path(out, "results.jsonl"))


def peer_python() -> Path:
    return Path(os.environ["PEERS"], "bin/python")


def run_unsafe_peer(script: str, folder: Path, *arguments: object, tools: str = "/usr") -> str:
    """Those peers run answers in their own process, so the whole peer goes into one sandbox."""
    python = peer_python()
    shown = [
        "/usr",
        "/etc/alternatives",
        python.parents[1],
        python.resolve().parents[1],
        PEER_SCRIPTS,
    ]
    command: list[object] = ["bwrap", "--unshare-all", "--die-with-parent", "--clearenv"]
    command += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--setenv", "HOME", "/tmp"]
    for path in (*shown, "/lib", "/lib64", tools):
        command += ["--ro-bind-try", path, path]
    command += ["--bind", folder, folder, "--setenv", "PYTHONHASHSEED", "0"]
    return call(*command, python, PEER_SCRIPTS / script, *arguments)


def human_eval(folder: Path, problems: list[Row], samples: list[Row], timeout: float) -> list[Row]:
    """The samples, each with `passed` and `result` from the `human-eval` package."""
    samples_file = write_rows(folder / "peer-samples.jsonl", samples)
    problems_file = write_rows(folder / "peer-problems.jsonl", problems)
    run_unsafe_peer("with_human_eval.py", folder, samples_file, problems_file, timeout)
    return read_rows(Path(f"{samples_file}_results.jsonl"))
