"""Fleets on a Redis Cluster, and on a primary that a sentinel watches."""

import json

import pytest

from mulligan.workers.fleet.connection import FLEET_TAG
from mulligan.workers.fleet.ledger import Ledger
from support.fleet import Fleet, repeats
from support.project import finish, wait_until
from support.replicated import Cluster, Watched
from support.tasks import adder, question, right_after_reflecting, right_answer


def solved_in(folder):
    path = folder / "results.jsonl"
    results = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    return sorted(each["id"] for each in results if each["status"] == "solved")


def assert_no_password(project, *said):
    files = [it for it in project.folder.rglob("*") if it.is_file()]
    for text in (*said, *(it.read_text(errors="replace") for it in files)):
        assert "p@ss" not in text
        assert "p%40ss" not in text


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The last test kills one of its nodes."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster.start()


@pytest.fixture
def watched(tmp_path_factory):
    with Watched(tmp_path_factory.mktemp("watched")) as watched:
        yield watched.start()


class Gates:
    """Of each ten questions, answers only the first few."""

    def __init__(self, few):
        self.few = few

    def __call__(self, request):
        answer = right_answer(request)
        wait_until(lambda: int(answer.split()[1]) // 2 % 10 < self.few)
        return answer


def start_runs(fleet, server, count):
    """Of nine questions each. It returns when two calls of each are held at the gates."""
    project, runs = fleet.project, []
    for n in range(count):
        project.write_tasks(*map(question, range(10 * n, 10 * n + 9)))
        runs.append(fleet.submit(server, "--concurrency", 2, "--lease", 6))
    worker = fleet.worker("--pool", "model", "--log-level", "debug")
    waiting = [project.start("wait", run, "--redis", fleet.redis.url, "--out", run) for run in runs]
    wait_until(lambda: all((project.folder / run / "log.jsonl").exists() for run in runs))
    wait_until(lambda: len(server.requests) == 5 * count)
    return runs, worker, waiting


def assert_each_solved_once(project, runs):
    for n, run in enumerate(runs):
        assert solved_in(project.folder / run) == [f"q{it}" for it in range(10 * n, 10 * n + 9)]


def test_every_command_works_on_a_cluster(cluster, project, serve):
    server = serve(right_after_reflecting)
    fleet, model = Fleet(project, cluster), ["--model", "scripted", "--api-base", server.url]
    project.write_tasks(adder(1))
    answer = {"id": "add1", "solution": "def add1(x): return x + 1"}
    (project.folder / "samples.jsonl").write_text(json.dumps(answer))
    (project.folder / "lessons.jsonl").write_text(json.dumps({"text": "Mind the signs."}))

    # These names put the run, its rate group and the queues on three different nodes.
    named = ["--name", "monday", "--rpm", 6000, "--rate-group", "shared"]
    run = fleet.submit(server, *named)
    assert fleet.submit(server, *named) == run
    assert len(set(map(cluster.holder_of, (f"{{{run}}}", "{shared}", FLEET_TAG)))) == 3
    fleet.mulligan("cancel", run)
    assert fleet.status(run)["state"] == "cancelled"
    fleet.mulligan("resume", run)
    cluster.primary.client.flushall()  # the roster is lost, and the run is not
    fleet.worker("--pool", "both")
    fleet.wait(run)
    fleet.mulligan("delete", run)
    assert not any(each.client.keys(f"*{run}*") for each in cluster.primaries)

    fleet.mulligan("memory", "import", "lessons.jsonl")
    fleet.mulligan("run", "tasks.jsonl", *model, "--memory", "shared", "--out", "shared")
    lessons = [each["text"] for each in project.lessons("--redis", cluster.url)]
    assert (len(lessons), "Mind the signs." in lessons) == (2, True)
    arms = ["--arms", "single,reflexion", "--memory", "frozen"]
    fleet.mulligan("ablate", "tasks.jsonl", *model, *arms, "--out", "arms")
    fleet.mulligan("grade", "tasks.jsonl", "samples.jsonl", "--out", "graded")

    for out in ("out", "shared", "arms/reflexion", "graded"):
        assert solved_in(project.folder / out) == ["add1"]
    status = fleet.status()
    assert (len(status["workers"]), status["problems"]) == (1, [])
    assert_no_password(project)


def test_kill_9_of_a_primary_under_a_sentinel(watched, project, serve):
    gates = Gates(3)
    server = serve(gates)
    runs, worker, (waiting,) = start_runs(Fleet(project, watched), server, 1)

    watched.let_the_replica_catch_up()
    watched.primary.kill()
    gates.few = 10
    watched.fail_over()

    assert_no_password(project, finish(waiting).stderr)
    assert_each_solved_once(project, runs)
    assert repeats(server) == 0
    assert "died" not in worker.log.read_text()


def test_kill_9_of_a_clusters_primary_whose_replica_is_behind(cluster, project, serve):
    gates = Gates(3)
    server = serve(gates)
    runs, worker, waiting = start_runs(Fleet(project, cluster), server, 3)
    assert {cluster.holder_of(f"{{{run}}}") for run in runs} == set(cluster.primaries)

    cluster.let_the_replica_catch_up()
    cluster.cut_the_replica_off()
    gates.few = 5
    wait_until(lambda: all(len(solved_in(project.folder / run)) == 5 for run in runs))
    wait_until(lambda: len(server.requests) == 21)
    cluster.primary.kill()
    gates.few = 8
    cluster.fail_over()
    # A run ends once its folder is whole, which may be before the lost episodes have run again.
    (lost,) = (run for run in runs if cluster.holder_of(f"{{{run}}}") is cluster.primary)
    ledger = Ledger(cluster.replica.client, lost)
    wait_until(lambda: (status := ledger.status()).waiting + status.active == 1)
    gates.few = 10

    said = [finish(each).stderr for each in waiting]
    assert_each_solved_once(project, runs)
    # Of one run: the two replies that the replica never got, and the two calls after them.
    assert 2 <= repeats(server) <= 4
    spent = [json.loads((project.folder / run / "summary.json").read_text()) for run in runs]
    assert sum(each["usage"]["calls"] for each in spent) == len(server.requests)
    assert "died" not in worker.log.read_text()
    assert_no_password(project, *said)
