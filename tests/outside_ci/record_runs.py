"""For record_release.py: fills a folder with stopped runs, finished runs and a Redis's data.

`expected.json` says how each run ends if it is never stopped, and what each stop left unpaid.
"""

import contextlib
import json
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import psutil

from support import warm
from support.fleet import Fleet, to_every_process
from support.model_server import HANG
from support.project import Project, finish, wait_until
from support.releases import calls, endings, figures, script, server_for
from support.services import RedisServer
from support.stopped_runs import case_of
from support.tasks import gpqa_row

DOUBLE = {"entry_point": "f", "hidden_tests": ["assert f(9) == 18"]}
CLIMB = {"entry_point": "f", "tests": [f"assert f({each})" for each in (1, 2, 3)]}
WRITE = {"files": {"wanted.txt": "right\n"}, "answer_file": "a.txt", "command": "grep right a.txt"}
SHELL = {"kind": "terminal", "files": {"notes": "Hm.\n"}, "command": "test -s made"}


def tasks(fields, *names):
    return [{"id": each, "prompt": f"Case {each}.", **fields} for each in names]


def questions(*numbers):
    """In GPQA's layout, so that the order of the choices is held too."""
    return [
        gpqa_row(n) | {"Record ID": f"choose-{n}", "Question": f"Case choose-{n}."} for n in numbers
    ]


# A task is stopped in the call that its id numbers. One that has fewer calls ends.
STOPPED = {
    "best-of": ("--strategy best-of --max-trials 6 --round-size 3", tasks(DOUBLE, "double-6")),
    "vote": ("--strategy best-of --max-trials 6 --round-size 3", questions(2, 5)),
    "tree": (
        "--strategy tree --max-trials 7 --temperature 0.2",
        tasks(CLIMB, "climb-7"),
    ),
    "escalation": ("--escalation-model costly", tasks(WRITE, "write-3", "write-5")),
    "doubting": ("--temperature 0 --max-trials 4", tasks(DOUBLE, "agreed-3", "disagreed-4")),
    "terminal": ("", tasks(SHELL, "typed-2", "tooled-7", "typed-99")),
    "batch": ("--strategy best-of --max-trials 4 --round-size 2 --batch", questions(98)),
}
ON_A_FLEET = ("vote", "tree", "terminal", "batch")
KILLED = "vote"  # it has no sandbox, whose version a test could not replace in Redis's log
ALWAYS = "--model scripted --seed 7 --price 2,10"
ABLATE = f"ablate ablation.jsonl {ALWAYS} --arms single,best-of:3 --out ablation"
UPDATED = f"{ALWAYS} --strategy best-of --by Subdomain --out updated"


class Stopping:
    """A model that withholds one reply for each task, or a provider that withholds its batch."""

    def __init__(self, name, stack, whole):
        self._name, flags = name, f"{ALWAYS} {STOPPED[name][0]}"
        self.server = stack.enter_context(server_for(flags))
        self.words = [f"{name}.jsonl", *flags.split(), "--api-base", self.server.url]
        self._whole, self._asked, self._lock = whole, Counter(), threading.Lock()
        self._batches = getattr(self.server, "batches", None)
        if self._batches is None:
            self.server.script = self._reply
        else:
            self.server.hold()

    def _reply(self, request):
        with self._lock:
            self._asked[task := case_of(request)] += 1
            return HANG if task.endswith(f"-{self._asked[task]}") else script(request)

    def wait(self):
        """Until all that does not depend on the withheld replies has been done."""
        if self._batches is None:
            made = Counter(map(case_of, self._whole))
            due = Counter({it: min(int(it.partition("-")[2]), made[it]) for it in made})
            wait_until(lambda: self._asked >= due)
        else:
            wait_until(lambda: self._batches and self._batches[0].looks)
        seen = None
        while seen != (seen := len(self.server.requests)):
            time.sleep(3)

    def left(self):
        paid = Counter(calls(each for each in self.server.requests if each.answered))
        whole = Counter(calls(self._whole))
        assert paid < whole
        batches = [
            {"label": it.label, "requests": {name: each.body for name, each in it.requests.items()}}
            for it in self._batches or ()
        ]
        return {"run": self._name, "unpaid": list((whole - paid).elements()), "batches": batches}


