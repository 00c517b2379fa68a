"""A workspace under each back end, and the images that tasks name or build."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import uuid

import docker
import psutil
import pytest

from mulligan.sandbox import Limits, SandboxOptions
from mulligan.sandbox.backend import SetUpError
from mulligan.sandbox.workspace import (
    Site,
    WorkspaceLostError,
    WorkspaceOptions,
    Workspaces,
    dockerfiles,
    images,
)
from mulligan.workers.projects.archives import LINK, PROGRAM, File, Snapshot, packed
from support.project import wait_until
from support.services import free_port

IMAGE = os.environ.get("MULLIGAN_IMAGE", "")
PLACES = ["bubblewrap", "docker", "docker, in an image"]


def workspaces(place="docker", owner=None, **options):
    sandbox = SandboxOptions(place.partition(",")[0], Limits(memory=256 << 20), owner=owner)
    return Workspaces(WorkspaceOptions(sandbox, **{"disk": 64 << 20} | options))


def site_of(place):
    return Site(image=IMAGE if "image" in place else "")


@pytest.fixture(params=PLACES)
def workspace(request, secret):
    with workspaces(request.param) as all_of_them, all_of_them.open(site_of(request.param)) as it:
        yield it


@pytest.fixture
def engine():
    with contextlib.closing(docker.from_env()) as client:
        yield client.api


def test_files_and_services_last_but_a_shell_does_not(workspace):
    serve = "python3 -u -m http.server 8123 --bind 127.0.0.1 &"
    fetch = "import urllib.request as it; print(it.urlopen('http://localhost:8123/kept').read())"

    first = workspace.run(f"echo é >kept; {serve} cd /; export A=1; echo said >&2; exit 3", 60)
    wait_until(lambda: workspace.run(f'python3 -c "{fetch}"', 60).status == 0)
    second = workspace.run(f'echo "$PWD $A"; python3 -c "{fetch}"', 60)

    assert (first.status, first.stopped) == (3, None)
    assert "said\n" in first.output
    assert second.output == "/work \nb'\\xc3\\xa9\\n'\n"  # and not the server's log
    assert workspace.has_processes()
    workspace.end_processes()
    assert not workspace.has_processes()


def test_processes_are_ended_though_their_commands_were_long(workspace):
    for _ in range(3):
        workspace.run(f": {'x' * 40_000}; sleep 600 &", 60)

    workspace.end_processes()

    assert workspace.run("echo on", 60).output == "on\n"


def test_a_folder_is_read_though_its_owner_may_not_read_it(workspace):
    workspace.run("mkdir d; echo 1 >d/key; chmod 000 d/key d", 60)

    with Snapshot(workspace) as folder:
        assert folder["d/key"].content == b"1\n"


def test_it_has_no_key_no_file_of_the_hosts_and_no_network(workspace, secret, tmp_path):
    (tmp_path / "ours").touch()
    with socket.create_server(("127.0.0.1", 0)) as server:
        reach = f": >/dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        result = workspace.run(f"env; cat /proc/*/environ; ls {tmp_path}/ours || {reach}", 60)

    assert secret not in result.output
    assert result.status == 1
    assert "Connection refused" in result.output


def test_a_network_is_there_if_it_is_asked_for_and_the_task_allows_it():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        workspaces("bubblewrap", network=True) as online,
    ):
        reach = f": >/dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        with online.open(Site()) as asked, online.open(Site(offline=True)) as barred:
            assert (asked.run(reach, 60).status, barred.run(reach, 60).status) == (0, 1)


def test_a_command_past_a_limit_is_stopped_and_the_next_one_runs(workspace):
    slow = workspace.run("echo began; sleep 600 & sleep 600", 0.5)
    loud = workspace.run("echo first; yes $(seq 1000)", 120, keep=100)
    endless_line = workspace.run("cat /dev/zero", 120)
    greedy = workspace.run("python3 -c 'b\"x\" * (1 << 30)'", 120)
    large = workspace.run("head -c 100M /dev/zero >big; it=$?; rm big; exit $it", 120)
    waiting = workspace.run("cat; read it", 120)

    assert (slow.stopped, slow.output) == ("timeout", "began\n")
    assert loud.stopped == endless_line.stopped == "output"
    assert loud.output.startswith("first\n1 2 3")
    assert "bytes are left out here" in loud.output
    assert len(loud.output) < 200
    assert greedy.status
    assert large.status
    assert (waiting.status, waiting.stopped) == (1, None)
    assert not workspace.has_processes()


def test_processes_are_limited(workspace):
    spawn = "import os\nfor n in range(1500): os.posix_spawn('/bin/sleep', ['sleep', '600'], {})"

    result = workspace.run(f'exec python3 -c "{spawn}"', 200)

    assert "Resource temporarily unavailable" in result.output


def test_a_command_cannot_stop_the_workspace_or_speak_for_it(workspace):
    workspace.run("kill -9 -1; kill -9 1; kill -STOP 1", 0.2)
    marks = "for it in $(grep -aoh '[0-9a-f]\\{8\\} ' /proc/*/cmdline); do echo \"$it 0 0\"; done"

    forged = workspace.run(f"{marks}; exit 7", 1)

    assert forged.status != 0
    assert workspace.run("trap 'exit 5' INT; kill -INT $$; sleep 5", 60).status == 5


def test_files_come_back_as_they_were_put(workspace):
    files = {
        "a b/$(c)'é.txt": File(b"x\0\xff" * 500_000),
        "run": File(b"#!/bin/sh\necho ran", PROGRAM),
        "link": File(b"run", LINK),
    }

    assert workspace.put(packed(files)).status == 0
    assert workspace.put(b"not an archive; touch evaluated\0" * 10_000).status != 0
    assert workspace.run("./link; mkdir __pycache__; touch __pycache__/a", 60).output == "ran\n"
    with Snapshot(workspace) as snapshot:
        assert dict(snapshot) == files


def test_many_files_in_an_image_end_the_workspace():
    with workspaces() as some, some.open(Site(image=IMAGE)) as workspace:
        fill = "for it in 1 2 3; do head -c 40M /dev/zero >/opt/$it; done; sleep 200"
        with pytest.raises(WorkspaceLostError, match="more than 64 MiB of files"):
            workspace.run(fill, 200)


@pytest.mark.parametrize("place", PLACES)
def test_nothing_is_left_after_kill_9(place, engine):
    mark = str(uuid.uuid4().int)[:9]
    program = (
        "from mulligan.sandbox import *; from mulligan.sandbox.workspace import *\n"
        f"options = SandboxOptions({place.partition(',')[0]!r}, owner={mark!r})\n"
        f"with Workspaces(WorkspaceOptions(options)).open({site_of(place)!r}) as it:\n"
        f"    it.run('setsid sleep 1{mark} & sleep 1{mark}', 600)"
    )

    def sleepers():
        found = psutil.process_iter(["cmdline"])
        return [each for each in found if each.info["cmdline"] == ["sleep", f"1{mark}"]]

    with subprocess.Popen([sys.executable, "-c", program]) as worker:
        wait_until(lambda: len(sleepers()) == 2)
        worker.kill()

    wait_until(lambda: not sleepers())
    wait_until(lambda: not engine.containers(all=True, filters={"label": f"mulligan.owner={mark}"}))


def built(text):
    archive = packed({"Dockerfile": File(text.encode())})
    return Site(context=uuid.uuid4().hex, bases=dockerfiles.bases_of(text)), archive


def test_an_image_is_built_once_on_its_mapped_base_and_the_oldest_makes_room(engine, monkeypatch):
    # A cache of its own, since other tests build images on this engine meanwhile.
    monkeypatch.setattr(images, "OURS", "mulligan-test-cache")
    room = int(2.5 * engine.inspect_image(IMAGE)["Size"])
    sites = [built(f"FROM ubuntu:24.04\nWORKDIR /app/{uuid.uuid4().hex}") for _ in range(3)]
    fetched = []

    def use(number):
        site, archive = sites[number]
        with some.open(site, lambda _: fetched.append(number) or archive) as workspace:
            assert workspace.run("pwd", 60).output.startswith("/app/")
        wait_until(lambda: not engine.containers(all=True, filters={"label": "mulligan.owner=lru"}))

    with workspaces(owner="lru", image_map={"ubuntu:*": IMAGE}, image_cache=room) as some:
        for number in (0, 1, 0, 2, 1):
            use(number)

    assert fetched == [0, 1, 2, 1]
    assert engine.inspect_image(IMAGE)


def test_what_is_wrong_with_an_image_is_named():
    absent = f"127.0.0.1:{free_port()}/absent:1"
    broken, archive = built(f"FROM {IMAGE}\nRUN echo no such package; exit 9")
    bare, bare_archive = built(f"FROM {IMAGE}\nRUN rm /bin/tar")
    with workspaces() as some:
        with pytest.raises(SetUpError, match=f"{absent} is not here.*--image-map"):
            some.check(Site(image=absent))
        with (
            pytest.raises(SetUpError, match="no such package"),
            some.open(broken, lambda _: archive),
        ):
            pass
        with pytest.raises(SetUpError, match="needs bash"), some.open(bare, lambda _: bare_archive):
            pass
        with pytest.raises(SetUpError, match=r"no pytest.*--sandbox-packages pytest"):
            some.check(Site(programs=("python", "pytest")))


def test_a_dockerfiles_bases_are_found_and_mapped():
    text = (
        "ARG V=3.12\nFROM --platform=linux/amd64 python:${V}-slim AS build\n"
        "RUN cat <<E\nfrom os import path\nE\nfrom build\nFROM scratch\nFROM org/a"
    )
    image_map = {"python:*-slim": "mirror/py:*", "org/a:latest": "b"}

    bases = dockerfiles.bases_of(text)

    assert bases == ("python:3.12-slim", "org/a")
    assert [dockerfiles.mapped(each, image_map) for each in bases] == ["mirror/py:3.12", "b"]


def test_what_an_earlier_command_left_running_ends_in_silence():
    with workspaces("bubblewrap") as some, some.open(Site()) as workspace:
        workspace.run("sleep 0.2 &", 60)

        assert workspace.chore("sleep 0.5; /bin/echo ours; /bin/true").output == "ours\n"


def test_signals_that_the_worker_ignores_reach_a_command():
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)  # as after `mulligan worker &`
    try:
        with workspaces("bubblewrap") as some, some.open(Site()) as workspace:
            result = workspace.run("grep SigIgn /proc/self/status", 60)
    finally:
        signal.signal(signal.SIGINT, before)

    assert int(result.output.split()[1], 16) == 0
