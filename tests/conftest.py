import contextlib
import gc

import pytest
from hypothesis import HealthCheck, settings

from mulligan.orchestrator.services.embedded import PrivateRedis, find_redis
from support import warm
from support.fleet import Fleet
from support.model_server import ModelServer
from support.project import Project, to_each
from support.services import RedisServer

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
gc.set_threshold(100_000)  # as in Mulligan's own processes; the SDKs make collections costly

_CLIENT_TESTS = ("test_clients", "test_batches", "test_native_protocols")


def pytest_addoption(parser):
    parser.addoption("--cold", action="store_true", help="start every process as a user's starts")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if not item.get_closest_marker("xdist_group") and (group := _group_of(item)):
            item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=_turn_of)


def _group_of(item):
    """One process runs a whole group, so that what its tests share is made once."""
    if item.path.stem in _CLIENT_TESTS:
        return "clients"  # which import litellm
    if "litellm" in item.name:
        return "litellm"  # whose commands are forked from one template
    scopes = {each[-1].scope for each in item._fixtureinfo.name2fixturedefs.values()}
    if item.path.parent.name == "end_to_end" and "module" not in scopes:
        return None
    return f"{item.path.parent.name}/{item.path.stem}"


def _turn_of(item):
    """The long groups begin first, and the quick tests fill the time until the others end."""
    if item.path.stem in _CLIENT_TESTS:
        return 0
    if item.path.stem == "test_terminal":
        return 1
    return {"sandbox": 1, "end_to_end": 2}.get(item.path.parent.name, 3)


@pytest.fixture(scope="session", autouse=True)
def _warm_starts(pytestconfig):
    with contextlib.nullcontext() if pytestconfig.getoption("cold") else warm.forking():
        yield


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:
        yield lambda script: stack.enter_context(ModelServer(script))


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    to_each(project.processes(), "kill")


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with PrivateRedis(find_redis(), tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def start_redis(tmp_path):
    servers = []

    def start(*options, **more):
        servers.append(RedisServer(tmp_path / f"redis-{len(servers)}", *options, **more))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture
def fleet(start_redis, project):
    return Fleet(project, start_redis())
