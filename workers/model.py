"""Calls models. The only module that imports litellm, which takes seconds: import it late."""

import json
import os
import re
import threading
from collections import defaultdict
from concurrent.futures import Future
from functools import cache
from typing import Any

# Read by litellm as it is imported: load no stray .env file, and fetch nothing.
os.environ["LITELLM_MODE"] = "PRODUCTION"
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"

import httpx
import litellm
import openai
import structlog
from litellm.exceptions import UnsupportedParamsError
from litellm.llms.custom_httpx.http_handler import HTTPHandler, get_ssl_configuration

from mulligan.workers.errors import RetryError
from mulligan.workers.journal import Request
from mulligan.workers.provider_errors import classify
from mulligan.workers.records import Reply, Usage
from mulligan.workers.replies import storable
from mulligan.workers.settings import ModelSettings

litellm.suppress_debug_info = True
litellm.telemetry = False
litellm.disable_hf_tokenizer_download = True

log = structlog.get_logger()

_CHARACTERS_A_TOKEN = 4
_WRAPPING = re.compile(r"^(?:(?:litellm\.)?\w+(?:Error|Exception)|litellm\.Timeout)(?::| -) *")
# Providers whose calls go through litellm's own HTTP handler, and accept one of ours.
_HANDLER_PROVIDERS = ("hosted_vllm", "anthropic", "gemini", "ollama", "ollama_chat", "openrouter")

_idle_clients: dict[tuple[str, str | None], list[Any]] = defaultdict(list)
_lacks_parameters: set[str] = set()


def complete(request: Request) -> Reply:
    """Raises RetryError, EpisodeError or StopRunError."""
    # An HTTP timeout restarts with every byte, so the whole call is timed from outside.
    outcome: Future[Any] = Future()
    threading.Thread(target=_call_into, args=(outcome, request), daemon=True).start()
    try:
        response = outcome.result(request.timeout)
    except TimeoutError:
        raise classify(request, 408, f"no answer within {request.timeout:g} s", {}) from None
    except Exception as error:
        raise _classified(request, error) from None
    if not response.choices:
        raise RetryError(request.role, f"{request.model.model} sent a reply with no choices")
    return _reply(request, response)


def _call_into(outcome: Future[Any], request: Request) -> None:
    try:
        outcome.set_result(_call(request))
    except Exception as error:
        outcome.set_exception(error)


def _call(request: Request) -> Any:
    settings = request.model
    model, provider = _resolve(str(settings.model), settings.api_base)
    # A client serves one call at a time: litellm's shared pool stops at 100, and races.
    idle = _idle_clients[provider, settings.api_base]
    try:
        client = idle.pop()
    except IndexError:
        client = _new_client(provider, settings)
    arguments = settings.model_dump(exclude={"model", "price"}, exclude_none=True) | {
        "model": model,
        "messages": [dict(message) for message in request.messages],
        "api_key": _api_key(provider, settings),
        "timeout": request.timeout + 1,
        "max_retries": 0,
        "client": client,
    }
    try:
        return litellm.completion(**arguments, drop_params=model in _lacks_parameters)
    except UnsupportedParamsError as error:  # raised before anything is sent
        if model not in _lacks_parameters:
            _lacks_parameters.add(model)
            cause = _unwrapped(str(error)).partition(" To drop")[0]
            log.warning("a sampling setting is not sent", model=model, cause=cause)
        return litellm.completion(**arguments, drop_params=True)
    finally:
        idle.append(client)


@cache
def _resolve(model: str, api_base: str | None) -> tuple[str, str]:
    """The name to give litellm, and its provider."""
    prefix, slash, _ = model.partition("/")
    if slash and prefix in litellm.provider_list:
        return model, prefix
    if api_base:
        return f"openai/{model}", "openai"
    return model, litellm.get_llm_provider(model)[1]


def _api_key(provider: str, settings: ModelSettings) -> str | None:
    """None leaves it to the provider's usual variable."""
    if not settings.api_base:
        return None
    own = os.environ.get("MULLIGAN_API_KEY") or None
    if provider == "openai":  # its client insists on a key, even for a server that wants none
        return own or os.environ.get("OPENAI_API_KEY") or "none"
    return own


@cache
def _tls() -> Any:
    return get_ssl_configuration()


def _new_client(provider: str, settings: ModelSettings) -> Any:
    if provider == "openai":
        return openai.OpenAI(
            api_key=_api_key(provider, settings),
            base_url=settings.api_base or os.environ.get("OPENAI_API_BASE"),
            max_retries=0,
            http_client=openai.DefaultHttpxClient(verify=_tls()),
        )
    if provider in _HANDLER_PROVIDERS:
        return HTTPHandler(client=httpx.Client(verify=_tls(), follow_redirects=True))
    return None


def _classified(request: Request, error: Exception) -> Exception:
    message = _unwrapped(str(error)).partition("Traceback (most recent")[0]
    status, code = getattr(error, "status_code", None), ""
    # litellm guesses a status from the wording; the innermost error has the server's own.
    cause: BaseException | None = error
    while cause := cause and cause.__context__:
        if isinstance(cause, openai.APIStatusError | httpx.HTTPStatusError):
            status, code = cause.response.status_code, _error_code(cause.response)
        elif isinstance(cause, json.JSONDecodeError):  # a gateway's page in place of a reply
            status = None
    headers = getattr(error, "litellm_response_headers", None) or {}
    return classify(request, status, message if code in message else f"{message} ({code})", headers)


def _error_code(response: Any) -> str:
    try:
        return str(response.json()["error"]["code"] or "")
    except (ValueError, LookupError, TypeError, RuntimeError):
        return ""


def _unwrapped(message: str) -> str:
    while (shorter := _WRAPPING.sub("", message)) != message:
        message = shorter
    return message


def _reply(request: Request, response: Any) -> Reply:
    choice = response.choices[0]
    text = storable(choice.message.content or "")
    usage = getattr(response, "usage", None)
    input_tokens = getattr(usage, "prompt_tokens", 0) or 0
    output_tokens = getattr(usage, "completion_tokens", 0) or 0
    estimated = not (input_tokens or output_tokens)
    if estimated:
        prompt = sum(len(message["content"]) for message in request.messages)
        input_tokens = -(-prompt // _CHARACTERS_A_TOKEN)
        output_tokens = -(-len(text) // _CHARACTERS_A_TOKEN)

    if price := request.model.price:
        cost = (input_tokens * price[0] + output_tokens * price[1]) / 1e6
    elif request.model.api_base:  # litellm's price is the provider's, not this server's
        cost = None
    else:
        cost = response._hidden_params.get("response_cost") or None
    return Reply(
        text=text,
        truncated=choice.finish_reason == "length",
        model=storable(response.model or ""),
        usage=Usage(calls=1, input_tokens=input_tokens, output_tokens=output_tokens, cost=cost),
        estimated=estimated,
    )
