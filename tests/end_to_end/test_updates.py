"""`run --update`, through the command."""

import json
import shutil
import signal

import psutil

from support.batch_server import SERVERS
from support.fleet import repeats, to_every_process
from support.interface import FIXTURES
from support.model_server import HANG, fenced
from support.project import finish, wait_until
from support.tasks import adder, number_of, question, right_after_reflecting, right_answer


def numbered(*numbers):
    """As GSM8K has them, with no id."""
    return [{"question": f"What is twice {n}?", "answer": f"So.\n#### {2 * n}"} for n in numbers]


def test_a_new_row_costs_one_episode_though_the_run_was_killed_and_ids_are_row_numbers(
    project, serve
):
    hangs = [3]
    server = serve(lambda it: HANG if len(server.requests) in hangs else right_answer(it))
    project.write_tasks(*numbered(1, 2, 3))
    killed = project.start_run(server, "--concurrency", 1, "--price", "1,1")
    wait_until(lambda: len(server.requests) == 3)
    to_every_process(psutil.Process(killed.pid), "suspend", "kill")
    finish(killed, -signal.SIGKILL)
    project.write_tasks(*numbered(9, 2, 3))
    assert "With --update" in project.run(server, expect=2).stderr
    project.write_tasks(*numbered(8, 9, 2, 3))

    done = project.run(server, "--update", "--json")

    summary = json.loads(done.stdout)
    assert "2 found under another id" in done.stderr
    assert "superseded.jsonl" in done.stderr
    assert {it: result["answer"] for it, result in project.results().items()} == {
        "0": "16",
        "1": "18",
        "2": "4",
        "3": "6",
    }
    assert summary["usage"]["calls"] == len(server.requests) - 1 == 5
    assert round(summary["usage"]["cost"] * 1e6) == 5 * 110
    assert summary["set_aside"]["usage"]["calls"] == 1
    project.write_tasks(*numbered(7, 8, 9, 2, 3))
    rehearsed = project.run(server, "--update", "--dry-run").stdout
    assert "4 episodes kept" in rehearsed
    assert "1 episode to run from the start" in rehearsed
    assert len(project.lines()) == 4


def test_further_trials_go_by_what_steers_and_new_hidden_tests_cost_nothing(project, serve):
    def script(request):
        if request.role == "tests":
            return f"assert add{number_of(request)}(1) == {number_of(request) + 1}"
        if number_of(request) == 1:  # it passes the visible test, and fails the grade
            return fenced("def add1(x):\n    return 2")
        return right_after_reflecting(request)

    server = serve(script)
    tasks = [adder(1), adder(2), adder(3) | {"tests": [], "entry_point": "add3"}]
    project.write_tasks(*tasks)
    project.run(server, "--max-trials", 1)
    assert "With --update" in project.run(server, "--max-trials", 3, expect=2).stderr

    project.run(server, "--max-trials", 3, "--update")

    found = {it: (each["status"], len(each["trials"])) for it, each in project.results().items()}
    assert (found["add1"], found["add2"], found["add3"][0]) == (
        ("failed", 1),
        ("solved", 2),
        "solved",
    )
    assert project.results()["add3"]["steered_by"] == "generated_tests"
    assert project.json("summary.json")["usage"]["calls"] == (calls := len(server.requests))
    assert project.json("summary.json")["first_try"] == 0

    project.write_tasks(tasks[0] | {"hidden_tests": ["assert add1(1) > 0"]}, *tasks[1:])
    done = project.run(server, "--max-trials", 3, "--update")

    assert (project.results()["add1"]["status"], len(server.requests)) == ("solved", calls)
    assert "this score is too high" in done.stdout
    aside = [(each["why"], each["result"]["id"]) for each in project.lines("superseded.jsonl")]
    assert sorted(aside) == [("more_trials", "add2"), ("more_trials", "add3"), ("regraded", "add1")]


def test_a_collected_run_is_updated_on_the_fleet_within_one_budget(fleet, project, serve):
    server = serve(right_answer)
    project.write_tasks(*map(question, range(3)))
    run = fleet.submit(server, "--name", "nightly")
    fleet.mulligan("wait", run, "--out", "out", "--timeout", 0, expect=124)
    project.write_tasks(*map(question, range(2, 4)))
    flags = "--update", "--redis", fleet.redis.url, "--max-tokens-total"
    assert "Collect them first" in project.run(server, *flags, "none", expect=2).stderr
    fleet.worker("--pool", "model")
    fleet.wait(run)

    project.run(server, *flags, 330, expect=3)
    assert len(server.requests) == 3
    project.run(server, *flags, "none")

    assert (sorted(project.results()), repeats(server)) == (["q2", "q3"], 0)
    assert project.json("summary.json")["usage"]["calls"] == len(server.requests) == 4
    compared = project.mulligan("compare", "out", "out").stderr
    assert "changed or removed after 2 results" in compared
    assert "replies were lost" not in compared


def test_an_open_batch_outlasts_an_update_that_leaves_its_tasks_alone(project):
    with SERVERS["openai"](right_answer) as server:
        project.write_tasks(*numbered(1, 2))
        server.hold()
        stopped = project.start_run(server, "--batch")
        wait_until(lambda: server.batches and server.batches[0].looks)
        stopped.send_signal(signal.SIGTERM)
        finish(stopped, 143)
        server.go_on()
        project.write_tasks(*numbered(3, 1, 2))
        assert "would lose" in project.run(server, "--batch", "--update", expect=2).stderr
        project.write_tasks(*numbered(1, 2, 3))

        project.run(server, "--batch", "--update")

    assert (server.sizes, project.json("summary.json")["solved"]) == ([2, 1], 3)


def test_a_released_folder_takes_a_new_row_and_more_trials(project, serve):
    shutil.copytree(FIXTURES / "format-1", project.folder, dirs_exist_ok=True)
    project.use_default_sandbox()
    (project.folder / "stopped").rename(project.out)
    limit = project.json("run.json")["settings"]["max_trials"]
    spent = project.json("summary.json")["usage"]["calls"]
    rows = map(json.loads, (project.folder / "tasks.jsonl").read_text().splitlines())
    project.write_tasks(question(50), *rows)
    server = serve(right_answer)

    project.run(server, "--update", "--max-trials", limit + 1, "--max-tokens-total", "none")

    summary = project.json("summary.json")
    assert (summary["solved"], len(server.requests)) == (4, 3)
    assert summary["usage"]["calls"] == spent + 3
    project.mulligan("report", "out")
