"""Runs that a release stopped in mid-conversation, with a seed, and while doubting tests.

Each must end as it would have without the stop, and pay for no stored reply again.
"""

import json

import pytest

from mulligan.orchestrator.commands.export import export
from support.interface import FIXTURES
from support.project import finish
from support.releases import copy_release, load_redis
from support.stopped_runs import case_of, script

RELEASED = FIXTURES / "format-1-stopped"
UNINTERRUPTED = json.loads((RELEASED / "uninterrupted.json").read_text())


@pytest.fixture(autouse=True)
def stored(project):
    copy_release(RELEASED.name, project.folder)


def assert_ended_as_if_never_stopped(project, out, run, server):
    project.out = project.folder / out
    results = project.results()
    assert results.keys() == run["episodes"].keys()
    for task, expected in run["episodes"].items():
        result = results[task]
        assert expected == {
            "status": result["status"],
            "calls": result["usage"]["calls"],
            "answers": [trial["answer"] for trial in result["trials"]],
            "doubted_tests": result["doubted_tests"],
        }
        stored_replies = int(task.partition("-")[2]) - 1
        new_calls = [each for each in server.requests if case_of(each) == task]
        assert len(new_calls) == expected["calls"] - stored_replies


@pytest.mark.parametrize(
    ("name", "out"), [*((each, each) for each in UNINTERRUPTED), ("environment", "killed")]
)
def test_a_stopped_folder_resumes_without_paying_again(project, serve, name, out):
    server, run = serve(script), UNINTERRUPTED[name]
    model = ["--model", "scripted", "--api-base", server.url]

    project.mulligan("run", f"{name}.jsonl", *model, *run["flags"].split(), "--out", out)

    assert_ended_as_if_never_stopped(project, out, run, server)
    assert len(project.json("run.json")["kind_versions"]) == 1  # it kept its prompts
    export(project.out, "rollouts", rollouts := project.folder / "rollouts.jsonl", None)
    rows = list(map(json.loads, rollouts.read_text().splitlines()))
    for task, result in project.results().items():
        turns = sum(len(each["valid_turns"]) for each in rows if each["id"] == task)
        assert turns == result["usage_by_role"]["actor"]["calls"]


def test_runs_that_were_left_in_redis_go_on_without_paying_again(project, fleet, serve):
    server = serve(script)
    load_redis(fleet.redis.client, project.folder)
    for run in UNINTERRUPTED.values():
        fleet.mulligan("resume", run["run"], "--api-base", server.url)

    fleet.worker("--allow-import", "world", "--sandbox-reuse", 50)

    for name, run in UNINTERRUPTED.items():
        out = f"collected-{name}"
        finish(project.start("wait", run["run"], "--redis", fleet.redis.url, "--out", out))
        assert_ended_as_if_never_stopped(project, out, run, server)


@pytest.mark.parametrize(("name", "out"), [("doubting", "doubting"), ("environment", "killed")])
def test_an_update_that_renames_every_task_pays_for_no_stored_reply(project, serve, name, out):
    server, run = serve(script), UNINTERRUPTED[name]
    rows = map(json.loads, (project.folder / f"{name}.jsonl").read_text().splitlines())
    project.write_tasks(*(row | {"id": f"new-{row['id']}"} for row in rows))
    project.out = project.folder / out

    project.run(server, *run["flags"].split(), "--out", out, "--update")

    found = {
        it[4:]: (each["status"], each["usage"]["calls"]) for it, each in project.results().items()
    }
    assert found == {it: (each["status"], each["calls"]) for it, each in run["episodes"].items()}
    stored = sum(int(task.partition("-")[2]) - 1 for task in found)
    assert len(server.requests) == sum(calls for _, calls in found.values()) - stored
