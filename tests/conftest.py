import contextlib

import psutil
import pytest
from hypothesis import settings

from mulligan.orchestrator.embedded import PrivateRedis, find_redis
from support.model_server import ModelServer
from support.project import Project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:
        yield lambda script: stack.enter_context(ModelServer(script))


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    for process in project.processes():
        with contextlib.suppress(psutil.Error):
            process.kill()


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with PrivateRedis(find_redis(), tmp_path_factory.mktemp("redis")) as server:
        yield server
