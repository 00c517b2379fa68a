import json

import pytest

from support.kills import run_with_a_kill
from support.model_server import Failure, Raw

TOPIC = {"id": "r", "kind": "research", "question": "Why do tides happen?"}
CORPUS = ["--corpus", "pages.jsonl", "--home", "home"]


def draft(answer, references=None, missing=""):
    fields = {"answer": answer, "missing": missing, "superfluous": "None."}
    fields["search_queries"] = ["moon tides"] if missing else []
    return json.dumps(fields | ({} if references is None else {"references": references}))


def is_revision(request):
    return "Search results:" in request.text


@pytest.fixture
def topic(project):
    pages = [
        {"id": f"moon-{n}", "text": f"The moon pulls the tide, {'and so on ' * n}."}
        for n in range(7)
    ]
    pages.append({"id": "bread", "text": "Bread needs flour."})
    (project.folder / "pages.jsonl").write_text("\n".join(map(json.dumps, pages)))
    project.write_tasks(TOPIC)


def test_bad_citations_fail_the_trial_and_are_named(project, serve, topic):
    def script(request):
        if request.role == "reflector":
            return "I cited what I had not read."
        if not is_revision(request):
            return draft("The moon.", missing="Sources") if request.turn else '{"answer": 1}'
        if request.is_repair:
            return draft("The moon [1].", ["[1] moon-0"])
        return draft("The moon [1], bread [2] and wind [3].", ["moon-0", "bread"])

    server = run_with_a_kill(project, serve, script, 3, *CORPUS)

    first, second = project.results()["r"]["trials"]
    assert (
        first["feedback"]
        == "[3] has no reference.\nReference [2], bread, was not returned by any search."
    )
    assert (second["correct"], second["answer"]) == (True, "The moon [1].\n\n[1] moon-0")
    assert "`missing`: Field required" in server.requests[1].last
    assert server.requests[-1].last.count("Source: moon-") == 5


@pytest.mark.parametrize(
    ("reply", "calls", "reason"),
    [
        (draft("The moon [1].", ["moon-0"], missing="More"), 5, None),
        (draft("The moon.", []), 2, "citations"),
        ("No JSON at all.", 4, "invalid_reply"),
    ],
)
def test_rounds_and_retries_are_bounded(project, serve, topic, reply, calls, reason):
    server = serve(lambda _: reply)

    project.run(server, *CORPUS, "--rounds", 4, "--strategy", "single")

    assert (len(server.requests), project.results()["r"]["reason"]) == (calls, reason)


def test_a_rubric_can_fail_an_answer_whose_citations_hold(project, serve, topic):
    def script(request):
        if request.role == "judge":
            return '{"passed": false, "score": 0.4, "feedback": "The sun is missing."}'
        return draft("The moon [1].", ["moon-0"])

    server = serve(script)
    (project.folder / "rubric.md").write_text("It names the sun.")
    assert "needs something to search" in project.run(server, expect=2).stderr

    project.run(server, *CORPUS, "--rubric", "rubric.md", "--strategy", "single")

    result = project.results()["r"]
    assert (result["reason"], result["graded_by"]) == ("judge", "citations+judge")
    assert "It names the sun." in server.of("judge")[0].text
    assert "moon-0: The moon pulls" in server.of("judge")[0].text


def test_a_web_search_that_is_down_is_retried_and_never_repeated(project, serve, topic):
    def tavily(request):
        hit = {
            "title": "Tides",
            "url": "https://sea.test/tides",
            "content": "The moon.",
            "score": 1,
        }
        found = {"query": request.body["query"], "results": [hit], "response_time": 0.1}
        return Failure(500) if len(web.requests) == 1 else Raw(json.dumps(found).encode())

    def script(request):
        if is_revision(request):
            return draft("The moon [1].", ["https://sea.test/tides"])
        return draft("The moon.", missing="Sources")

    web = serve(tavily)
    environment = {"TAVILY_API_BASE": web.url, "TAVILY_API_KEY": "tvly-a-secret"}
    assert "TAVILY_API_KEY" in project.run(web, "--search", "tavily", expect=2).stderr

    run_with_a_kill(project, serve, script, 2, "--search", "tavily", **environment)

    result = project.results()["r"]
    assert (result["status"], len(result["trials"]), len(web.requests)) == ("solved", 1, 2)
    asked = web.requests[1]
    assert (asked.path, asked.body) == ("/v1/search", {"query": "moon tides", "max_results": 5})
    assert asked.headers["authorization"] == "Bearer tvly-a-secret"
    assert not any("a-secret" in each.read_text() for each in project.out.iterdir())
