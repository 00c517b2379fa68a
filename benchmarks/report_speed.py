"""How long Chromium takes to open a report of 10,000 tasks, made by repeating a run's episodes.

benchmarks/run report_speed RUN_FOLDER
"""

import itertools
import json
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from common import MULLIGAN, call, read_rows, write_rows
from playwright.sync_api import sync_playwright

TASKS = 10_000


def enlarge(source: Path, folder: Path) -> None:
    record = json.loads((source / "run.json").read_text())
    record["size"] = {"tasks": TASKS, "samples": 1, "exceptions": {}}
    (folder / "run.json").write_text(json.dumps(record))
    known = {it["episode"]["task_id"]: it for it in read_rows(source / "transcripts.jsonl")}
    results = itertools.cycle(read_rows(source / "results.jsonl"))
    copies = [(f"task-{number}", next(results)) for number in range(TASKS)]
    write_rows(folder / "results.jsonl", (result | {"id": name} for name, result in copies))
    transcripts = ((name, known[result["id"]]) for name, result in copies)
    renamed = (it | {"episode": it["episode"] | {"task_id": name}} for name, it in transcripts)
    write_rows(folder / "transcripts.jsonl", renamed)


with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
    enlarge(Path(sys.argv[1]), Path(name))
    began = time.monotonic()
    call(MULLIGAN, "report", name)
    path = Path(name, "report.html")
    print(f"Written in {time.monotonic() - began:.1f} s: {path.stat().st_size / 1e6:.1f} MB")
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    rounds = []
    for _ in range(5):
        page = browser.new_page()
        times = [time.monotonic()]
        page.goto(path.as_uri())
        page.locator("summary.line").first.wait_for()
        times.append(time.monotonic())
        page.get_by_role("searchbox").fill("no task holds this")
        page.get_by_text("0 of 0 shown", exact=True).wait_for()
        times.append(time.monotonic())
        rounds.append([after - before for before, after in itertools.pairwise(times)])
        page.close()
    opens, searches = map(statistics.median, zip(*rounds, strict=True))
    print(f"Median of 5: it opens in {opens:.2f} s, and searches every text in {searches:.2f} s")
