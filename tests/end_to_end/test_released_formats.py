"""What earlier releases stored must open whole. The fixtures' model was scripted."""

import json
import shutil
from pathlib import Path

import pytest

from support.tasks import right_answer

LESSON = "When a length is even, take the mean of both middle values."


@pytest.fixture(params=["format-1"])
def stored(request, project):
    shutil.copytree(
        Path(__file__).parents[1] / "fixtures" / request.param, project.folder, dirs_exist_ok=True
    )
    return project


def test_a_finished_run_is_shown_reported_compared_and_exported(stored):
    shown = stored.mulligan("show", "finished", "median", "--prompts").stdout
    stored.mulligan("report", "finished")
    compared = json.loads(stored.mulligan("compare", "finished", "finished", "--json").stdout)
    repairs = stored.mulligan("export", "finished", "--as", "chat").stdout.splitlines()

    assert all(each in shown for each in ("Trial 2: passed", "[reflect.1] user", LESSON))
    assert "3 of 4; 95% interval" in (stored.folder / "finished/report.html").read_text()
    assert (compared["tasks"], compared["left_out"]["error"], compared["a"]["calls"]) == (3, 1, 8)
    assert len(repairs) == 1


def test_a_stopped_run_resumes_without_paying_again(stored, serve):
    server = serve(right_answer)
    stored.out = stored.folder / "stopped"

    stored.run(server, "--out", "stopped", "--max-tokens-total", "none")

    assert [[trial["passed"] for trial in each["trials"]] for each in stored.lines()].count(
        [False, True]
    ) == 1
    assert [request.role for request in server.requests] == ["actor", "actor"]
    assert stored.json("summary.json")["solved"] == 3


def test_an_export_and_a_home_hold_the_same_lessons(stored):
    stored.mulligan("memory", "import", "lessons.jsonl")

    exported = [
        json.loads(each) for each in (stored.folder / "lessons.jsonl").read_text().splitlines()
    ]
    for home in ("home", "data/mulligan"):
        again = stored.mulligan("memory", "export", "--home", home).stdout.splitlines()
        for old, new in zip(exported, map(json.loads, again), strict=True):
            assert [new[name] for name in old if name != "format"] == list(old.values())[1:]
    assert [(each["text"], each["helped"]) for each in exported] == [(LESSON, 1)]
