"""A template's faults are found before a call is paid for, and what worked goes on working."""

import json
from pathlib import Path

import pytest

from mulligan import InputError
from mulligan.orchestrator.running.plan import Plan
from mulligan.orchestrator.running.templates import check_templates
from mulligan.orchestrator.tasks.taskset import TaskSet
from mulligan.workers.kinds import OURS
from mulligan.workers.prompts import read_folder
from mulligan.workers.settings import Settings
from support.interface import FIXTURES, released
from support.tasks import MEDIAN, TOUCH, question

VARIABLES = released("template_variables")
FILE = {"id": "f", "prompt": "Go.", "files": {"a": "b"}, "answer_file": "c", "command": "true"}
PROGRAM = {"id": "sum", "prompt": "Add.", "tests": [{"input": "1 2", "output": "3"}]}
TASKS = {
    "code": [MEDIAN, PROGRAM, FILE],
    "terminal": [TOUCH],
    "qa": [question(1), question(2) | {"context": "A page."}],
    "research": [{"id": "r", "question": "Why?"}],
    "env": [{"id": "w", "env": "world:Corridor"}],
    "counting:Counting": [{"id": "a", "prompt": "Count.", "to": 3}, {"id": "b", "prompt": "Go."}],
}
COUNTING = """
from mulligan import Kind

class Counting(Kind):
    def evaluate(self, task, attempt, tools):
        raise SystemExit("a rehearsal evaluates nothing")

    def reflection_prompt(self, task, memory, tools):
        return tools.prompt("reflect", misses=memory.last.attempt.facts["misses"], memory=memory)
"""


@pytest.fixture
def check(tmp_path, monkeypatch):
    (tmp_path / "counting.py").write_text(COUNTING)
    (tmp_path / "world.py").write_text((FIXTURES / "format-1-stopped/world.py").read_text())
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)

    def check(kind, prompts):
        Path("tasks.jsonl").write_text("\n".join(map(json.dumps, TASKS[kind])))
        corpus = "pages" if kind == "research" else None
        settings = Settings(model="m", kind=kind, prompts=prompts, corpus=corpus)
        with TaskSet(Path("tasks.jsonl"), settings) as tasks:
            check_templates(Plan(tasks, settings))

    return check


@pytest.mark.parametrize("release", VARIABLES)
def test_the_released_templates_work_and_their_variables_are_still_given(check, release):
    reads = {
        name: "".join(f"{{% set _ = {each} %}}" for each in names.split() if each != "room")
        for name, names in VARIABLES[release].items()
    }
    templates = read_folder(FIXTURES / release / "prompts")

    for kind in OURS:
        check(kind, templates)
        check(kind, {name: f"{{% if false %}}{reads[name]}{{% endif %}}" for name in templates})
    with pytest.raises(InputError, match="no variable `gone`"):
        check("qa", {"reflect.j2": "{% if false %}{% set _ = gone %}{% endif %}"})


def test_a_slip_in_any_released_template_is_found(check):
    names, found = {name for each in VARIABLES.values() for name in each}, set()
    for name in names:
        kind = name.partition("_")[0]
        kind = kind if kind in TASKS else "counting:Counting" if kind == "plain" else "qa"
        try:
            check(kind, {name: "\n{% if false %}{{ slip }}{% endif %}"})
        except InputError as error:
            found.add(name if f"{name}:2: there is no variable `slip`" in str(error) else error)

    assert found == names - {"compact.j2"}  # no run uses that one


@pytest.mark.parametrize(
    ("kind", "name", "text", "cause"),
    [
        ("code", "code_reflect", "\n\n{{ task.promt }}", r"code_reflect.j2:3 .* 'promt'"),
        ("code", "code_last_attempt", "{{ memory.last.feedback }}", "code_last_attempt.j2:1"),
        ("code", "code_act", "{{ memory.last.reflection }}", "'None' has no attribute"),
        ("code", "code_io_tests", "{{ count + task.prompt }}", "TypeError.*tasks.jsonl:2"),
        ("qa", "reflect", "{% include 'gone.j2' %}", "TemplateNotFound: gone.j2"),
        ("qa", "judge", "{{ attempt.answer | shout }}", "judge.j2:1: No filter named 'shout'"),
        ("qa", "qa_act", "{% block system %}Hi{% endblock %}{{ task }}", "never be sent"),
        ("qa", "qa_act", "{% block system %}{% endblock %}\n{% block usr %}{% endblock %}", ":2: "),
        ("qa", "distil", "{{ statement }}", "it has failed, feedback, passed, subject"),
        ("research", "research_revise", "{{ passages[0].url }}", "no attribute 'url'"),
        ("counting:Counting", "plain_act", "{{ task.fields.to }}", "'to'.*tasks.jsonl:2"),
        ("counting:Counting", "reflect", "{{ hits }}", "it has memory, misses"),
    ],
)
def test_a_fault_is_named_with_its_place(check, kind, name, text, cause):
    with pytest.raises(InputError, match=cause):
        check(kind, {"reflect.j2": "Why?", f"{name}.j2": text})


@pytest.mark.parametrize(
    "text",
    [
        "{{ hint | default('') }}{% if mood is defined %}{{ mood }}{% endif %}",
        "{% macro m(x) %}{{ x }}{% endmacro %}{% for n in [1] %}{{ m(loop.index) }}{% endfor %}",
        "{% block system %}{{ memory.last.evaluation.feedback.splitlines()[1] }}{% endblock %}\n",
        "{{ misses.first + memory.last.attempt.facts.more }}",
    ],
)
def test_what_only_a_real_episode_could_show_is_not_refused(check, text):
    check("counting:Counting", {"reflect.j2": text})

    with pytest.raises(InputError, match="no variable `slip`"):
        check("counting:Counting", {"reflect.j2": text + "{{ slip }}"})
