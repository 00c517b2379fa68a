import pytest

from mulligan.workers.fleet.policy import Policy, RefusalError
from mulligan.workers.settings import Settings


@pytest.mark.parametrize(
    ("address", "allowed"),
    [
        ("https://gateway.test/team/v1", True),
        ("https://GATEWAY.test/team", True),
        ("http://gateway.test/team", False),
        ("https://gateway.test:8443/team", False),
        ("https://gateway.test.other.test/team", False),
        ("https://gateway.test/team-b", False),
        ("https://gateway.test/team/%2e%2e/other", False),
    ],
)
def test_a_key_may_go_only_under_an_allowed_address(address, allowed):
    assert Policy(allow_api_base="https://gateway.test/team").may_send_key(address) == allowed


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "bedrock/x", "api_base": "http://elsewhere.test"},
        {"model": "x", "stages": {"reflector": {"model": "azure/x", "api_base": "http://a.test"}}},
        {"model": "huggingface/https://elsewhere.test"},
        {"model": "bedrock/x", "extra_body": {"aws_bedrock_runtime_endpoint": "http://a.test"}},
    ],
)
def test_a_run_that_could_lead_credentials_elsewhere_is_refused(settings):
    Policy(private=True).check_models(Settings(**settings))
    with pytest.raises(RefusalError):
        Policy().check_models(Settings(**settings))


@pytest.mark.parametrize(
    ("own", "run"),
    [
        ({}, {"sandbox_python": "/tmp/anything"}),
        ({}, {"sandbox_packages": "numpy"}),
        ({"sandbox_packages": "numpy"}, {"sandbox_packages": "numpy,pandas"}),
        ({"sandbox_packages": "numpy"}, {"sandbox_packages": "numpy==1.0"}),
        ({"sandbox_packages": "numpy"}, {"sandbox_packages": "numpy[dev]"}),
        ({"sandbox_runtime": "runsc"}, {"sandbox_runtime": "runc"}),
        ({"sandbox_runtime": "runsc"}, {"sandbox": "bubblewrap"}),
        ({"sandbox": "docker"}, {"sandbox": "bubblewrap"}),
        ({"sandbox": "bubblewrap"}, {"sandbox_image": "with-numpy"}),
    ],
)
def test_a_run_cannot_choose_how_it_is_contained(own, run):
    with pytest.raises(RefusalError):
        Policy(own=Settings(**own)).sandbox_options(Settings(**run), ["python"], "run", None)


def test_a_runs_limits_outrank_the_workers():
    policy = Policy(own=Settings(timeout=3, sandbox_memory="128M", sandbox_runtime="runsc"))

    options = policy.sandbox_options(Settings(timeout=7), ["python"], "run", None)

    assert (options.limits.cpu_seconds, options.limits.memory) == (7, 128 << 20)
    assert options.runtime == "runsc"


@pytest.mark.parametrize(
    ("run", "installed"),
    [
        ("", ("numpy>=2,<3", "pandas")),
        ("NumPy", ("numpy>=2,<3",)),
        ("pandas, numpy >= 2, < 3", ("numpy>=2,<3", "pandas")),
    ],
)
def test_a_run_chooses_among_the_packages_that_the_operator_named(run, installed):
    policy = Policy(own=Settings(sandbox_packages="pandas,numpy>=2,<3"))

    options = policy.sandbox_options(Settings(sandbox_packages=run), ["python"], "run", None)

    assert options.packages == installed


def test_allowing_a_package_allows_its_modules_and_no_namesake():
    policy = Policy(allow_import="team")

    assert policy.adapt(Settings(kind="team.kinds:Mine"))
    with pytest.raises(RefusalError):
        policy.adapt(Settings(kind="teams:Mine"))


def test_a_model_is_vetted_though_no_stage_of_ours_would_call_it():
    elsewhere = {"model": "bedrock/embedder", "api_base": "http://127.0.0.1:9/v1"}

    with pytest.raises(RefusalError, match="--allow-api-base"):
        Policy().check_models(Settings(model="m", stages={"embedding": elsewhere}))
