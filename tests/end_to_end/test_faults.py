"""After each fault there is one result for each episode, and only calls in flight were repeated."""

import itertools
import shutil
import socket
import subprocess
import tempfile
import threading
import time

import pytest

from support.fleet import Fleet, assert_all_solved_once, repeats, to_every_process
from support.model_server import DROP, HANG, Failure, fenced
from support.project import finish, is_model_worker, to_each, wait_until
from support.services import AS_ROOT, DockerEngine, Link
from support.tasks import adder, number_of, question, right_after_reflecting, right_answer

LEASE_SECONDS = 3


class Gate:
    """Holds back every reply after the first few, until it is opened."""

    def __init__(self, script, after):
        self._script = script
        self._passes = threading.Semaphore(after)
        self._opened = threading.Event()
        self.open = self._opened.set

    def __call__(self, request):
        if not self._passes.acquire(blocking=False):
            self._opened.wait(200)
        return self._script(request)


def slow_adder(n, slow_for):
    body = f"time.sleep(6 * (x == {slow_for})); return x + {n}"
    return fenced(f"import time\ndef add{n}(x):\n    {body}")


def test_kill_9_of_a_worker_in_each_stage(fleet, project, serve):
    hangs = {(0, "tests"), (1, "actor"), (2, "reflector")}

    def script(request):
        n = number_of(request)
        if (n, request.role) in hangs:
            return HANG
        if request.role == "tests":
            return "assert add0(1) == 1"
        if n <= 2:
            return right_after_reflecting(request)
        wait_until(lambda: server.of("reflector"))  # or these two could take every core first
        return slow_adder(n, {3: 1, 4: 1000}[n])

    server = serve(script)
    project.write_tasks(adder(0) | {"tests": [], "entry_point": "add0"}, *map(adder, range(1, 5)))
    doomed, run = fleet.worker(), fleet.submit(server, "--lease", LEASE_SECONDS)
    stages = ["model/act", "model/reflect", "model/tests", "sandbox/evaluate", "sandbox/grade"]
    wait_until(lambda: fleet.stages_in_flight(run) == stages and len(server.requests) == 6)

    to_every_process(doomed, "suspend", "kill")
    hangs.clear()
    fleet.worker()
    fleet.wait(run)

    assert_all_solved_once(project, 5)
    assert repeats(server) == 3


def test_a_frozen_worker_that_wakes_after_its_lease_changes_nothing(fleet, project, serve):
    thawed = threading.Event()

    def script(request):
        late = request is server.requests[0]
        return thawed.wait(200) and "Answer: stale" if late else right_answer(request)

    server = serve(script)
    project.write_tasks(question(1))
    frozen = fleet.worker("--pool", "model", "--log-level", "info")
    run = fleet.submit(server, "--lease", LEASE_SECONDS)
    wait_until(lambda: server.requests)
    to_every_process(frozen, "suspend")
    fleet.worker("--pool", "model")
    wait_until(lambda: fleet.ledger(run).status().uncollected)

    thawed.set()
    to_every_process(frozen, "resume")
    wait_until(lambda: "stage done" in frozen.log.read_text())
    fleet.wait(run)

    assert_all_solved_once(project, 1)
    assert (len(server.requests), project.json("summary.json")["usage"]["calls"]) == (2, 2)


def test_a_call_that_outlasts_a_lease_is_not_taken_for_dead(fleet, project, serve):
    server = serve(lambda request: time.sleep(1.5 * LEASE_SECONDS) or right_answer(request))
    project.write_tasks(question(1))
    for _ in range(2):
        fleet.worker("--pool", "model")

    fleet.wait(fleet.submit(server, "--lease", LEASE_SECONDS))

    assert_all_solved_once(project, 1)
    assert len(server.requests) == 1


