"""Kills a run in mid-trajectory, and checks that its resume repeats no answered call."""

import signal
from collections import Counter

import psutil

from support.fleet import to_every_process
from support.model_server import HANG
from support.project import finish, wait_until


def run_with_a_kill(project, serve, script, before_call, *flags, **environment):
    server = serve(lambda each: HANG if len(server.requests) == before_call else script(each))
    process = project.start_run(server, "--concurrency", 1, *flags, **environment)
    wait_until(lambda: len(server.requests) == before_call or process.poll() is not None)
    assert process.poll() is None, process.communicate()[1]
    to_every_process(psutil.Process(process.pid), "suspend", "kill")
    finish(process, -signal.SIGKILL)

    project.run(server, *flags, **environment)

    answered = Counter(each.text for each in server.requests if each.answered)
    assert max(answered.values()) == 1
    assert project.json("summary.json")["usage"]["calls"] == len(server.requests) - 1
    return server
