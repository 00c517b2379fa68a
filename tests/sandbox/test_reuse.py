import os
import subprocess
import sys

import docker
import pytest

from mulligan.sandbox import Job, Limits, Sandbox, SandboxError, SandboxOptions, Verdict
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
        "import os\nfor _ in range(3000): os.mkdir('deep'); os.chdir('deep')",
    ],
)
def test_a_box_that_cannot_be_made_clean_is_not_used_again(backend, mischief):
    with Sandbox(SandboxOptions(backend, reuse=9)) as sandbox:
        assert sandbox.evaluate(Job(mischief, ["assert True"])).passed
        assert first_in_its_box(sandbox)


TALKS_TO_ITSELF = """
import socket
def f(hang=False, family=socket.AF_INET, host="127.0.0.1"):
    server = socket.socket(family)
    server.bind((host, 8765))
    server.listen()
    client = socket.create_connection((host, 8765))
    server.accept()[0].close()  # first, which leaves the port in TIME_WAIT
    client.close()
    while hang: pass
    return True
"""
# A socket that is in flight over itself is closed only when the kernel next collects garbage.
KEEPS_AN_ADDRESS = """
import socket
def f():
    held, (near, far) = socket.socket(socket.AF_UNIX), socket.socketpair()
    held.bind("\\0taken")
    return socket.send_fds(near, [b"x"], [near.fileno(), far.fileno(), held.fileno()])
"""


@pytest.mark.parametrize("backend", ["docker", "bubblewrap"])
def test_an_address_that_one_answer_used_is_free_for_the_next(backend):
    with Sandbox(SandboxOptions(backend, Limits(cpu_seconds=0.5), reuse=200)) as sandbox:
        for code in (TALKS_TO_ITSELF, KEEPS_AN_ADDRESS):
            reports = [sandbox.evaluate(Job(code, ["assert f()"], "f")) for _ in range(3)]
            assert [each.verdict for each in reports] == [Verdict.PASS] * 3
        # One answer's tests go on in a new box, too.
        report = sandbox.evaluate(Job(TALKS_TO_ITSELF, ["assert f(True)", "assert f()"], "f"))

    assert [each.verdict for each in report.outcomes] == [Verdict.TIMEOUT, Verdict.PASS]


def test_every_writable_place_is_emptied_and_metered(monkeypatch):
    """Podman adds two such folders by itself, and an image may bring a volume."""
    api, make = docker.from_env().api, docker.APIClient.create_host_config

    def as_podman(self, tmpfs, **options):
        more = dict.fromkeys(["/var/tmp", "/run/a folder"], "rw,mode=1777")
        return make(self, tmpfs=tmpfs | more, **options)

    monkeypatch.setattr(docker.APIClient, "create_host_config", as_podman)
    fill = "mkdir -p /data/sub && echo old >/data/sub/given && chmod -R a+w /data"
    draft = api.create_container(
        os.environ["MULLIGAN_IMAGE"], ["sh", "-c", fill], network_disabled=True
    )
    api.start(draft)
    api.wait(draft)
    image = api.commit(draft, changes='VOLUME ["/data"]')["Id"]
    api.remove_container(draft)
    litter = "for p in ('/var/tmp', '/run/a folder', '/data', '/data/sub'): open(p + '/new', 'x')"
    change = "f = open('/data/sub/given', 'r+'); assert f.read() == 'old\\n'; f.write('new')"
    hoard = "for n in range(9):\n with open(f'/var/tmp/{n}', 'wb') as f: f.write(bytes(10**6))"
    options = SandboxOptions("docker", Limits(disk=4 << 20), image=image, reuse=99)

    with Sandbox(options) as sandbox:

        def verdict(code):
            return sandbox.evaluate(Job(code, ["assert True"])).verdict

        assert [verdict(litter), verdict(litter)] == [Verdict.PASS] * 2
        assert not first_in_its_box(sandbox)
        assert [verdict(change), verdict(change)] == [Verdict.PASS] * 2
        assert verdict(f"{hoard}\nimport time; time.sleep(9)") is Verdict.DISK
    api.remove_image(image)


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
