import os
import signal
import threading
from collections import Counter

import psutil
import pytest

from support.fleet import to_every_process
from support.model_server import HANG, fenced
from support.project import finish, is_model_worker, to_each, wait_until
from support.tasks import adder, number_of, right_adder, right_after_reflecting


class StallsOnRepairs:
    """Answers everything, except that repairs of the later tasks hang until it is mended."""

    mended = False

    def __call__(self, request):
        stalls = request.role == "actor" and request.is_repair and number_of(request) >= 3
        return HANG if stalls and not self.mended else right_after_reflecting(request)


def start_and_stall(project, serve):
    project.environment["MULLIGAN_SANDBOX"] = "docker"
    script = StallsOnRepairs()
    server = serve(script)
    project.write_tasks(*map(adder, range(8)))
    process = project.start_run(server, "--concurrency", 3)
    wait_until(lambda: len(server.requests) == 18 and len(project.lines()) == 3)
    script.mended = True
    return server, process


def assert_resumes_repeating_only_calls_in_flight(project, server):
    project.run(server, "--concurrency", 5)
    assert sorted(result["id"] for result in project.lines()) == [f"add{n}" for n in range(8)]
    assert {result["status"] for result in project.lines()} == {"solved"}
    answered = Counter(request.text for request in server.requests if request.answered)
    assert (len(answered), max(answered.values()), len(server.requests)) == (24, 1, 27)
    assert project.json("summary.json")["usage"]["calls"] == 24
    assert project.processes() == []
    assert project.containers() == []


def test_kill_9_of_every_process_repeats_only_calls_in_flight(project, serve):
    server, process = start_and_stall(project, serve)

    to_every_process(psutil.Process(process.pid), "suspend", "kill")
    finish(process, -signal.SIGKILL)
    with (project.out / "results.jsonl").open("a") as results:
        results.write('{"format": 1, "id": "add3", "sam')
    with max(project.out.rglob("*.aof"), key=os.path.getsize).open("ab") as log:
        log.write(bytes(512))  # as a power cut may leave it

    assert_resumes_repeating_only_calls_in_flight(project, server)


def test_kill_9_of_the_command_alone_takes_its_services_with_it(project, serve):
    project.start_cold()
    project.use_default_sandbox()
    server, process = start_and_stall(project, serve)

    process.kill()
    finish(process, -signal.SIGKILL)
    wait_until(lambda: not project.processes())
    project.environment["MULLIGAN_SANDBOX_REUSE"] = "50"

    assert_resumes_repeating_only_calls_in_flight(project, server)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_run_cleanly_and_it_resumes(project, serve, number):
    server, process = start_and_stall(project, serve)
    assert "in use" in project.run(server, expect=2).stderr

    os.killpg(process.pid, number)
    finish(process, 128 + number)

    assert project.processes() == []
    summary = project.json("summary.json")
    assert (summary["complete"], summary["solved"], summary["pending"]) == (False, 3, 5)
    assert (summary["usage"]["calls"], summary["solved_by_trial"][-1]) == (15, 3 / 8)
    assert_resumes_repeating_only_calls_in_flight(project, server)


def test_a_reply_that_arrives_while_stopping_is_kept(project, serve):
    may_answer = threading.Event()
    server = serve(lambda request: may_answer.wait(60) and right_adder(request))
    project.write_tasks(adder(1))
    process = project.start_run(server)
    wait_until(lambda: server.requests)

    to_each(project.processes(), "terminate")  # as a scheduler does
    wait_until(lambda: "Stopping" in (project.out / "log.jsonl").read_text())
    may_answer.set()
    finish(process, 143)
    project.run(server)

    assert len(server.requests) == 1
    assert project.results()["add1"]["status"] == "solved"


def test_an_interrupt_removes_a_container_that_is_still_running(project, serve):
    project.use_default_sandbox()
    server = serve(lambda _: fenced("def add1(x):\n    while True: pass"))
    project.write_tasks(adder(1))
    process = project.start_run(server, "--sandbox", "docker", "--timeout", 200)
    wait_until(lambda: server.requests and project.containers())

    process.send_signal(signal.SIGINT)
    finish(process, 130)

    assert project.containers() == []
    assert project.processes() == []


def test_a_run_grows_without_paying_twice_and_refuses_other_changes(project, serve):
    server, moved = serve(right_adder), serve(right_adder)
    project.write_tasks(*map(adder, range(3)))

    project.run(server, "--limit", 1, "--shuffle", 3)
    assert (len(server.requests), project.json("summary.json")["total"]) == (1, 1)
    project.run(moved, "--shuffle", 3, "--samples", 2)
    assert len(moved.requests) == 5
    same = ["--shuffle", 3, "--samples", 2]
    project.run(moved, *same)

    before = {path.name: path.read_bytes() for path in project.out.iterdir()}
    refusal = project.run(moved, *same, "--max-trials", 5, "--limit", 1, expect=2).stderr
    assert "--max-trials was 3, and is now 5" in refusal
    assert "--limit was not set, and is now 1" in refusal
    project.write_tasks(adder(0), adder(1) | {"prompt": "Other."}, adder(2))
    assert "changed add1" in project.run(moved, *same, expect=2).stderr
    assert {path.name: path.read_bytes() for path in project.out.iterdir()} == before
    assert (len(moved.requests), len(project.lines())) == (5, 6)


def test_a_worker_that_dies_is_replaced(project, serve):
    server = serve(lambda request: HANG if len(server.requests) == 1 else right_adder(request))
    project.write_tasks(adder(1))
    process = project.start_run(server)
    wait_until(lambda: server.requests)

    (worker,) = project.processes(is_model_worker)
    worker.kill()

    assert "model worker died" in finish(process).stderr
    assert project.results()["add1"]["status"] == "solved"