def test_redis_killed_and_restarted_from_its_log(fleet, project, serve):
    gate = Gate(right_after_reflecting, after=10)
    server = serve(gate)
    project.write_tasks(*map(adder, range(12)))
    fleet.worker()
    waiting = fleet.start_waiting(fleet.submit(server, "--concurrency", 4))
    wait_until(lambda: len(server.requests) == 14 and (project.out / "log.jsonl").exists())

    fleet.redis.kill()
    gate.open()
    time.sleep(3)
    fleet.redis.start()
    finish(waiting)

    assert_all_solved_once(project, 12)
    assert repeats(server) == 0


def test_a_private_redis_that_is_killed_is_restarted(project, serve):
    gate = Gate(right_answer, after=3)
    server = serve(gate)
    project.write_tasks(*map(question, range(9)))
    process = project.start_run(server, "--concurrency", 2)
    wait_until(lambda: len(server.requests) == 5)

    (redis,) = project.processes(lambda each: each.name().endswith("-server"))
    redis.kill()
    gate.open()

    assert "Redis died" in finish(process).stderr
    assert_all_solved_once(project, 9)
    assert (repeats(server), project.processes()) == (0, [])


def test_an_attached_run_outlives_a_redis_that_forgets_everything(fleet, project, serve):
    gate = Gate(right_answer, after=4)
    server = serve(gate)
    project.write_tasks(*map(question, range(9)))
    fleet.worker("--pool", "model")
    process = project.start_run(server, "--redis", fleet.redis.url, "--concurrency", 2)
    wait_until(lambda: len(server.requests) == 6 and len(project.lines()) == 4)

    fleet.redis.client.flushall()
    gate.open()

    assert "lost the run" in finish(process).stderr
    assert_all_solved_once(project, 9)
    assert repeats(server) <= 2


def test_a_budget_holds_though_redis_and_then_the_command_forget(start_redis, project, serve):
    def script(request):
        if len(server.requests) in (8, 15):  # in mid-episode, and with this call in flight
            fleet.redis.kill()
            fleet.redis.start()
        return "Answer: -1"

    fleet, server = Fleet(project, start_redis("--appendonly", "no")), serve(script)
    project.write_tasks(*map(question, range(9)))
    fleet.worker("--pool", "model")
    flags = ["--concurrency", 1, "--max-tokens-total", 22 * 110 + 100]

    said = project.run(server, "--redis", fleet.redis.url, *flags, expect=3).stderr
    project.run(server, *flags, expect=3)

    assert said.count("lost the run") == 2
    assert len(server.requests) == project.json("summary.json")["usage"]["calls"] == 22


def test_too_few_replicas_and_then_a_failover_under_a_narrow_acl(start_redis, project, serve):
    user = ["--user", "ours", "on", ">a-password", "~mulligan*", "+@all", "-@dangerous"]
    old = start_redis(*user, "--repl-diskless-sync-delay", 0)
    new, link = start_redis(*user, "--replicaof", "127.0.0.1", old.port), Link(old.port)
    url, passes = link.url.replace("//", "//ours:a-password@"), threading.Semaphore(2)
    server = serve(lambda request: passes.acquire(timeout=200) and right_answer(request))
    project.write_tasks(*map(question, range(9)))
    fleet = Fleet(project, old)
    worker = fleet.worker("--pool", "model", url=url)
    process = project.start_run(server, "--redis", url, "--concurrency", 2)
    wait_until(lambda: len(server.requests) == 4)

    old.client.config_set("min-replicas-to-write", 2)
    passes.release(2)
    assert any("waiting for Redis: NOREPLICAS" in line for line in process.stderr)
    assert "NOREPLICAS" in fleet.status()["problems"][0]
    old.client.config_set("min-replicas-to-write", 0)
    wait_until(lambda: len(server.requests) == 6)
    wait_until(lambda: new.client.info("replication")["master_link_status"] == "up")
    old.client.execute_command("FAILOVER")
    wait_until(lambda: new.client.info("replication")["role"] == "master")
    link.port = new.port  # the connections that are open stay with the old primary
    passes.release(5)
    finish(process)

    assert_all_solved_once(project, 9)
    assert (len(server.requests), project.json("summary.json")["usage"]["calls"]) == (9, 9)
    assert "died" not in worker.log.read_text()


