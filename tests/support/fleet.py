"""A fleet of real workers on a real Redis, driven by the `mulligan` command."""

import json
import subprocess
from collections import Counter

import psutil

from mulligan.workers.fleet.ledger import Ledger
from support.project import finish, to_each, wait_until


class Fleet:
    def __init__(self, project, redis):
        self.project = project
        self.redis = redis
        self._workers = 0

    def worker(self, *flags, url=None, **environment):
        self._workers += 1
        log = self.project.folder / f"worker-{self._workers}.log"
        flags = flags if "--sandbox" in flags else (*flags, "--sandbox", "bubblewrap")
        with log.open("w") as output:
            process = psutil.Popen(
                [
                    self.project.command,
                    "worker",
                    "--redis",
                    url or self.redis.url,
                    *map(str, flags),
                ],
                cwd=self.project.folder,
                env=self.project.environment | environment,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        process.log = log
        wait_until(lambda: "serves" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        return process

    def mulligan(self, *arguments, expect=0):
        return self.project.mulligan(*arguments, "--redis", self.redis.url, expect=expect)

    def submit(self, server, *flags, tasks="tasks.jsonl"):
        model = ["--model", "scripted", "--api-base", server.url]
        (run,) = self.mulligan("submit", tasks, *model, *flags).stdout.split()
        return run

    def start_waiting(self, run):
        return self.project.start("wait", run, "--redis", self.redis.url, "--out", "out")

    def wait(self, run, expect=0):
        return finish(self.start_waiting(run), expect)

    def status(self, *run):
        return json.loads(self.mulligan("status", *run, "--json").stdout)

    def ledger(self, run):
        return Ledger(self.redis.client, run)

    def stages_in_flight(self, run):
        client, prefix = self.redis.client, f"mulligan:{{{run}}}:"
        episodes = client.hvals(f"{prefix}holders")
        return sorted(str(client.hget(f"{prefix}episode:{each}", "route")) for each in episodes)


def to_every_process(worker, *actions):
    to_each([worker, *worker.children(recursive=True)], *actions)


def assert_all_solved_once(project, episodes):
    results = project.lines()
    assert len({(each["id"], each["sample"]) for each in results}) == len(results) == episodes
    assert {each["status"] for each in results} == {"solved"}


def repeats(server):
    """How many requests were for a prompt that had been sent before."""
    return sum(times - 1 for times in Counter(each.text for each in server.requests).values())
