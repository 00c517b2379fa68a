import asyncio
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas
import psutil
import pytest

import mulligan
from support.fleet import repeats
from support.model_server import Failure
from support.project import wait_until
from support.tasks import question, right_answer
from support.warm import WARM

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    for name, value in WARM.items():
        monkeypatch.setenv(name, value)


def test_a_list_of_dicts_gives_typed_results_and_the_same_call_resumes(serve):
    server = serve(right_answer)
    tasks = [{"question": f"What is twice {n}?", "answer": 2} for n in (1, 2)]

    async def as_in_a_notebook(**more):
        return mulligan.run(tasks, model="m", api_base=server.url, strategy="single", **more)

    first, second = asyncio.run(as_in_a_notebook(limit=1)), asyncio.run(as_in_a_notebook())

    assert [(each.id, each.status) for each in second.results] == [("1", "solved"), ("2", "failed")]
    assert (first.folder, second.summary["first_try"], len(server.requests)) == (
        second.folder,
        0.5,
        2,
    )


def test_results_arrive_while_the_run_goes_on_and_closing_stops_it(project, serve):
    server = serve(only_the_first(released := threading.Event()))
    results = mulligan.stream(map(question, (1, 2)), model="m", api_base=server.url, out="out")

    assert next(results).id == "q1"
    results.close()

    assert project.json("summary.json")["pending"] == 1
    released.set()


def test_a_whole_runs_results_are_in_the_order_of_the_tasks(serve):
    tasks = map(question, range(6))
    options = {"api_base": serve(right_answer).url, "shuffle": 1, "concurrency": 1}

    run = mulligan.run(tasks, model="m", **options)

    assert [each.id for each in run.results] == [f"q{n}" for n in range(6)]


def test_bad_input_and_a_spent_budget_are_exceptions(serve):
    options = {"model": "m", "api_base": serve(right_answer).url, "concurrency": 1}
    with pytest.raises(mulligan.InputError, match=r"^tasks:2: the field `question`"):
        mulligan.run([question(1), {"answer": 2}], **options)
    with pytest.raises(mulligan.InputError, match="no option `trials`"):
        mulligan.run([question(1)], trials=2, **options)
    with pytest.raises(mulligan.RunStoppedError, match="--max-tokens-total") as stop:
        mulligan.run(map(question, range(9)), max_tokens_total=500, **options)

    copy = pickle.loads(pickle.dumps(stop.value))
    assert (str(copy), copy.why, copy.run) == (str(stop.value), "budget", stop.value.run)
    assert copy.cause == copy.run.summary["stopped"]["cause"]
    assert 0 < len(copy.run.results) == 9 - copy.run.summary["pending"] < 9


def test_update_needs_a_folder_and_runs_only_the_new_task(serve):
    server = serve(right_answer)
    options = {"model": "m", "api_base": server.url, "update": True}
    with pytest.raises(mulligan.InputError, match="needs `out`"):
        mulligan.run([question(2)], **options)
    mulligan.run([question(2)], out="out", **options)

    results = mulligan.stream([question(1), question(2)], out="out", **options)

    assert (sorted(each.id for each in results), len(server.requests)) == (["q1", "q2"], 2)


def only_the_first(released):
    return lambda each: ("twice 1" in each.text or released.wait(99)) and right_answer(each)


def commands(project):
    mark = "mulligan.orchestrator.child"
    own = psutil.Process().children()
    return project.processes(lambda it: it in own and mark in " ".join(it.cmdline()))


def test_a_folder_opens_during_its_run_and_a_killed_command_gives_the_partial_run(project, serve):
    server = serve(only_the_first(released := threading.Event()))
    options = {"model": "m", "api_base": server.url, "out": "out"}
    with ThreadPoolExecutor() as threads:
        call = threads.submit(mulligan.run, [question(1), question(2)], **options)
        wait_until(lambda: project.lines())
        so_far, state = mulligan.open("out"), mulligan.status(project.out)["state"]
        (command,) = commands(project)
        command.kill()
        error = call.exception()
    released.set()

    assert (state, [each.id for each in so_far.results]) == ("running", ["q1"])
    assert (so_far.summary["pending"], so_far.summary["first_try"]) == (1, 0.5)
    assert (error.why, error.run.results) == ("fault", so_far.results)


CALLER = """
import os, signal, sys, time, mulligan
signal.signal(signal.SIGTERM, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
results = mulligan.stream("tasks.jsonl", model="m", api_base=sys.argv[1], out="out", rpm=1)
next(results)
if fork := os.fork():
    print(fork, flush=True)
time.sleep(99)
"""


def test_a_killed_caller_leaves_nothing_behind_though_its_fork_lives_on(project, serve):
    server = serve(right_answer)
    project.write_tasks(question(1), question(2))
    (scratch := project.folder / "tmp").mkdir()
    project.start_cold()  # a warm process would inherit no signal's handling
    environment = project.environment | {"TMPDIR": str(scratch)}
    words = [sys.executable, "-c", CALLER, server.url]
    with subprocess.Popen(words, env=environment, stdout=subprocess.PIPE) as caller:
        fork = int(caller.stdout.readline())
        caller.kill()

    wait_until(lambda: {each.pid for each in project.processes()} == {fork, os.getpid()}, 30)
    os.kill(fork, signal.SIGKILL)

    summary = project.json("summary.json")
    assert (summary["solved"], summary["stopped"]["why"]) == (1, "interrupted")
    assert not list(scratch.iterdir())


