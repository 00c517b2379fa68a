import shutil
from pathlib import Path

import pytest

from support.kills import run_with_a_kill
from support.model_server import fenced
from support.tasks import adder, question, right_adder, right_answer

EXAMPLES = Path(__file__).parents[2] / "examples"


def closer_each_time(request):
    if request.role == "reflector":
        return "I was short."
    return "Answer: 9, 9, 2" if "14 away" in request.text else "Answer: 1, 2, 3"


@pytest.fixture
def example(project):
    shutil.copy(EXAMPLES / "three_numbers.py", project.folder)
    shutil.copy(EXAMPLES / "three_numbers.jsonl", project.folder / "tasks.jsonl")


def test_the_example_kind_runs_and_survives_a_kill(project, serve, example):
    run_with_a_kill(project, serve, closer_each_time, 3, "--kind", "three_numbers:ThreeNumbers")

    scores = [each["score"] for each in project.results()["twenty"]["trials"]]
    assert scores == pytest.approx([0.3, 1])


def test_a_kind_is_found_by_its_entry_point(project, serve, example):
    installed = project.folder / "numbers-1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: numbers\nVersion: 1.0")
    (installed / "entry_points.txt").write_text(
        "[mulligan.kinds]\nsum = three_numbers:ThreeNumbers"
    )
    server, path = serve(closer_each_time), str(project.folder)
    assert (
        "research, sum or" in project.run(server, "--kind", "x", expect=2, PYTHONPATH=path).stderr
    )

    project.run(server, "--kind", "sum", PYTHONPATH=path)

    assert project.results()["twenty"]["status"] == "solved"


def test_prompts_can_be_replaced_and_are_recorded(project, serve):
    server = serve(right_answer)
    project.write_tasks(question(1))
    project.mulligan("prompts", "mine", "--kind", "qa")
    template = project.folder / "mine/qa_act.j2"
    for text, cause in [
        ("\n{% if %}", "qa_act.j2:2"),
        ("{{ task.answer }}", "has no attribute 'answer'"),
        ("{{ task.__class__.__init__ }}", "unsafe"),
    ]:
        template.write_text(text)
        assert cause in project.run(server, "--prompts", "mine", expect=2).stderr

    template.write_text("Quickly: {{ task.question }}")
    project.run(server, "--prompts", "mine")

    assert [each.text for each in server.requests] == ["Quickly: What is twice 1?"]
    assert project.json("run.json")["prompts"]["qa_act.j2"] == template.read_text()
    template.write_text("Slowly: {{ task.question }}")
    assert "qa_act.j2 differs" in project.run(server, "--prompts", "mine", expect=2).stderr


def test_tests_guard_rails_and_a_judge_combine_on_code(project, serve):
    bodies = iter(["return 0", "return x + 1  # with far too many words", "return 1 + x"])

    def script(request):
        if request.role == "actor":
            body = next(bodies, None)
            return fenced(f"def add1(x): {body}") if body else right_adder(request)
        return f'{{"passed": {str("1 + x" not in request.text).lower()}, "score": 0.5}}'

    server = serve(script)
    project.write_tasks(adder(1))

    project.run(server, "--max-trials", 4, "--max-words", 7, "--judge-model", "wise")

    result = project.results()["add1"]
    feedback = [each["feedback"].split(" ")[:3] for each in result["trials"]]
    assert feedback == [
        ["Passed", "0", "of"],
        ["The", "answer", "has"],
        ["The", "judge", "says:"],
        [""],
    ]
    assert [each["correct"] for each in result["trials"]] == [False, True, True, True]
    assert (result["handed_in"], result["steered_by"]) == (4, "given_tests+judge")
    assert [each.body["model"] for each in server.of("judge")] == ["wise", "wise"]


def test_a_template_that_stopped_the_run_may_be_mended(project, serve):
    server = serve(lambda request: right_answer(request) if request.is_repair else "Answer: 0")
    project.write_tasks(question(1))
    (project.folder / "mine").mkdir()
    for text, code in (("{{ nothing }}", 1), ("Why? {{ statement }}", 0)):
        (project.folder / "mine/reflect.j2").write_text(text)
        project.run(server, "--prompts", "mine", expect=code)

    assert (project.results()["q1"]["status"], len(server.requests)) == ("solved", 3)
