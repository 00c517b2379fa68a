import json
import subprocess

import pytest

from mulligan.orchestrator.tasks.taskset import TaskSet
from support.kills import run_with_a_kill
from support.model_server import Failure
from support.project import MULLIGAN, wait_until

CORRIDOR = """
import random
from pathlib import Path
from mulligan import Environment, Observation, RetryError

class Corridor(Environment):
    commands = ["walk", "jump", "wait"]

    def __init__(self, length=3):
        self.length = length

    def reset(self, seed):
        self.at, self.dice = 0, random.Random(seed)
        return "A corridor."

    def step(self, action):
        if action == "ring" and not Path("rung").exists():
            Path("rung").touch()
            raise RetryError("bell", "the bell is down")
        if action == "break":
            raise KeyError("a bug of the environment")
        if action == "wait":
            return Observation("Nothing happens.")
        self.at += 1
        text = f"You see {self.dice.random()}."
        return Observation(text, self.at / self.length, self.at == self.length, action == "jump")
"""


def corridor(name, **options):
    return {"id": name, "env": "world:Corridor", "goal": f"Try to {name}.", "options": options}


@pytest.fixture
def world(project):
    (project.folder / "world.py").write_text(CORRIDOR)


@pytest.fixture(scope="session")
def game(tmp_path_factory):
    path = tmp_path_factory.mktemp("games") / "simple.z8"
    recipe = ["tw-simple", "--rewards", "dense", "--goal", "brief", "--seed", "1", "--output", path]
    subprocess.run([MULLIGAN.with_name("tw-make"), *recipe], check=True, capture_output=True)
    return path


def test_a_users_environment_is_replayed_to_the_same_state_after_a_kill(project, serve, world):
    def script(request):
        if request.role == "reflector":
            return f"I jumped, number {request.text.count('change of')}."
        jumps_at = 9 if "number 1" in request.text else int(request.is_repair)
        return f"Action: {'jump' if request.turn == jumps_at else 'walk'}"

    project.write_tasks(corridor("leave", length=4))

    server = run_with_a_kill(project, serve, script, 8)

    (result,) = project.lines()
    assert [each["score"] for each in result["trials"]] == [0.25, 0.5, 1]
    assert result["trials"][0]["feedback"] == "The game ended, and you had not won."
    assert len({each["moves"][0]["observation"] for each in result["trials"]}) == 1
    assert "0.50 out of 1, a change of +0.25" in server.of("reflector")[1].text
    assert "Action: walk\nObservation: You see" in server.of("reflector")[1].text


def test_each_way_for_a_trial_to_end(project, serve, world):
    def script(request):
        name = request.text.split("Try to ")[1].split(".")[0]
        return "I wonder." if name == "mumble" else f"Action: {name}"

    server = serve(script)
    names = ["wait", "mumble", "break", "ring"]
    project.write_tasks(*map(corridor, names), corridor("walk", length=99))

    project.run(server, "--strategy", "single", "--max-steps", 6, expect=1)

    results = project.results()
    moves = {name: each["trials"][0]["moves"] for name, each in results.items() if each["trials"]}
    endings = {name: (results[name]["reason"], len(each)) for name, each in moves.items()}
    assert endings == {
        "wait": ("loop", 4),
        "mumble": ("loop", 4),
        "walk": ("max_steps", 6),
        "ring": (None, 3),
    }
    assert "`Action: <command>`" in moves["mumble"][0]["observation"]
    assert "the environment raised KeyError" in results["break"]["error"]
    assert "world.py" in (project.out / "log.jsonl").read_text()
    assert sum("Try to ring" in each.text for each in server.requests) == 3


def test_a_shared_worker_imports_an_environment_only_if_allowed(fleet, project, serve, world):
    project.write_tasks(corridor("walk"))
    run = fleet.submit(serve(lambda _: "Action: walk"))
    fleet.worker("--pool", "model")
    wait_until(lambda: "--allow-import world" in str(fleet.status(run)["problems"]))

    fleet.worker("--pool", "model", "--allow-import", "world")
    fleet.wait(run)

    assert project.results()["walk"]["status"] == "solved"


def test_textworld_on_many_threads_and_after_a_kill(project, serve, game):
    route = json.loads(game.with_suffix(".json").read_text())["metadata"]["walkthrough"]

    def script(request):
        if request.role == "reflector":
            return "I only looked."
        if request.is_repair:
            return f"Action: {route[request.turn]}"
        return f"Action: {['save', route[0], 'look'][min(request.turn, 2)]}"

    project.write_tasks({"id": "g", "env": "textworld", "game": str(game)})
    run_with_a_kill(project, serve, script, 12)
    project.run(serve(script), "--samples", 8)

    assert [each["status"] for each in project.lines()] == ["solved"] * 8
    stuck = project.lines()[0]["trials"][0]
    assert "`look` had the same result 4 times" in stuck["feedback"]
    assert (len(stuck["moves"]), stuck["passed"], stuck["score"] > 0) == (6, False, True)
    assert stuck["moves"][0]["observation"] == "That is not a command of this game."


def test_a_games_digest_covers_both_of_its_files(project):
    (project.folder / "g.z8").write_bytes(b"a game")
    project.write_tasks({"id": 1, "env": "textworld", "game": "g.z8"})
    digests = set()
    for text in ("{}", "{}", "[]"):
        (project.folder / "g.json").write_text(text)
        with TaskSet(project.folder / "tasks.jsonl") as tasks:
            digests.add(tasks.digest)

    assert len(digests) == 2


def test_what_a_game_lacks_is_named_before_anything_is_spent(project, world):
    (project.folder / "alone.z8").write_bytes(b"a game")
    project.write_tasks(
        {"id": 1, "env": "textworld", "game": "missing.z8"},
        {"id": 2, "env": "textworld", "game": "alone.z8"},
        {"id": 3, "env": "nowhere:Maze"},
        corridor("walk", width=2),
    )

    faults = project.mulligan("check", "tasks.jsonl", expect=2).stderr.splitlines()

    causes = ["tw-make", "alone.json", "No module named 'nowhere'", "argument 'width'"]
    assert [cause in fault for cause, fault in zip(causes, faults, strict=True)] == [True] * 4


def test_a_trajectory_that_outgrows_the_model_ends_only_its_trial(project, serve, world):
    too_long = Failure(400, "This model's maximum context length is 4096 tokens")
    server = serve(lambda request: too_long if request.turn == 2 else "Action: walk")
    project.write_tasks(corridor("walk", length=4))

    project.run(server, "--max-trials", 2)

    assert [each["score"] for each in project.results()["walk"]["trials"]] == [0.5, 0.5]
