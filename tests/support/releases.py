"""What the recorder of a release shares with the tests that read its folder.

Every release's fixtures are played against this one model, so its replies may not change.
"""

import json
import re
import shutil
import subprocess

from support import stopped_runs
from support.agents import FINISH, bash
from support.batch_server import OpenAiServer
from support.interface import FIXTURES
from support.model_server import ModelServer, Request, Text, fenced

_OF_AN_EPISODE = ("status", "reason", "answer", "handed_in", "best_so_far", "doubted_tests")
_OF_A_TRIAL = ("answer", "score", "correct", "reflection", "parent", "model", "same_as")


def script(request):
    """Siblings have the same prompt, so their seeds decide how they differ."""
    name, seed = stopped_runs.case_of(request).partition("-")[0], request.body["seed"]
    if request.role == "reflector":
        return json.dumps({"root_cause": f"I was hasty ({seed}).", "suggestion": "I will slow."})
    return _SCRIPTS[name](request, seed) if name in _SCRIPTS else stopped_runs.script(request)


def _double(request, seed):
    if request.role == "tests":
        return "assert f(2) == 4\nassert f(5) == 10\nassert f(3) == 7"
    return fenced(f"def f(x):\n    return {('2 * x', 'x + x', 'x * x')[seed % 3]}")


def _climb(request, seed):
    shown = re.search(r"return x <= (\d)", request.text)
    return fenced(f"def f(x):\n    return x <= {int(shown[1]) + 1 if shown else seed % 2}")


def _write(request, _):
    is_able = request.body["model"] == "costly" and request.text.count("I was hasty") > 1
    return f"```\n{'right' if is_able else request.body['model']}\n```"


def _choose(_, seed):
    return f"Answer: {'ABCD'[seed % 4]}"


def _typed(request, _):
    command = _command(request)
    return bash(command) if command else FINISH


def _tooled(request, _):
    call = "bash", json.dumps({"command": (command := _command(request))})
    return Text(None, tool_calls=[call]) if command else FINISH


def _command(request):
    """The first prints something else each time, and the last fails unless the first has run."""
    last = "mv draft made" if request.is_repair else "mv draft wrong"
    return ("date +%N; echo so >draft", last, None)[request.turn]


_SCRIPTS = {
    "double": _double,
    "climb": _climb,
    "write": _write,
    "choose": _choose,
    "typed": _typed,
    "tooled": _tooled,
}


def server_for(flags, batches=()):
    """With the batches that the provider had when the run was stopped."""
    if "--batch" not in flags.split():
        return ModelServer(script)
    server = OpenAiServer(script)
    for each in batches:
        requests = {name: Request(body, {}, "") for name, body in each["requests"].items()}
        server.add(each["label"], requests)
    return server


def calls(requests):
    """A call's seed follows from its episode, its step and its place in that step."""
    return sorted(
        "{model} {seed} {temperature}".format_map({"temperature": None} | each.body)
        for each in requests
    )


def endings(folder):
    """The results, but for sentences that a later release may word differently."""

    def part(record, names):
        return [*map(record.get, names), record["usage"]["calls"], record["usage"]["cost"]]

    results = map(json.loads, (folder / "results.jsonl").read_text().splitlines())
    return {
        each["id"]: [part(each, _OF_AN_EPISODE), *(part(it, _OF_A_TRIAL) for it in each["trials"])]
        for each in results
    }


def figures(project, ablation):
    compared = json.loads(project.mulligan("compare", ablation, "--json").stdout)
    points = {each["name"]: each["point"] for each in compared["equal_cost"]["ranking"]}
    return {
        "paid": [compared["paid"]["calls"], compared["paid"]["cost"]],
        "ranking": [[name, it["trials"], it["solved_share"]] for name, it in points.items()],
    }


def copy_release(release, folder):
    shutil.copytree(FIXTURES / release, folder, dirs_exist_ok=True)
    # A run refuses to go on under another minor version, and this machine may have one.
    ours = subprocess.check_output(["/usr/bin/python3", "--version"], text=True).strip()
    for path in (*folder.glob("*/run.json"), folder / "redis.json"):
        path.write_text(re.sub(r"Python 3\.\d+\.\d+", ours, path.read_text()))


def load_redis(client, folder):
    for command in json.loads((folder / "redis.json").read_text()):
        client.execute_command(*command)
