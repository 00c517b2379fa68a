import os
import subprocess
import sys

import docker
import pytest

from mulligan.sandbox import Job, Sandbox, SandboxError, SandboxOptions
from mulligan.sandbox.cores import usable_cores
from support.project import wait_until

# The page faults of the children that the supervisor has reaped so far.
NO_FORERUNNER = "assert open('/proc/1/stat').read().split()[10] == '0'"


def first_in_its_box(sandbox):
    return sandbox.evaluate(Job(NO_FORERUNNER, ["assert True"])).passed


@pytest.mark.parametrize("backend", ["docker", "bubblewrap"])
@pytest.mark.parametrize(("reuse", "new"), [(1, [True] * 4), (3, [True, False, False, True])])
def test_a_box_serves_only_its_share_of_evaluations(backend, reuse, new):
    with Sandbox(SandboxOptions(backend, reuse=reuse)) as sandbox:
        assert [first_in_its_box(sandbox) for _ in range(4)] == new


@pytest.mark.parametrize("backend", ["docker", "bubblewrap"])
@pytest.mark.parametrize(
    "mischief",
    [
        "import resource; resource.prlimit(1, resource.RLIMIT_CPU, (99, 99))",
        "import ctypes; assert ctypes.CDLL(None).shmget(1, 4096, 0o1600) >= 0",
    ],
)
def test_a_box_that_cannot_be_made_clean_is_not_used_again(backend, mischief):
    with Sandbox(SandboxOptions(backend, reuse=9)) as sandbox:
        assert sandbox.evaluate(Job(mischief, ["assert True"])).passed
        assert first_in_its_box(sandbox)


def test_the_containers_of_a_killed_process_remove_themselves():
    owner = f"test-{os.getpid()}"
    program = (
        "from mulligan.sandbox import *\n"
        f"sandbox = Sandbox(SandboxOptions('docker', Limits(cpu_seconds=200), owner={owner!r}))\n"
        "sandbox.evaluate(Job('', ['assert True']))\n"
        "sandbox.evaluate(Job('while True: pass', ['assert True']))"
    )
    api = docker.from_env().api

    def states():
        found = api.containers(all=True, filters={"label": f"mulligan.owner={owner}"})
        return [each["State"] for each in found]

    with subprocess.Popen([sys.executable, "-c", program]) as process:
        wait_until(lambda: states() == ["running"] * (1 + min(usable_cores(), 4)))
        process.kill()

    assert wait_until(lambda: not states())


def test_the_runtime_is_passed_to_the_engine_and_never_fallen_back_from():
    with Sandbox(SandboxOptions(runtime="runc")) as sandbox:
        assert sandbox.describe()["runtime"] == "runc"
    with (
        Sandbox(SandboxOptions(runtime="absent")) as sandbox,
        pytest.raises(SandboxError, match="absent"),
    ):
        sandbox.describe()


def test_answers_can_import_what_the_named_interpreter_has():
    job = Job("import pytest", ["assert True"])
    with Sandbox(SandboxOptions(python=sys.executable)) as sandbox:
        assert sandbox.evaluate(job).passed


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/job/step", {"job/cpu.max": "150000 100000", "job/step/cpu.max": "max 100000"}, 1),
        ("0::/job", {"job/cpu.max": "max 100000"}, 8),
        (
            "3:cpu,cpuacct:/job",
            {
                "cpu,cpuacct/job/cpu.cfs_quota_us": "300000",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
            },
            3,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_cores_are_the_least_of_affinity_and_quotas(
    tmp_path, monkeypatch, membership, files, cores
):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (tree | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")

    assert usable_cores(tmp_path) == cores


def test_a_local_engine_is_called_without_reading_the_environment(monkeypatch):
    """Boxes are made on other threads, while the caller may be changing it."""
    with Sandbox(SandboxOptions("docker")) as sandbox:
        monkeypatch.delattr("requests.sessions.get_environ_proxies")

        assert sandbox.evaluate(Job("def f(): return 1", ["assert f()"], "f")).passed
