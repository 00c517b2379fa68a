import json

import pytest

from support.kills import run_with_a_kill
from support.model_server import Failure, Text
from support.tasks import question, right_answer

PAGES = [
    ["Ada Lind", ["Ada Lind is a painter.", " She sails.", " She was born in the town of Vik."]],
    ["Vik", ["Vik is a town.", " It lies on the river Gaula."]],
]
RIVER = {"_id": "r", "question": "Which river runs by Lind's birthplace?", "context": PAGES}
ROUTE = ["Search[painter Lind]", "Lookup[born]", "Search[Vik]", "Finish[the Gaula]"]


def verdict(passed, score=0.5):
    return json.dumps({"feedback": "Be exact.", "score": score, "passed": passed})


@pytest.mark.parametrize("columns", [False, True])
def test_react_searches_the_tasks_pages_and_survives_a_kill(project, serve, columns):
    def script(request):
        if request.role == "reflector":
            return "I answered without reading."
        if not request.is_repair:
            return ["Let me see.", "Action: Finish[Nile]"][request.turn]
        return f"Thought: Go on.\nAction: {ROUTE[request.turn]}\nObservation: invented"

    titles, sentences = zip(*PAGES, strict=True)
    layout = {"context": {"title": titles, "sentences": sentences}} if columns else {}
    project.write_tasks(RIVER | layout | {"answer": "Gaula"})

    server = run_with_a_kill(project, serve, script, 6)

    (result,) = project.lines()
    first, second = ([move["observation"] for move in it["moves"]] for it in result["trials"])
    assert (result["status"], result["answer"], result["metrics"]) == (
        "solved",
        "the Gaula",
        {"f1": 1},
    )
    assert "Action: Search[words]" in first[0]
    assert second[1] == "(1 of 1) She was born in the town of Vik."
    assert second[2].startswith("Vik: Vik is a town.")
    assert "Gaula" not in server.of("reflector")[0].text
    assert "invented" not in server.requests[-1].text


@pytest.mark.parametrize("client", ["auto", "litellm"])
def test_actions_may_be_native_tool_calls(project, serve, client):
    calls = [
        [("Search", '{"query": "Lind"}'), ("Lookup", "not JSON")],
        [("Finish", '{"answer": "Gaula"}')],
    ]
    server = serve(lambda request: Text(None, "tool_calls", tool_calls=calls[request.turn]))
    project.write_tasks(RIVER | {"answer": "Gaula"})

    project.run(server, "--client", client)

    assert project.results()["r"]["status"] == "solved"
    assert len(server.requests[0].body["tools"]) == 3
    found, misread = server.requests[1].body["messages"][-2:]
    assert (found["role"], found["tool_call_id"], misread["tool_call_id"]) == ("tool", "c0", "c1")
    assert "painter" in found["content"]


def test_a_server_that_refuses_tools_gets_the_text_protocol(project, serve):
    def script(request):
        if "tools" in request.body:
            return Failure(400, '"auto" tool choice requires --enable-auto-tool-choice')
        return f"{ROUTE[request.turn]} shows something invented."

    server = serve(script)
    project.write_tasks(RIVER | {"answer": "Gaula"})

    project.run(server)

    assert (project.results()["r"]["status"], len(server.requests)) == ("solved", 5)
    assert "invented" not in server.requests[-1].text


def test_a_corpus_is_indexed_once_and_reaches_a_worker_without_it(fleet, project, serve):
    (project.folder / "notes").mkdir()
    (project.folder / "notes/vik.md").write_text("# Vik\n\nIt lies on the Gaula.", "utf-16")
    server = serve(lambda request: f"Action: {ROUTE[2 + request.turn]}")
    project.write_tasks(RIVER | {"answer": "Gaula", "context": None})
    flags = ["--corpus", "notes", "--home", "home"]
    assert "Indexing" in project.run(server, *flags, "--out", "local").stderr
    submitted = fleet.mulligan(
        "submit", "tasks.jsonl", "--model", "m", "--api-base", server.url, *flags
    )
    assert "Indexing" not in submitted.stderr

    (project.folder / "notes/vik.md").write_text("Changed.")
    (project.folder / "home").rename(project.folder / "gone")
    fleet.worker("--pool", "model")
    fleet.wait(submitted.stdout.strip())

    assert "lies on the Gaula" in project.results()["r"]["trials"][0]["moves"][0]["observation"]
    assert "the corpus differs" in project.run(server, *flags, expect=2).stderr
    assert "does not exist" in project.run(server, "--corpus", "nowhere", expect=2).stderr


def test_gsm8k_is_read_as_published_and_yes_or_no_is_reported_apart(project, serve):
    def script(request):
        if "eggs" in request.text:
            return "So **Answer:** $1,800 a day."
        return f"Answer: {'no' if request.is_repair else 'yes'}"

    server = serve(script)
    worked = {"question": "How much for the eggs?", "answer": "Secret working.\n#### 1,800"}
    project.write_tasks(worked, {"id": "y", "question": "Is it?", "answer": "no"})

    said = project.run(server).stdout

    assert {name: each["status"] for name, each in project.results().items()} == {
        "0": "solved",
        "y": "solved",
    }
    assert project.json("summary.json")["groups"]["yes_no"] == {
        "episodes": 1,
        "solved_first_try": 0,
        "solved": 1,
    }
    assert "the gold answer told the loop when to stop" in said
    assert not any("Secret" in each.text for each in server.requests)