def run_whole(project, name):
    """Its requests, and how it ends."""
    flags, rows = STOPPED[name]
    project.write_tasks(*rows, name=name)
    with server_for(flags) as server, tempfile.TemporaryDirectory() as out:
        words = f"run {name}.jsonl {ALWAYS} {flags} --api-base {server.url} --out {out}"
        project.mulligan(*words.split())
        return server.requests, endings(Path(out))


def stop_in_a_folder(project, name, whole, out):
    with contextlib.ExitStack() as stack:
        model = Stopping(name, stack, whole)
        process = project.start("run", *model.words, "--out", out)
        model.wait()
        if out == "killed":
            to_every_process(psutil.Process(process.pid), "suspend", "kill")
            finish(process, -signal.SIGKILL)
        else:
            process.terminate()
            finish(process, 143)
        return model.left()


def stop_on_a_fleet(project, wholes):
    """As the manual says to upgrade. The budgets and the cancelled run are for the metrics."""
    with contextlib.ExitStack() as stack:
        redis = RedisServer(Path(stack.enter_context(tempfile.TemporaryDirectory())) / "redis")
        stack.callback(redis.kill)
        fleet = Fleet(project, redis)
        models = {name: Stopping(name, stack, wholes[name]) for name in ON_A_FLEET}
        worker = fleet.worker("--sandbox-reuse", 50)
        for name, model in models.items():
            budget = "--max-tokens-total", 10**7
            fleet.mulligan("submit", *model.words, *budget, "--name", f"nightly-{name}")
            model.wait()
        worker.terminate()
        worker.wait()
        fleet.mulligan("cancel", "nightly-vote")
        commands = ",\n".join(map(json.dumps, commands_that_restore(redis.client)))
        (project.folder / "redis.json").write_text(f"[\n{commands}\n]\n")
        return {f"nightly-{name}": model.left() for name, model in models.items()}


def commands_that_restore(client):
    """Not a dump, which Redis and Valkey cannot read from each other."""
    for key in sorted(client.keys()):
        match client.type(key):
            case "string":
                yield "SET", key, client.get(key)
            case "list":
                yield "RPUSH", key, *client.lrange(key, 0, -1)
            case "set":
                yield "SADD", key, *sorted(client.smembers(key))
            case "hash":
                yield "HSET", key, *(it for pair in client.hgetall(key).items() for it in pair)
            case "zset":
                pairs = client.zrange(key, 0, -1, withscores=True, score_cast_func=str)
                yield "ZADD", key, *(it for pair in pairs for it in reversed(pair))
            case other:
                raise ValueError(f"{key} is a {other}")


def finish_runs(project):
    """An ablation, and a run that got more trials, and then had a task reworded and one removed."""
    project.write_tasks(*questions(1, 2, 3), name="ablation")
    first = questions(4, 5, 6)
    project.write_tasks(*first, name="original")
    reworded = first[1] | {"Question": "Case choose-5, reworded."}
    project.write_tasks(first[0], reworded, name="edited")
    with server_for("") as server:

        def mulligan(command):
            project.mulligan(*command.split(), "--api-base", server.url)

        mulligan(f"{ABLATE} --spend 0.0006usd")
        mulligan(f"run original.jsonl {UPDATED} --max-trials 2")
        mulligan(restore := f"run original.jsonl {UPDATED} --max-trials 3 --update")
        before = endings(project.folder / "updated")
        mulligan(f"run edited.jsonl {UPDATED} --max-trials 3 --update")
    return {
        "ablation": {"command": ABLATE, "figures": figures(project, "ablation")},
        "updated": {"command": restore, "endings": before},
    }


def record(project):
    runs, wholes = {}, {}
    for name, (flags, _) in STOPPED.items():
        wholes[name], ended = run_whole(project, name)
        runs[name] = {"flags": f"{ALWAYS} {flags}".strip(), "endings": ended}
    folders = {name: stop_in_a_folder(project, name, wholes[name], name) for name in STOPPED}
    folders["killed"] = stop_in_a_folder(project, KILLED, wholes[KILLED], "killed")
    redis = stop_on_a_fleet(project, wholes)
    return {"runs": runs, "folders": folders, "redis": redis, **finish_runs(project)}


def main(folder):
    project = Project(folder)
    try:
        with warm.forking():
            expected = record(project)
    finally:
        for process in project.processes():
            process.kill()
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    shutil.rmtree(folder / "data", ignore_errors=True)
    for pattern in ("log.jsonl", "*.log", ".lock", "lock"):
        for path in list(folder.rglob(pattern)):
            path.unlink()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
