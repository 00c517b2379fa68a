"""A Redis that the release of format 1 left, with episodes waiting, leased and ended."""

import shutil
from pathlib import Path

import pytest

from mulligan.orchestrator.services.embedded import PrivateRedis, find_redis
from mulligan.workers.fleet.ledger import Ledger
from support.fleet import Fleet
from support.interface import FIXTURES
from support.project import finish, wait_until
from support.releases import load_redis
from support.stopped_runs import script
from support.tasks import right_answer

LEASED, UNCOLLECTED = "r6dab8bcd824", "r928867cd42e"


@pytest.fixture
def released(project, tmp_path_factory):
    """The ledger of a run that was killed, and a submitted run that its budget stopped."""
    shutil.copytree(FIXTURES / "format-1-stopped", project.folder, dirs_exist_ok=True)
    data = shutil.move(project.folder / "killed/ledger", tmp_path_factory.mktemp("redis"))
    with PrivateRedis(find_redis(), Path(data), paid_work=False) as server:
        load_redis(server.client, FIXTURES / "format-1")
        yield Fleet(project, server)


def test_its_runs_are_resumed_served_and_collected_without_paying_again(released, project, serve):
    walks, answers = serve(script), serve(right_answer)
    before = {each["run"]: each for each in released.status()["runs"]}
    assert (before[LEASED]["running"], before[LEASED]["usage"]["calls"]) == (4, 12)
    assert (before[UNCOLLECTED]["waiting"], before[UNCOLLECTED]["uncollected"]) == (1, 1)
    assert [released.ledger(run).format() for run in before] == [1, 1]

    model = ["--model", "scripted", "--api-base", walks.url, "--seed", 7, "--lease", 3]
    attached = project.start(
        "run", "environment.jsonl", *model, "--out", "killed", "--redis", released.redis.url
    )
    released.mulligan(
        "resume", UNCOLLECTED, "--max-tokens-total", "none", "--api-base", answers.url
    )
    wait_until(lambda: released.ledger(LEASED).plan("settings")["api_base"] == walks.url)
    released.worker("--pool", "model", "--allow-import", "world")
    released.wait(UNCOLLECTED)
    finish(attached)

    assert (project.json("summary.json")["solved"], len(answers.requests)) == (3, 2)
    project.out = project.folder / "killed"
    assert [(it["status"], it["usage"]["calls"]) for it in project.lines()] == [("solved", 6)] * 4
    assert len(walks.requests) == 4 * 6 - 12


def test_the_release_can_no_longer_serve_or_collect_a_run_that_was_touched(released):
    client, ledger = released.redis.client, Ledger(released.redis.client, LEASED)
    client.hset(f"{ledger.prefix}run", "ticket", 7)
    settings, epoch = ledger.plan("settings"), ledger.due([]).epoch

    ledger.upgrade()

    assert (ledger.format(), ledger.attend(7, "mark", "here")) == (2, "pc:/srv/my-projects/killed")
    # A worker of the release that is already serving it goes by these two.
    assert (upgraded := ledger.due([]).epoch) != epoch
    assert ledger.plan("settings") == settings | {"lease": 20}
    assert "lease" not in ledger.plan("record")["settings"]
    ledger.upgrade()
    assert ledger.due([]).epoch == upgraded