def test_when_a_judge_steers_the_gold_answer_only_grades(project, serve):
    def script(request):
        if request.role == "judge":
            return verdict("\n7\n" in request.text)
        return "Answer: 7" if request.is_repair else "Answer: 2"

    project.write_tasks(question(1))

    said = project.run(serve(script), "--steer", "judge").stdout

    (result,) = project.lines()
    assert [(each["passed"], each["correct"]) for each in result["trials"]] == [
        (False, True),
        (True, False),
    ]
    assert (result["status"], result["steered_by"]) == ("failed", "judge")
    assert "A judge steered" in said


def test_a_judge_never_overrules_failing_ground_truth(project, serve):
    server = serve(lambda request: verdict(True) if request.role == "judge" else "Answer: 7")
    project.write_tasks(question(1))

    project.run(server, "--judge-model", "wise")

    assert (project.results()["q1"]["status"], server.of("judge")) == ("failed", [])


def test_a_judge_that_cannot_be_read_is_our_error_and_is_asked_again(project, serve):
    def script(request):
        if request.role == "judge":
            return "Splendid!" if request.turn < 2 else verdict(True, 1)
        return right_answer(request)

    server = serve(script)
    project.write_tasks(question(1) | {"answer": None})
    assert "`answer` is missing" in project.run(server, expect=2).stderr

    project.run(server, "--rubric", "It is a number.", expect=1)
    assert "could not be read" in project.results()["q1"]["error"]
    project.run(server, "--rubric", "It is a number.")

    assert project.results()["q1"]["status"] == "solved"
    assert [each.role for each in server.requests] == ["actor", "judge", "judge", "judge"]
    assert "It is a number." in server.requests[1].text


TOTAL = {"type": "object", "properties": {"total": {"type": "integer"}}, "required": ["total"]}
HARMONY = (
    "<|channel|>analysis<|message|>Answer: 3<|end|><|start|>assistant<|channel|>final<|message|>"
)
# Each question's other fields, and the replies that it gets in turn.
OF_EVERY_SORT = {
    "boxed": ({"answer": r"2\sqrt{3}"}, [HARMONY + r"So it is $\boxed{\sqrt{12}}$.<|return|>"]),
    "unmarked": ({"answer": 36}, ["Four nines.\nSo she has 36 eggs."]),
    "buried": ({"answer": 36}, ["She has 36 eggs.\nThat is a lot.", "Answer: 36"]),
    "symbols": ({"answer": "x+1"}, ["Answer: x-1", "Answer: 1 + x"]),
    "wrong choice": ({"answer": "Bergen", "choices": ["Oslo", "Bergen"]}, ["Answer: (A)"]),
    "two choices": ({"answer": "B", "choices": ["Oslo", "Bergen"]}, ["Answer: A or B", "Bergen"]),
    "schema": (
        {"answer": {"total": 918273}, "schema": TOTAL},
        ['Answer: {"total": "many"}', 'Here:\n```json\n{\n  "total": 918273\n}\n```'],
    ),
}


def test_each_sort_of_question_is_shown_steered_and_graded_in_its_own_way(project, serve):
    def script(request):
        if request.role == "reflector":
            return "I slipped."
        (name,) = (each for each in OF_EVERY_SORT if f"<{each}>" in request.text)
        return OF_EVERY_SORT[name][1][request.is_repair]

    def asked(name):
        return [each.text for each in server.requests if f"<{name}>" in each.text]

    def statuses():
        return {name: each["status"] for name, each in project.results().items()}

    server = serve(script)
    project.write_tasks(
        *({"id": name, "question": f"<{name}>"} | row for name, (row, _) in OF_EVERY_SORT.items())
    )

    project.run(server)

    expected = dict.fromkeys(OF_EVERY_SORT, "solved") | {"wrong choice": "failed"}
    assert statuses() == expected
    assert [len(asked(each)) for each in ("boxed", "unmarked", "wrong choice")] == [1, 1, 1]
    assert [len(asked(each)) for each in ("buried", "two choices")] == [2, 2]  # no reflection
    assert "A. Oslo\nB. Bergen" in asked("wrong choice")[0]
    assert project.results()["wrong choice"]["steered_by"] == "nothing"
    assert "did not name one choice" in asked("two choices")[-1]
    assert json.dumps(TOTAL) in asked("schema")[0]
    assert "$.total: 'many' is not of type 'integer'" in asked("schema")[-1]
    assert not any("918273" in each.text for each in server.requests)
    assert project.processes() == []

    project.mulligan("grade", "tasks.jsonl", "out", "--out", "graded")
    project.out = project.folder / "graded"
    assert statuses() == expected


def test_the_gold_answer_steers_a_choice_only_on_request(project, serve):
    server = serve(lambda request: f"Action: Finish[{'B' if request.is_repair else 'Nile'}]")
    project.write_tasks(RIVER | {"answer": "B", "choices": ["Nile", "Gaula"]})

    said = project.run(server, "--steer", "gold", "--strategy", "last-attempt").stdout

    assert [each["correct"] for each in project.results()["r"]["trials"]] == [False, True]
    assert "A. Nile B. Gaula" in server.requests[0].text
    assert "the gold answer told the loop when to stop" in said
