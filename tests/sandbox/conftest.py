import pytest

from mulligan.sandbox import Limits, Sandbox, SandboxOptions

SMALL = Limits(cpu_seconds=2, memory=256 << 20, processes=32, disk=16 << 20, output=8 << 20)


@pytest.fixture(scope="session", params=["docker", "docker, reused", "bubblewrap, reused"])
def sandbox(request):
    backend, _, reused = request.param.partition(", ")
    with Sandbox(SandboxOptions(backend, SMALL, reuse=1000 if reused else 1)) as opened:
        yield opened


@pytest.fixture(scope="session")
def quick_sandbox():
    """For what the guest does alike on every back end."""
    with Sandbox(SandboxOptions("bubblewrap", Limits(cpu_seconds=5))) as opened:
        yield opened
