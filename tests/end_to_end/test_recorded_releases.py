"""What tests/outside_ci/record_release.py stored for each release still opens, and goes on."""

import contextlib
import json

import pytest

from mulligan.orchestrator.storage import batches
from mulligan.orchestrator.storage.folder import RunFolder
from support import interface
from support.project import finish
from support.releases import calls, copy_release, endings, figures, load_redis, server_for

EXPECTED = {
    each.parent.name: json.loads(each.read_text())
    for each in sorted(interface.FIXTURES.glob("*/expected.json"))
}
FOLDERS = [
    # The commands with --batch are forked from one template.
    pytest.param(release, out, marks=[pytest.mark.xdist_group("batch")] * bool(stop["batches"]))
    for release, expected in EXPECTED.items()
    for out, stop in expected["folders"].items()
]
each_release = pytest.mark.parametrize("release", EXPECTED)


@pytest.fixture
def expected(project, release):
    copy_release(release, project.folder)
    return EXPECTED[release]


def assert_ended_as_if_never_stopped(folder, run, stop, server):
    assert calls(server.requests) == stop["unpaid"]
    assert endings(folder) == run["endings"]


def is_within(stored, read):
    if isinstance(stored, dict):
        return all(name in read and is_within(each, read[name]) for name, each in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(read) and all(map(is_within, stored, read))
    return stored == read


@pytest.mark.parametrize(("release", "out"), FOLDERS)
def test_a_stopped_folder_resumes_without_paying_again(project, expected, out):
    stop = expected["folders"][out]
    run = expected["runs"][stop["run"]]

    with server_for(run["flags"], stop["batches"]) as server:
        flags = *run["flags"].split(), "--api-base", server.url
        project.mulligan("run", f"{stop['run']}.jsonl", *flags, "--out", out)

    assert_ended_as_if_never_stopped(project.folder / out, run, stop, server)


@each_release
def test_runs_that_were_left_in_redis_go_on_without_paying_again(project, expected, fleet):
    load_redis(fleet.redis.client, project.folder)
    ids, servers = {each["name"]: each["run"] for each in fleet.status()["runs"]}, {}

    with contextlib.ExitStack() as stack:
        for name, stop in expected["redis"].items():
            flags = expected["runs"][stop["run"]]["flags"]
            server = servers[name] = stack.enter_context(server_for(flags, stop["batches"]))
            again = f"{stop['run']}.jsonl", *flags.split(), "--api-base", server.url, "--name", name
            assert fleet.mulligan("submit", *again).stdout.split() == [ids[name]]
            fleet.mulligan("resume", name, "--api-base", server.url)
        fleet.worker("--sandbox-reuse", 50)
        for name in servers:
            finish(project.start("wait", name, "--redis", fleet.redis.url, "--out", name))

    for name, stop in expected["redis"].items():
        run = expected["runs"][stop["run"]]
        assert_ended_as_if_never_stopped(project.folder / name, run, stop, servers[name])


@each_release
def test_an_ablation_keeps_its_spend_and_an_update_is_undone_at_no_cost(project, expected):
    with server_for("") as server:
        for name in ("ablation", "updated"):
            project.mulligan(*expected[name]["command"].split(), "--api-base", server.url)
            project.mulligan("report", name)

    assert server.requests == []
    assert figures(project, "ablation") == expected["ablation"]["figures"]
    assert endings(project.folder / "updated") == expected["updated"]["endings"]


@each_release
def test_no_stored_field_is_lost_in_reading(release):
    def assert_whole(path, records):
        lines = path.read_text().splitlines() if path.exists() else []
        for line, record in zip(map(json.loads, lines), records, strict=True):
            assert is_within(line.get("batch", line), record.model_dump(mode="json")), path

    for path in (interface.FIXTURES / release).glob("**/run.json"):
        folder = RunFolder(path := path.parent)
        assert_whole(path / "results.jsonl", folder.results())
        assert_whole(path / "transcripts.jsonl", folder.transcripts())
        assert_whole(path / "digests.jsonl", folder.tasks())
        assert_whole(path / "superseded.jsonl", folder.superseded())
        for batch in batches.batches_in(folder):
            requests = batches.requests_in(folder, batch.label)
            assert_whole(path / f"batches/{batch.label}.jsonl", [batch, *requests])


@each_release
def test_every_output_keeps_the_fields_that_the_reference_promised(
    project, expected, fleet, release
):
    load_redis(fleet.redis.client, project.folder)

    with server_for("") as server:
        addresses = {"model": server.url, "redis": fleet.redis.url}
        for command, places in interface.released("outputs")[release].items():
            found = interface.fields_from(project, command, places, **addresses)
            for place, fields in places.items():
                assert set(fields.split()) - found[place] == set(), (command, place)
