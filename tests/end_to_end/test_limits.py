import threading
import time

import pytest

from support.fleet import assert_all_solved_once, repeats
from support.model_server import HANG, Failure, Text, as_json, completion
from support.project import wait_until
from support.tasks import adder, question, right_adder, right_answer


@pytest.mark.parametrize("limit", [("--rpm", 240), ("--tpm", 240 * 110)])
def test_a_rate_holds_across_workers(fleet, project, serve, limit):
    server = serve(right_answer)
    project.write_tasks(*map(question, range(25)))
    for _ in range(2):
        fleet.worker("--pool", "model")
    began = time.monotonic()

    fleet.wait(fleet.submit(server, *limit))

    assert_all_solved_once(project, 25)
    assert all(each.at - began >= n / 4 for n, each in enumerate(server.requests))


def test_every_worker_honours_one_retry_after(fleet, project, serve):
    def script(request):
        if request is server.requests[0]:
            return Failure(429, headers={"Retry-After": "6"})
        return time.sleep(1) or right_answer(request)

    server = serve(script)
    project.write_tasks(*map(question, range(12)))
    for _ in range(2):
        fleet.worker("--pool", "model", "--concurrency", 2)

    fleet.wait(fleet.submit(server))

    assert_all_solved_once(project, 12)
    assert server.requests[4].at - server.requests[0].at >= 6


def test_concurrency_comes_down_to_what_the_provider_takes(project, serve):
    places = threading.Semaphore(4)

    def script(request):
        if not places.acquire(blocking=False):
            return Failure(429)
        time.sleep(0.2)
        places.release()
        return right_answer(request)

    server = serve(script)
    project.write_tasks(*map(question, range(120)))

    project.run(server, "--concurrency", 32)

    assert_all_solved_once(project, 120)
    assert repeats(server) < 60


@pytest.mark.parametrize(("flag", "a_call"), [("--max-cost", 0.125), ("--max-tokens-total", 110)])
def test_a_budget_stops_the_run_and_holds_until_it_is_raised(project, serve, flag, a_call):
    server = serve(right_adder)
    project.write_tasks(*map(adder, range(12)))
    flags = ["--concurrency", 2, "--sandbox", "bubblewrap"]

    stopped = project.run(server, *flags, flag, 4 * a_call, "--price", "1250,0", expect=3)
    calls, summary = len(server.requests), project.json("summary.json")
    assert flag in stopped.stderr
    assert calls == 4
    assert (summary["solved"], summary["pending"]) == (calls, 12 - calls)

    assert flag in project.run(server, *flags, "--log-level", "error", expect=3).stderr
    assert len(server.requests) == calls
    project.run(server, *flags, flag, 8 * a_call, expect=3)
    assert len(server.requests) == 8
    project.run(server, *flags, flag, "none")
    assert_all_solved_once(project, 12)
    assert project.json("summary.json")["usage"]["cost"] == 12 * 0.125


def test_with_max_tokens_no_worker_or_sibling_passes_the_budget(fleet, project, serve):
    def dearest(request):
        """A token for each byte, and the longest reply."""
        usage = {"prompt_tokens": len(request.text.encode()), "completion_tokens": 2000}
        billed.append((usage["prompt_tokens"] + 10 * 2000) / 1e6)
        return as_json(completion(usage, content="Answer: 0"))

    billed = []
    server = serve(dearest)
    project.write_tasks(*map(question, range(20)))
    for _ in range(2):
        fleet.worker("--pool", "model")
    flags = ["--strategy", "best-of", "--max-trials", 4, "--max-tokens", 2000, "--price", "1,10"]
    run = fleet.submit(server, *flags, "--max-cost", 0.01)

    assert "no call was made, since one may take $0.02" in fleet.wait(run, expect=3).stderr
    fleet.mulligan("resume", run, "--max-cost", 0.25)
    fleet.wait(run, expect=3)

    assert 0.22 < sum(billed) <= 0.25
    assert project.json("summary.json")["usage"]["cost"] == pytest.approx(sum(billed))


def test_runs_of_a_group_share_one_rate(fleet, project, serve):
    server = serve(right_answer)
    project.write_tasks(*map(question, range(10)))
    runs = [fleet.submit(server, "--rpm", 480, "--rate-group", "team") for _ in range(2)]
    fleet.worker("--pool", "model")

    wait_until(lambda: not any(fleet.ledger(each).status().pending for each in runs))

    times = [each.at for each in server.requests]
    assert len(times) == 20
    assert "--rate-group team" in fleet.mulligan("status", runs[0]).stdout
    assert times[-1] - times[4] >= 14 / 8  # the first few wait for their connections


def test_a_submitted_runs_budget_is_raised_by_resume(fleet, project, serve):
    server = serve(right_answer)
    project.write_tasks(*map(question, range(20)))
    fleet.worker("--pool", "model")
    run = fleet.submit(server, "--max-tokens-total", 600, "--concurrency", 1)

    fleet.wait(run, expect=3)
    assert len(project.lines()) == len(server.requests) == 5
    fleet.mulligan("resume", run, "--max-tokens-total", 20 * 110)
    fleet.wait(run)

    assert_all_solved_once(project, 20)


def test_max_cost_needs_a_price_and_charges_earlier_calls_at_it(project, serve):
    server = serve(right_answer)
    project.write_tasks(*map(question, range(5)))
    assert "--price" in project.run(server, "--max-cost", 1, expect=2).stderr
    assert server.requests == []

    project.run(server, "--limit", 2)
    project.run(server, "--max-cost", 0.2, "--price", "1000,0", expect=3)

    assert len(server.requests) == 2


def test_all_that_is_billed_counts_against_the_budget(project, serve):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 1100}
    replies = [
        Text("Ans", "error"),
        as_json({"choices": [], "usage": usage}),
        HANG,
        as_json(completion(usage, content="Answer: wrong")),
    ]
    server = serve(lambda _: replies.pop(0) if replies else "Answer: 2")
    project.write_tasks(question(1))
    limits = ["--max-tokens", 500, "--request-timeout", 3, "--price", "0,1000"]

    project.run(server, *limits, "--max-cost", 2.5, expect=3)

    spent = project.json("summary.json")["usage"]
    assert spent["calls"] == len(server.requests) == 4
    assert (spent["output_tokens"], spent["cost"]) == (10 + 1000 + 500 + 1000, 2.51)


def test_prompts_that_are_refused_end_alone_on_every_resume(project, serve):
    def script(request):
        refused = int(right_answer(request).split()[1]) < 20
        return Failure(400, "Unheard of") if refused else time.sleep(0.5) or right_answer(request)

    server = serve(script)
    project.write_tasks(*map(question, range(30)))

    for _ in range(2):
        project.run(server, expect=1)
        summary = project.json("summary.json")
        assert (summary["solved"], summary["error"]) == (20, 10)