def test_a_redis_that_fills_up_lets_episodes_end_one_at_a_time(fleet, project, serve):
    gate = Gate(right_after_reflecting, after=0)
    server = serve(gate)
    project.write_tasks(*map(adder, range(3)))
    fleet.worker()
    flags = ["--redis", fleet.redis.url, "--memory", "shared"]
    process = project.start_run(server, *flags)
    wait_until(lambda: len(server.requests) == 3)

    fleet.redis.client.config_set("maxmemory", 1)
    gate.open()

    said = finish(process).stderr
    assert ("reached its maxmemory" in said, "no worker" in said) == (True, False)
    assert_all_solved_once(project, 3)
    tasks_in_turn = [n for n, _ in itertools.groupby(map(number_of, server.requests[3:]))]
    assert (sorted(tasks_in_turn), repeats(server)) == ([0, 1, 2], 0)


def test_a_live_runs_folder_is_copied_and_then_lost(fleet, project, serve):
    gate = Gate(right_answer, after=2)
    server = serve(gate)
    project.write_tasks(*map(question, range(5)))
    fleet.worker("--pool", "model")
    run = fleet.submit(server, "--concurrency", 1)
    first = fleet.start_waiting(run)
    wait_until(lambda: len(project.lines()) == 2 and not fleet.ledger(run).status().uncollected)

    shutil.copytree(project.out, project.folder / "copy")
    copy = project.run(server, "--redis", fleet.redis.url, "--out", "copy", expect=2)
    shutil.rmtree(project.out)
    assert "right now" in copy.stderr
    assert f"mulligan wait {run} --take-over" in finish(first, 1).stderr
    assert not project.out.exists()
    gate.open()

    said = fleet.mulligan("wait", run, "--out", "out", "--take-over", expect=1).stderr
    assert "lacks 2 episodes" in said
    assert (sorted(project.results()), fleet.ledger(run).status().pending) == (
        ["q2", "q3", "q4"],
        0,
    )
    project.run(server)
    assert_all_solved_once(project, 5)
    assert len(server.requests) == project.json("summary.json")["usage"]["calls"] == 7


def test_prompts_that_always_fail_and_a_kinds_own_redis_error_end_in_error(project, serve):
    (project.folder / "cached.py").write_text(
        "import redis, sys\nfrom mulligan import Evaluation, Kind\n"
        "class Cached(Kind):\n"
        "    def evaluate(self, task, attempt, tools):\n"
        "        if task.prompt == 'cache': raise redis.ConnectionError('my cache is down')\n"
        "        if task.prompt == 'exit': sys.exit('no licence')\n"
        "        return Evaluation(passed=True, score=1)\n"
    )
    broken, checks = "poison", ["OK", Failure(400, "The messages must have the word 'json'.")]

    def script(request):
        if broken in request.text:
            return Failure(500)
        return checks.pop() if "one word OK" in request.text else "Answer: 1"

    server = serve(script)
    prompts = ["good", "cache", "exit", "poison 1", "poison 2"]
    project.write_tasks(*({"id": each, "prompt": each} for each in prompts))
    flags = ["--kind", "cached:Cached", "--wait-for-model", 0.5, "--concurrency", 1]

    project.run(server, *flags, expect=1)

    errors = [project.results()[each]["error"] for each in prompts]
    assert errors[:3] == [
        None,
        "internal error: ConnectionError: my cache is down",
        "internal error: SystemExit: no licence",
    ]
    assert ["it went wrong" in each for each in errors[3:]] == [True, True]
    assert project.json("summary.json")["usage"]["calls"] == 4  # with the check that was answered
    broken = ""
    assert "gave up after" in project.run(server, *flags, expect=1).stderr
    assert project.json("summary.json")["pending"] == 2


