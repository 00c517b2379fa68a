"""Runs `mulligan run` on the example tasks, with a local model unless another is named."""

import argparse
import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import local_model

EXAMPLES = Path(__file__).with_name("tasks.jsonl")
MULLIGAN = Path(sys.executable).with_name("mulligan")
# One call at a time, since a CPU serves no more; and a seed, so that the demo repeats.
LOCAL_DEFAULTS = {"CONCURRENCY": "1", "MAX_TOKENS": "400", "TEMPERATURE": "0.3", "SEED": "1"}


def main() -> int:
    arguments = sys.argv[1:]
    tasks = arguments.pop(0) if arguments and arguments[0][:1] != "-" else str(EXAMPLES)
    parser = argparse.ArgumentParser(
        usage="scripts/demo [TASKS] [options of `mulligan run`]", allow_abbrev=False
    )
    local = f"ollama_chat/{local_model.DEFAULT_MODEL}"
    parser.add_argument("--model", default=os.environ.get("MULLIGAN_MODEL", local))
    parser.add_argument("--api-base", default=os.environ.get("MULLIGAN_API_BASE"))
    parser.add_argument("--out", default="runs/demo" if tasks == str(EXAMPLES) else None)
    chosen, rest = parser.parse_known_args(arguments)
    out = chosen.out or f"runs/{Path(tasks).name.partition('.')[0]}"

    if failed := subprocess.run([MULLIGAN, "check", tasks]).returncode:
        return failed
    with contextlib.ExitStack() as stack:
        provider, _, name = chosen.model.partition("/")
        if provider in ("ollama", "ollama_chat") and not chosen.api_base:
            chosen.api_base = stack.enter_context(local_model.serving(name))
            for setting, value in LOCAL_DEFAULTS.items():
                os.environ.setdefault(f"MULLIGAN_{setting}", value)
        rest += ["--api-base", chosen.api_base] if chosen.api_base else []
        code = run([str(MULLIGAN), "run", tasks, "--model", chosen.model, "--out", out, *rest])
    if code == 0:
        show_what_next(out)
    return code


def run(command: list[str]) -> int:
    process = subprocess.Popen(command)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: process.send_signal(number))
    return process.wait()


def show_what_next(out: str) -> None:
    results = [json.loads(line) for line in Path(out, "results.jsonl").read_text().splitlines()]
    print()
    for result in results[:20]:
        scores = " then ".join(f"{trial['score']:.0%}" for trial in result["trials"])
        print(f"  {result['id']!r:<20} {result['status']:<7} visible tests passed: {scores}")
    telling = max(results, key=lambda result: (len(result["trials"]) > 1, result["status"]))
    show = shlex.join([os.path.relpath(MULLIGAN), "show", out, telling["id"]])
    print(f"\nRead its trials and reflections:\n  {show}")
    print(f"Solve your own tasks, written like {os.path.relpath(EXAMPLES)}:")
    print("  scripts/demo my-tasks.jsonl\nUse a stronger model:")
    print("  scripts/demo --model ollama_chat/qwen2.5-coder:7b --out runs/qwen")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
