import json
import socket
from collections import defaultdict

import pytest

from mulligan.workers.clients import complete
from mulligan.workers.clients.failures import classify
from mulligan.workers.clients.names import known_price
from mulligan.workers.errors import EpisodeError, RetryError, StopRunError
from mulligan.workers.journal import Request
from mulligan.workers.settings import ModelSettings
from support.model_server import DRIP, DROP, HANG, Failure, Raw, Text


@pytest.fixture(params=["auto", "litellm"])
def call(request, serve):
    """Every test here holds for the direct client and for litellm alike."""

    def call(reply, timeout=60, with_key=True, **settings):
        call.server = serve(lambda _: reply)
        model = ModelSettings(**{"model": "plain-name", "api_base": call.server.url} | settings)
        messages = [{"role": "user", "content": "x" * 40}]
        return complete(Request("actor", model, messages, timeout, request.param, with_key))

    return call


@pytest.mark.parametrize(
    ("reply", "meaning"),
    [
        (Failure(429), RetryError),
        (Failure(500), RetryError),
        (Failure(503, "Loading model"), RetryError),
        (DROP, RetryError),
        (Raw(b"<html>Gateway</html>", "text/html"), RetryError),
        (Raw(json.dumps({"choices": []}).encode()), RetryError),
        (Text("half of it", "abort"), RetryError),
        (Failure(401), StopRunError),
        (Failure(402), StopRunError),
        (Failure(403, "Flagged by a filter"), EpisodeError),
        (Failure(404), StopRunError),
        (Failure(400, "Your credit balance is too low"), StopRunError),
        (Failure(400, "Invalid model name passed in"), StopRunError),
        (Failure(429, "No more.", code="insufficient_quota"), StopRunError),
        (Failure(400, "This model's maximum context length is 8 tokens"), EpisodeError),
        (Failure(429, "Request too large for gpt on tokens per min"), EpisodeError),
        (Failure(400, "Something unheard of"), EpisodeError),
    ],
)
def test_a_failure_is_classified_after_exactly_one_request(call, reply, meaning):
    with pytest.raises(meaning):
        call(reply)

    assert len(call.server.requests) == 1


@pytest.mark.parametrize("reply", [HANG, DRIP])
def test_a_call_that_never_ends_is_given_up(call, reply):
    with pytest.raises(RetryError, match=r"no answer within 0\.5 s"):
        call(reply, timeout=0.5)


def test_a_server_that_is_down_is_retried(call):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(RetryError):
            call("", api_base=f"http://127.0.0.1:{unused.getsockname()[1]}/v1")


def test_retry_after_is_read(call):
    with pytest.raises(RetryError) as caught:
        call(Failure(429, headers={"Retry-After": "7"}))

    assert (caught.value.after, caught.value.throttled) == (7, True)


def test_tokens_that_the_server_does_not_count_are_estimated(call):
    reply = call(Text("y" * 8, usage=False))

    assert (reply.usage.input_tokens, reply.usage.output_tokens, reply.estimated) == (10, 2, True)


def test_half_a_surrogate_pair_in_a_reply_can_be_stored(call):
    assert "a?b" in call("a\ud83db").model_dump_json()


def test_the_request_holds_the_sampling_settings_and_nothing_else(call):
    reply = call(Text("cut", "length"), seed=3, temperature=0, extra_body={"top_k": 5}, price="1,2")

    (request,) = call.server.requests
    messages = [{"role": "user", "content": "x" * 40}]
    sampling = {"seed": 3, "temperature": 0, "top_k": 5}
    assert request.body == {"model": "plain-name", "messages": messages, **sampling}
    assert (reply.text, reply.truncated, reply.model) == ("cut", True, "plain-name-served")
    assert reply.usage.cost == pytest.approx(120e-6)


@pytest.mark.parametrize("with_key", [True, False])
def test_a_key_goes_only_where_it_is_allowed(call, monkeypatch, with_key):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-the-operators-key")

    call("hi", with_key=with_key)

    assert ("the-operators-key" in str(call.server.requests[0].headers)) == with_key


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        ("gpt-4o-mini",) * 2,
        ("Qwen/Qwen3-8B",) * 2,
        ("hosted_vllm/x", "x"),
        ("openai/openai/y", "openai/y"),
    ],
)
def test_a_served_model_keeps_its_name_and_is_not_charged_a_providers_price(call, name, sent):
    assert call("hi", model=name).usage.cost is None
    assert call.server.requests[0].body["model"] == sent


def test_a_price_is_known_for_a_providers_model_only():
    names = ["gpt-4o-mini", "openai/gpt-4o-mini", "ollama_chat/gpt-4o-mini", "unheard-of"]
    listed = pytest.approx((0.15, 0.6))

    assert [known_price(ModelSettings(model=each)) for each in names] == [
        listed,
        listed,
        None,
        None,
    ]
    assert known_price(ModelSettings(model="gpt-4o-mini", api_base="http://localhost/v1")) is None


def test_a_providers_model_needs_its_key_and_is_charged_its_price(call, serve, monkeypatch):
    monkeypatch.setattr("mulligan.workers.clients.through_litellm._idle_clients", defaultdict(list))
    monkeypatch.setenv("OPENAI_API_BASE", serve(lambda _: "hi").url)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with pytest.raises(StopRunError, match="key"):
        call("", model="gpt-4o-mini", api_base=None)

    monkeypatch.setenv("OPENAI_API_KEY", "anything")
    assert call("", model="gpt-4o-mini", api_base=None).usage.cost == pytest.approx(
        100 * 0.15e-6 + 10 * 0.6e-6
    )


def test_a_name_that_no_provider_has_stops_the_run(call):
    with pytest.raises(StopRunError, match="no-such-model was not found"):
        call("", model="no-such-model", api_base=None)


@pytest.mark.parametrize(
    ("model", "address", "said", "advice"),
    [
        ("m", "http://server", "404 page not found", "needs /v1"),
        ("ollama_chat/m", "http://server/v1", "404 page not found", "needs no /v1"),
        ("ollama_chat/m", "http://server", "model 'm' not found", "check the name:"),
        ("m", "http://server/v1", "404 page not found", "check the name and the address"),
    ],
)
def test_the_advice_on_a_404_fits_the_protocol(model, address, said, advice):
    request = Request("actor", ModelSettings(model=model, api_base=address), [], 1)

    assert advice in str(classify(request, 404, said, {}))
