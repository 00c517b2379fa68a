"""Calls any provider. The only module that imports litellm, which takes seconds: import it late."""

import copy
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

from mulligan.workers.clients import names
from mulligan.workers.clients.failures import classify
from mulligan.workers.clients.reply import read_reply
from mulligan.workers.journal import Request
from mulligan.workers.records import Reply

litellm.suppress_debug_info = True
litellm.telemetry = False
litellm.disable_hf_tokenizer_download = True

log = structlog.get_logger()

_WRAPPING = re.compile(r"^(?:(?:litellm\.)?\w+(?:Error|Exception)|litellm\.Timeout)(?::| -) *")
# Providers whose calls go through litellm's own HTTP handler, and accept one of ours.
_HANDLER_PROVIDERS = ("hosted_vllm", "anthropic", "gemini", "ollama", "ollama_chat", "openrouter")

_idle_clients: dict[tuple[str | None, ...], list[Any]] = defaultdict(list)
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
    body = response.model_dump(warnings=False)
    for choice in body.get("choices", ()):
        # litellm renames the reasons that it does not know to "stop".
        own = choice.get("provider_specific_fields") or {}
        if own.get("native_finish_reason") in ("abort", "error"):
            choice["finish_reason"] = "abort"
    return read_reply(request, body, response._hidden_params.get("response_cost") or None)


def _call_into(outcome: Future[Any], request: Request) -> None:
    try:
        outcome.set_result(_call(request))
    except Exception as error:
        outcome.set_exception(error)


def _call(request: Request) -> Any:
    settings = request.model
    served = names.served_name(settings)
    model = f"openai/{served}" if served else str(settings.model)
    provider, key = _provider_of(model), _api_key(request)
    # A client serves one call at a time: litellm's shared pool stops at 100, and races.
    idle = _idle_clients[provider, settings.api_base, key]
    try:
        client = idle.pop()
    except IndexError:
        client = _new_client(provider, settings.api_base, key)
    arguments = settings.model_dump(exclude={"model", "price"}, exclude_none=True) | {
        "model": model,
        "api_key": key,
        "timeout": request.timeout + 1,
        "max_retries": 0,
        "client": client,
    }
    call: Any
    if request.role == "embedding":
        call, arguments["input"] = litellm.embedding, request.texts
    else:
        call, arguments["messages"] = litellm.completion, copy.deepcopy(request.messages)
    if request.functions:
        arguments["tools"] = copy.deepcopy(list(request.functions))
    try:
        return call(**arguments, drop_params=model in _lacks_parameters)
    except UnsupportedParamsError as error:  # raised before anything is sent
        if model not in _lacks_parameters:
            _lacks_parameters.add(model)
            cause = _unwrapped(str(error)).partition(" To drop")[0]
            log.warning("a sampling setting is not sent", model=model, cause=cause)
        return call(**arguments, drop_params=True)
    finally:
        idle.append(client)


@cache
def _provider_of(model: str) -> str:
    prefix, slash, _ = model.partition("/")
    return (
        prefix if slash and prefix in litellm.provider_list else litellm.get_llm_provider(model)[1]
    )


def _api_key(request: Request) -> str | None:
    """None leaves it to the provider's usual variable."""
    if not request.model.api_base:
        return None
    if names.served_name(request.model) or not request.with_key:
        return names.served_key(request.with_key) or "none"  # with none, litellm would find one
    return os.environ.get("MULLIGAN_API_KEY") or None


@cache
def _tls() -> Any:
    return get_ssl_configuration()


def _new_client(provider: str, api_base: str | None, key: str | None) -> Any:
    if provider == "openai":
        return openai.OpenAI(
            api_key=key,
            base_url=api_base or os.environ.get("OPENAI_API_BASE"),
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
