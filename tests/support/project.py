"""Drives the real `mulligan` command in a folder, as a user would."""

import contextlib
import json
import os
import subprocess
import time
import uuid
from pathlib import Path

import docker
import psutil

from support.warm import MULLIGAN, WARM

_KEPT = ("PATH", "HOME", "DOCKER_HOST", "DOCKER_CONTEXT", "XDG_RUNTIME_DIR", "MULLIGAN_IMAGE")
# For tests that are about something else: with containers, they would take minutes more.
_QUICK_SANDBOX = {"MULLIGAN_SANDBOX": "bubblewrap", "MULLIGAN_SANDBOX_REUSE": "50"}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while True:
        asked = time.monotonic()
        if value := condition():
            return value
        assert asked < deadline, "gave up waiting"
        # A condition that runs a command must leave the cores to what it waits for.
        time.sleep(min(max(0.02, 2 * (time.monotonic() - asked)), 3))


def to_each(processes, *actions):
    """A process may have ended since it was listed."""
    for action in actions:
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                getattr(process, action)()


def is_model_worker(process):
    return "model" in process.cmdline()


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.out = folder / "out"
        self.command = MULLIGAN
        self._mark = uuid.uuid4().hex
        self.environment = {name: os.environ[name] for name in _KEPT if name in os.environ}
        self.environment |= {"TEST_MARK": self._mark, "XDG_DATA_HOME": str(folder / "data")}
        self.environment |= _QUICK_SANDBOX | WARM

    def start_cold(self):
        """Each process starts a new interpreter and imports what it needs, as a user's does."""
        for name in WARM:
            del self.environment[name]

    def use_default_sandbox(self):
        """A new container for each evaluation."""
        for name in _QUICK_SANDBOX:
            del self.environment[name]

    def write_tasks(self, *tasks, name="tasks"):
        lines = "".join(json.dumps(each) + "\n" for each in tasks)
        (self.folder / f"{name}.jsonl").write_text(lines)

    def start(self, *arguments, **environment):
        return subprocess.Popen(
            [self.command, *map(str, arguments)],
            cwd=self.folder,
            env=self.environment | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def start_run(self, server, *flags, **environment):
        model = ["--model", "scripted", "--api-base", server.url]
        return self.start("run", "tasks.jsonl", *model, "--out", "out", *flags, **environment)

    def mulligan(self, *arguments, expect=0, **environment):
        return finish(self.start(*arguments, **environment), expect)

    def run(self, server, *flags, expect=0, **environment):
        return finish(self.start_run(server, *flags, **environment), expect)

    def lessons(self, *flags):
        return json.loads(self.mulligan("memory", "list", "--json", *flags).stdout)

    def lines(self, name="results.jsonl"):
        path = self.out / name
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def results(self):
        return {result["id"]: result for result in self.lines()}

    def json(self, name):
        return json.loads((self.out / name).read_text())

    def processes(self, where=lambda _: True):
        """Those that our commands started. Any may end, even while `where` looks at it."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                marked = process.environ().get("TEST_MARK") == self._mark
                if (marked or Path(process.cwd()).is_relative_to(self.folder)) and where(process):
                    found.append(process)
        return found

    def containers(self):
        assert self.json("run.json")["sandbox"]["backend"] == "docker"
        label = f"mulligan.owner={self.json('run.json')['run']}"
        with contextlib.closing(docker.from_env()) as client:
            return client.api.containers(all=True, filters={"label": label})


def finish(process, expect=0):
    stdout, stderr = process.communicate(timeout=240)
    assert "Traceback" not in stderr, stderr
    assert process.returncode == expect, stderr
    return subprocess.CompletedProcess(process.args, expect, stdout, stderr)
