"""Checks the whole path on a HumanEval file: every reference is solved, and `pass` solves none.

    benchmarks/run scripted_humaneval HumanEval.jsonl.gz [options of `mulligan run`]

The model is scripted, so these counts test Mulligan and say nothing of any model.
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from common import Row, read_rows

from support.model_server import ModelServer, Request, fenced
from support.project import Project


def solved(path: Path, rows: list[Row], body: Callable[[Row], str]) -> int:
    def script(request: Request) -> str:
        row = next(row for row in rows if row["prompt"].strip() in request.text)
        if request.role == "tests":
            return "assert callable({0}) or {0}()".format(row["entry_point"])
        return fenced(row["prompt"] + body(row))

    with tempfile.TemporaryDirectory() as folder, ModelServer(script) as server:
        project = Project(Path(folder))
        shutil.copy(path, project.folder / "tasks.jsonl")
        project.run(server, *sys.argv[2:])
        return int(project.json("summary.json")["solved"])


def main() -> int:
    path = Path(sys.argv[1])
    rows = read_rows(path)
    as_expected = True
    for name, body, expected in (
        ("references", lambda row: row["canonical_solution"], len(rows)),
        ("pass", lambda _: "    pass", 0),
    ):
        began = time.monotonic()
        count = solved(path, rows, body)
        print(f"{name}: {count} of {len(rows)} solved, in {time.monotonic() - began:.0f} s")
        as_expected &= count == expected
    return 0 if as_expected else 1


if __name__ == "__main__":
    sys.exit(main())