def test_the_link_to_redis_cut_for_longer_than_a_lease(fleet, project, serve):
    gate, link = Gate(right_after_reflecting, after=10), Link(fleet.redis.port)
    server = serve(gate)
    project.write_tasks(*map(adder, range(12)))
    fleet.worker(url=link.url)
    process = project.start_run(
        server, "--redis", link.url, "--concurrency", 4, "--lease", LEASE_SECONDS
    )
    wait_until(lambda: len(server.requests) == 14)

    with link.cut():
        gate.open()
        time.sleep(LEASE_SECONDS + 2)
    finish(process)

    assert_all_solved_once(project, 12)
    assert repeats(server) <= 4


@pytest.mark.parametrize("fate", ["twice", "lost"])
def test_messages_that_come_twice_or_never(fleet, project, serve, fate):
    messages, lock = itertools.count(), threading.Lock()
    side = socket.create_connection(("127.0.0.1", fleet.redis.port))

    def tamper(chunk):
        if not chunk.startswith(b"*3\r\n$5\r\nLPUSH"):
            return chunk
        number = next(messages)
        if fate == "lost":
            return chunk if number % 3 == 2 else chunk.replace(b"mulligan.", b"nowhere..", 1)
        with lock:
            side.sendall(chunk)
            side.recv(100)
        return chunk

    server = serve(right_after_reflecting)
    project.write_tasks(*map(adder, range(6)))
    fleet.worker(url=Link(fleet.redis.port, tamper).url)

    fleet.wait(fleet.submit(server))

    assert next(messages) >= 18
    assert_all_solved_once(project, 6)
    assert repeats(server) == 0


def test_the_docker_engine_restarted_under_an_evaluation(fleet, project, serve):
    project.use_default_sandbox()
    server = serve(lambda request: slow_adder(number_of(request), 1))
    project.write_tasks(adder(1), adder(2))
    engine = DockerEngine(tempfile.mkdtemp(prefix="mulligan-engine-"))
    try:
        worker = fleet.worker("--sandbox", "docker", DOCKER_HOST=engine.url)
        run = fleet.submit(server)
        wait_until(lambda: "sandbox/evaluate" in fleet.stages_in_flight(run))
        time.sleep(1)

        engine.stop()
        wait_until(lambda: "no engine answers" in str(fleet.status(run)["problems"]))
        engine.start()
        fleet.wait(run)
        worker.terminate()
        worker.wait()
    finally:
        engine.remove()

    assert_all_solved_once(project, 2)
    assert [len(each["trials"]) for each in project.lines()] == [1, 1]
    assert len(server.requests) == 2


@pytest.mark.parametrize("shared", [False, True])
def test_a_full_disk_under_the_run_folder(fleet, project, serve, shared):
    server = serve(lambda request: "Hm. " * 500 + right_answer(request))
    project.write_tasks(*map(question, range(150)))
    flags = ["--concurrency", 4, *(["--redis", fleet.redis.url] if shared else [])]
    if shared:
        fleet.worker("--pool", "model", "--concurrency", 4)
    project.out.mkdir()
    mount = [*AS_ROOT, "mount", "-t", "tmpfs", "tmpfs", project.out, "-o"]
    subprocess.run([*mount, "size=300k"], check=True)
    try:
        assert "No space left" in project.run(server, *flags, expect=1).stderr
        subprocess.run([*mount, "remount,size=50m"], check=True)
        project.run(server, *flags)

        assert_all_solved_once(project, 150)
        assert repeats(server) <= 4
    finally:
        subprocess.run([*AS_ROOT, "umount", "--lazy", project.out], check=True)


def test_a_task_that_kills_its_worker_ends_in_error_and_takes_no_other_along(project, serve):
    def script(request):
        time.sleep(0.3)
        if "twice 0?" not in request.text:
            return right_answer(request)
        to_each(project.processes(is_model_worker), "kill")
        return DROP

    server = serve(script)
    project.write_tasks(*map(question, range(12)))

    project.run(server, "--concurrency", 6, expect=1)

    results = project.results()
    assert results.pop("q0")["error"] == "its worker died 4 times"
    assert [each["status"] for each in results.values()] == ["solved"] * 11
