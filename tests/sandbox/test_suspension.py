"""A scheduler may stop a job for any time, and that is not the answer's doing."""

import contextlib
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import docker
import psutil
import pytest

from mulligan.sandbox import Job, Limits, Sandbox, SandboxOptions
from support.project import to_each, wait_until

# It shows by its name that it has begun.
SLEEPS = """
import ctypes, time
def f(name, seconds):
    ctypes.CDLL(None).prctl(15, name.encode())
    time.sleep(seconds)
    return True
"""
LONGER_THAN_THE_LIMIT = "assert f(NAME, 7.5)"
OWN_DEADLINE = "import time\nbegan = time.time()\nf(NAME, 0.5)\nassert time.time() - began < 4"


def sleeper(name):
    return next((each for each in psutil.process_iter(["name"]) if each.info["name"] == name), None)


def sandbox_of(process):
    """Nothing if a busy machine let the test end before we looked."""
    with contextlib.suppress(AttributeError, psutil.NoSuchProcess):
        return [process.parent(), *process.parent().children()]
    return []


@contextlib.contextmanager
def stopped(processes):
    to_each(processes, "suspend")
    try:
        yield
    finally:
        for each in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.resume()
                time.sleep(0.02)  # as a scheduler does, which signals them one by one


@contextlib.contextmanager
def frozen(owner):
    (container,) = docker.from_env().containers.list(filters={"label": f"mulligan.owner={owner}"})
    container.pause()
    try:
        yield
    finally:
        container.unpause()


@pytest.mark.parametrize(
    ("backend", "pauses", "test"),
    [
        ("bubblewrap", [1.7] * 4, LONGER_THAN_THE_LIMIT),
        ("bubblewrap", [6], LONGER_THAN_THE_LIMIT),
        ("docker", [4], OWN_DEADLINE),
    ],
    ids=["in turns", "at one stretch", "in a frozen cgroup, past the test's own deadline"],
)
def test_a_suspended_sandbox_charges_the_test_nothing(backend, pauses, test):
    name = f"sleeper{os.getpid()}"
    options = SandboxOptions(backend, Limits(cpu_seconds=4.5), reuse=9, owner=name)
    job = Job(SLEEPS, [test.replace("NAME", repr(name))], "f")

    with Sandbox(options) as sandbox, ThreadPoolExecutor() as threads:
        report = threads.submit(sandbox.evaluate, job)
        wait_until(lambda: sleeper(name) or report.done())
        for seconds in pauses:
            with frozen(name) if backend == "docker" else stopped(sandbox_of(sleeper(name))):
                time.sleep(seconds)
            time.sleep(0.1)

        assert report.result().passed


def test_a_suspended_host_costs_its_sandbox_nothing():
    """The sandbox runs on, until it has filled the pipe to the host with its outcomes."""
    name = f"sleeper{os.getpid()}"
    program = f"""
from mulligan.sandbox import *
tests = ["assert f({name!r}, 0.5)", *["assert False, 'x' * 999"] * 600]
with Sandbox(SandboxOptions("bubblewrap", Limits(cpu_seconds=2), reuse=9)) as sandbox:
    report = sandbox.evaluate(Job({SLEEPS!r}, tests, "f"))
print(*sorted({{each.verdict for each in report.outcomes}}), len(report.outcomes))
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as host:
        wait_until(lambda: sleeper(name) or host.poll() is not None)
        with stopped([psutil.Process(host.pid)]):
            time.sleep(5)

        assert host.communicate()[0] == b"pass wrong 601\n"
