from support.model_server import DROP, HANG, Failure, Text, as_json, completion
from support.tasks import adder, number_of, question, right_adder, right_after_reflecting

KEY = "sk-a-secret-4815162342"


def test_passing_faults_use_no_trial_and_are_not_reflected_on(project, serve):
    faults = {0: Failure(429, headers={"Retry-After": "1"}), 1: Failure(500), 2: DROP, 3: HANG}
    server = serve(lambda request: faults.pop(number_of(request), None) or right_adder(request))
    project.write_tasks(*map(adder, range(4)))

    project.run(server, "--request-timeout", 10)

    assert (len(server.of("actor")), server.of("reflector")) == (8, [])
    assert {(each["status"], len(each["trials"])) for each in project.lines()} == {("solved", 1)}
    assert project.json("summary.json")["usage"]["calls"] == 5  # the one that timed out is billed


def test_a_thinking_model_with_its_own_demands_is_served_and_a_block_ends_one_episode(
    project, serve
):
    def script(request):
        if "max_tokens" in request.body:
            return Failure(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.")
        if "temperature" in request.body:
            return Failure(400, "Unsupported value: 'temperature' does not support 0.2.")
        if "twice 0" in request.text:
            return Text(None, "content_filter")
        said = [each for each in request.body["messages"] if each["role"] == "assistant"]
        if any(each.get("reasoning_content") != "I should look." for each in said):
            return Failure(400, "Missing `reasoning_content` field in the assistant message")
        name, arguments = ("Finish", '{"answer": 2}') if said else ("Search", '{"query": "one"}')
        call = {"id": "c", "type": "function", "function": {"name": name, "arguments": arguments}}
        return as_json(completion(reasoning_content="I should look.", tool_calls=[call]))

    server = serve(script)
    project.write_tasks(*(question(n) | {"context": [["One", ["A number."]]]} for n in (0, 1)))
    flags = ["--max-tokens", 99, "--temperature", 0.2, "--reasoning-effort", "low"]

    done = project.run(server, *flags, "--concurrency", 1)

    ended = [(each["status"], each["reason"], each["usage"]["calls"]) for each in project.lines()]
    assert ended == [("failed", "filtered", 1), ("solved", None, 2)]
    assert len(server.requests) == 2 + 3
    last = server.requests[-1].body
    assert (last["max_completion_tokens"], last["reasoning_effort"]) == (99, "low")
    assert done.stderr.count("is not sent") == 1
    assert (
        project.lines("transcripts.jsonl")[1]["calls"][0]["reply"]["reasoning"] == "I should look."
    )


def test_a_wrong_key_stops_the_run_with_one_message_and_is_never_stored(project, serve):
    server = serve(lambda request: Failure(401, f"Bad key: {request.headers['authorization']}"))
    project.write_tasks(*map(adder, range(40)))

    done = project.run(server, "--concurrency", 4, expect=2, OPENAI_API_KEY=KEY)

    assert done.stderr.count("was refused") == 1
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert len(server.requests) <= 4
    assert project.lines() == []
    stored = [path.read_bytes() for path in project.out.rglob("*") if path.is_file()]
    assert not any(KEY.encode() in each for each in [*stored, done.stderr.encode()])
    assert project.processes() == []


def test_a_mistyped_model_can_be_corrected_in_the_same_folder(project, serve):
    def script(request):
        known = request.body["model"] == "scripted"
        return right_after_reflecting(request) if known else Failure(404, "no such model")

    server = serve(script)
    project.write_tasks(adder(1))

    assert "typo at http" in project.run(server, "--model", "typo", expect=2).stderr
    assert "typo at http" in project.run(server, "--reflector-model", "typo", expect=1).stderr
    project.run(server)

    assert sum(request.answered for request in server.requests) == 3
    assert project.results()["add1"]["status"] == "solved"


def test_an_outage_and_exhausted_credit_stop_the_run_so_that_it_resumes(project, serve):
    fault = Failure(503)
    server = serve(lambda it: fault if fault and "add0" not in it.text else right_adder(it))
    project.write_tasks(*map(adder, range(6)))
    flags = ["--concurrency", 2, "--wait-for-model", 2]

    assert "gave up after 2 s" in project.run(server, *flags, expect=1).stderr
    fault = Failure(429, "You have no quota left.", code="insufficient_quota")
    assert "has run out" in project.run(server, "--concurrency", 2, expect=1).stderr
    summary = project.json("summary.json")
    assert (summary["solved"], summary["error"], summary["pending"]) == (1, 0, 5)
    fault = None
    project.run(server, *flags)

    assert project.json("summary.json")["solved"] == 6
    assert sum(request.answered for request in server.requests) == 6


def test_an_error_is_counted_apart_and_a_resume_goes_on_from_it(project, serve):
    fault = Failure(400, "This prompt is too long for the context window.")

    def script(request):
        fails = fault and request.role == "reflector" and number_of(request) == 1
        return fault if fails else right_after_reflecting(request)

    server = serve(script)
    project.write_tasks(adder(0), adder(1))

    project.run(server, expect=1)
    errored = project.results()["add1"]
    assert (errored["status"], errored["usage"]["calls"]) == ("error", 1)
    assert "too long" in errored["error"]
    summary = project.json("summary.json")
    assert (summary["error"], summary["failed"], summary["pass_at_k"]) == (1, 0, {"1": 0.5})
    fault = None
    project.run(server)

    assert [(each["status"], each["usage"]["calls"]) for each in project.lines()] == [
        ("solved", 3)
    ] * 2
    assert sum(request.answered for request in server.requests) == 6


def test_a_prompt_that_always_fails_does_not_block_the_tasks_behind_it(project, serve):
    server = serve(lambda request: right_adder(request) if number_of(request) else Failure(500))
    project.write_tasks(*map(adder, range(3)))

    project.run(server, "--concurrency", 1, "--wait-for-model", 10, expect=1)

    statuses = {name: result["status"] for name, result in project.results().items()}
    assert statuses == {"add0": "error", "add1": "solved", "add2": "solved"}


def test_a_model_that_has_answered_cannot_be_swapped_after_a_refusal(project, serve):
    server = serve(lambda request: Failure(401) if number_of(request) else right_adder(request))
    project.write_tasks(adder(0), adder(1))
    others = ["--reflector-model", "r", "--tests-model", "r"]
    project.run(server, *others, "--limit", 1)
    project.run(server, *others, expect=1)

    assert "--model was" in project.run(server, *others, "--model", "b", expect=2).stderr