def test_answers_are_graded_compared_exported_and_put_in_a_frame(project, capsys, monkeypatch):
    tasks = pandas.DataFrame([question(n) | {"topic": "=sums"} for n in (1, 2)])
    replies = [{"id": "q1", "reply": "Answer: 2"}, {"id": "q2", "reply": "Answer: =5"}]

    half = mulligan.grade(tasks, pandas.DataFrame(replies), out="-half")
    again = mulligan.grade(tasks, half, out="again")

    frame = half.to_pandas()
    shown = frame[["id", "status", "extra.topic"]].to_numpy().tolist()
    assert shown == [["q1", "solved", "=sums"], ["q2", "failed", "=sums"]]
    empty = mulligan.Run(half.folder, half.summary, []).to_pandas()
    assert (list(empty), frame["cost"].dtype) == (list(frame)[:-1], "float64")
    assert mulligan.open(half) == half
    found = mulligan.compare(half, again, html="page.html")
    assert (found["difference"], found["b"]["solved_share"]) == (0, 0.5)
    assert (project.folder / "page.html").exists()
    assert len(mulligan.export(half, "samples", out="s.jsonl").read_text().splitlines()) == 2
    assert "Exported 2 samples" in capsys.readouterr().err
    with pytest.raises(mulligan.InputError, match="is a part of the run"):
        mulligan.export(half, "samples", out=half.folder / "results.jsonl")
    with pytest.raises(mulligan.InputError, match="did you mean samples"):
        mulligan.export(half, "sample", out="s.jsonl")
    with pytest.raises(RuntimeError, match="nowhere/s: No such file"):
        mulligan.export(half, "samples", out="nowhere/s")
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        half.to_pandas()


def test_the_files_of_a_dict_are_found_from_the_working_folder(project):
    (project.folder / "data.txt").write_text("7")
    task = {"id": "a", "prompt": "Write f().", "files": ["data.txt"], "tests": ["assert f() == 7"]}
    answer = {"id": "a", "solution": "def f(): return int(open('data.txt').read())"}

    run = mulligan.grade([task], [answer], out="out", sandbox="bubblewrap")

    assert run.summary["solved"] == 1


def test_an_ablation_that_stops_names_its_arm_and_never_says_that_nothing_was_spent(serve):
    missing = {"large"}

    def script(request):
        gone = Failure(404, "The model does not exist", "model_not_found")
        return gone if request.body["model"] in missing else right_answer(request)

    server = serve(script)
    options = {"arms": ["single"], "models": ["small", "large"], "api_base": server.url}
    with pytest.raises(mulligan.RunStoppedError) as stop:
        mulligan.ablate([question(1)], out="out", **options)
    missing.clear()

    arms = mulligan.ablate([question(1)], out="out", **options)

    assert (stop.value.why, stop.value.run.folder) == ("misconfigured", arms["single@large"].folder)
    solved = {name: run.summary["solved"] for name, run in arms.items()}
    assert solved == {"single@small": 1, "single@large": 1}
    assert mulligan.compare("out")["paid"]["calls"] == 2


def test_a_named_run_is_submitted_once_waited_for_cancelled_and_resumed(project, fleet, serve):
    server = serve(only_the_first(released := threading.Event()))
    there = {"redis": fleet.redis.url}
    tasks, options = [question(1), question(2)], {"model": "m", "api_base": server.url, **there}

    run = mulligan.submit(tasks, name="nightly", **options)
    assert mulligan.submit(tasks, name="nightly", **options) == run
    with pytest.raises(TimeoutError):
        mulligan.wait(run, out="out", timeout=0, **there)
    mulligan.cancel(run, **there)
    with pytest.raises(mulligan.RunStoppedError) as stop:
        mulligan.wait("nightly", out="out", **there)
    assert (stop.value.why, stop.value.run.summary["pending"]) == ("cancelled", 2)
    assert mulligan.status(run, **there)["state"] == "cancelled"
    mulligan.resume(run, **there)
    released.set()
    fleet.worker()

    whole = mulligan.wait("nightly", out="out", **there)

    assert [each.id for each in whole.results] == ["q1", "q2"]
    assert (len(server.requests), repeats(server)) == (2, 0)


def test_the_manuals_examples_work(project, fleet, serve, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", project.folder / "examples")
    server = serve(lambda _: "```python\ndef f(): pass\n```\nAnswer: Oslo")
    variables = {"MULLIGAN_API_BASE": server.url, "MULLIGAN_MAX_TRIALS": "1"}
    for name, value in (project.environment | variables).items():
        monkeypatch.setenv(name, value)

    for block in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/reference/python.md").read_text(), re.S
    ):
        if "mulligan.submit" in block:
            fleet.worker()
            monkeypatch.setenv("MULLIGAN_REDIS", fleet.redis.url)
        exec(block, {})

    printed = capsys.readouterr().out.splitlines()
    assert (printed[0], printed[-1]) == ("1.0 Oslo", "<Run runs/nightly-1: 0 of 4 solved>")
    assert any(line.startswith("budget ") for line in printed)
    assert mulligan.open("runs/capped").summary["complete"]
