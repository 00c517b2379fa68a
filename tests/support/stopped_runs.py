"""The model behind the fixtures of stopped runs. Its reply depends on the request alone."""

import json
import re

from support.model_server import Text, fenced

_TESTS = {
    "agreed": ["assert f(0) == 0", "assert f(2) == 4", "assert f(5) == 10", "assert f(3) == 7"],
    "disagreed": ["assert f(0) == 0", "assert f(2) == 4", "assert f(5) == 10"],
}
# The first attempt, the second opinion and the repair.
_BODIES = {"agreed": ("2 * x", "x + x", "7"), "disagreed": ("x * x", "x + 2", "2 * x")}


def case_of(request):
    """The task's id, which says what the model does, and before which call it was stopped."""
    return re.search(r"Case (\w+-\d+)", request.text)[1]


def script(request):
    name = case_of(request).partition("-")[0]
    if request.role == "reflector":
        return '{"root_cause": "I was hasty.", "suggestion": "I will take care."}'
    if request.role == "judge":
        return '{"passed": true, "score": 1}' if request.turn else "It seems fine."
    return _SCRIPTS.get(name, _program)(request, name)


def _program(request, name):
    if request.role == "tests":
        return "\n".join(_TESTS[name])
    attempt = 2 if request.is_repair else int(request.body["temperature"] > 0)
    return fenced(f"def f(x):\n    return {_BODIES[name][attempt]}")


def _walk(request, _):
    falls = request.turn == 1 and not request.is_repair
    return f"Thought: step {request.turn}.\nAction: {'jump' if falls else 'walk'}"


def _search(request, name):
    steps = [
        ("Search", "query", "Norway"),
        ("Lookup", "word", "capital"),
        ("Finish", "answer", "Oslo" if request.is_repair else "Bergen"),
    ]
    action, argument, value = steps[request.turn]
    if name == "written":
        return f"<think>Step {request.turn}.</think>I go on.\nAction: {action}[{value}]"
    return Text("I go on.", tool_calls=[(action, json.dumps({argument: value}))])


def _research(request, _):
    draft = {"missing": "", "superfluous": "", "search_queries": []}
    if "Search results:" in request.text:
        return json.dumps(draft | {"answer": "The moon [1].", "references": ["moon"]})
    if not request.turn:
        return "The moon, I believe."
    return json.dumps(
        draft | {"answer": "The moon.", "missing": "Sources", "search_queries": ["tides"]}
    )


_SCRIPTS = {"walk": _walk, "written": _search, "called": _search, "tides": _research}
