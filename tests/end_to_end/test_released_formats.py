"""What the first release stored must open whole. The model was scripted."""

import json
import shutil

import pytest

from mulligan.orchestrator.running.grading import GradingPlan
from mulligan.orchestrator.tasks.taskset import TaskSet
from mulligan.workers.settings import Settings
from support.interface import FIXTURES
from support.releases import load_redis
from support.tasks import right_answer

LESSON = "When a length is even, take the mean of both middle values."


@pytest.fixture(params=["format-1"])
def stored(request, project):
    shutil.copytree(FIXTURES / request.param, project.folder, dirs_exist_ok=True)
    project.use_default_sandbox()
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


def test_a_run_in_redis_goes_on_and_its_lessons_are_there(stored, fleet, serve):
    server = serve(right_answer)
    load_redis(fleet.redis.client, stored.folder)
    (run,) = (each["run"] for each in fleet.status()["runs"])

    fleet.mulligan("resume", run, "--max-tokens-total", "none", "--api-base", server.url)
    fleet.worker("--pool", "model")
    fleet.wait(run)

    summary = stored.json("summary.json")
    assert (summary["solved"], summary["usage"]["calls"], len(server.requests)) == (3, 5, 2)
    assert [each["text"] for each in stored.lessons("--redis", fleet.redis.url)] == [LESSON]


def test_an_ablation_with_frozen_lessons_takes_another_arm(stored, serve):
    server = serve(right_answer)
    command = ["ablate", "tasks.jsonl", "--model", "scripted", "--api-base", server.url]

    stored.mulligan(
        *command,
        "--out",
        "ablation",
        "--arms",
        "single,retry",
        "--memory",
        "frozen",
        "--home",
        "home",
    )

    figures = json.loads(stored.mulligan("compare", "ablation", "--json").stdout)
    assert [each["solved_share"] for each in figures["arms"]] == [1 / 3, 1]
    assert len(server.requests) == 2


def test_a_gradings_files_still_count_as_unchanged(stored):
    record = json.loads((stored.folder / "graded/run.json").read_text())

    with TaskSet(stored.folder / "benchmarks.jsonl") as tasks:
        plan = GradingPlan(tasks, stored.folder / "samples.jsonl", Settings(tests="given"))

    assert (tasks.digest, dict(plan.origin)) == (record["tasks"]["digest"], record["samples"])
    assert tasks.benchmarks == {"EvalPlus", "MBPP"}


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("finished/run.json", '"format": 1', '"format": 2', "has format 2"),
        ("finished/run.json", '"window"', '"novel": 1, "window"', "cannot read (novel"),
        ("finished/results.jsonl", '"format":1', '"format":2', "results.jsonl:1: damaged, or of a"),
        ("ablation/ablation.json", '"format": 1', '"format": 2', "has format 2"),
    ],
)
def test_what_a_later_version_wrote_is_refused_by_name(stored, name, old, new, cause):
    path = stored.folder / name
    path.write_text(path.read_text().replace(old, new))

    assert cause in stored.mulligan("report", path.parent, expect=2).stderr
