"""Checks the ALFWorld adapter: a scripted model follows the planner's route, and must win.

    benchmarks/run alfworld_games FOLDER [options of `mulligan run`]

It needs the `alfworld` extra. The count tests Mulligan, and says nothing of any model.
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import textworld
from alfworld.agents.environment.alfred_tw_env import AlfredDemangler

from support.model_server import ModelServer, Request
from support.project import Project

games = sorted(Path(sys.argv[1]).resolve().rglob("*.tw-pddl"))
routes: dict[int, list[str]] = {}


def script(request: Request) -> str:
    number = int(request.text.split("Game ")[1].split(".")[0])
    if number not in routes:
        infos = textworld.EnvInfos(policy_commands=True)
        game = textworld.start(str(games[number]), infos, wrappers=[AlfredDemangler])
        routes[number] = game.reset()["policy_commands"]
    return f"Action: {[*routes[number], *['look'] * 30][request.turn].replace('in/on', 'on')}"


with tempfile.TemporaryDirectory() as folder, ModelServer(script) as server:
    project = Project(Path(folder))
    project.write_tasks(
        *(
            {"id": n, "env": "alfworld", "game": str(it), "goal": f"Game {n}."}
            for n, it in enumerate(games)
        )
    )
    run = project.start_run(server, "--strategy", "single", "--concurrency", 1, *sys.argv[2:])
    print(run.communicate()[0], [each["id"] for each in project.lines() if each["reason"]])
    sys.exit(run.returncode or project.json("summary.json")["failed"] > 0)
