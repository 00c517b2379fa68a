"""Calls an OpenAI-compatible server, at a tenth of litellm's cost in CPU."""

import json
import ssl
import time
from collections import defaultdict
from functools import cache

import httpx

from mulligan.workers.clients import names
from mulligan.workers.clients.failures import classify
from mulligan.workers.clients.reply import read_reply
from mulligan.workers.journal import Request
from mulligan.workers.records import Reply

_LONGEST_BODY = 64 << 20
_SAMPLING = {"temperature", "top_p", "max_tokens", "seed"}

# A client serves one call at a time: httpx's shared pool slows down and races under many threads.
_idle_clients: dict[str | None, list[httpx.Client]] = defaultdict(list)


def complete(request: Request) -> Reply:
    idle = _idle_clients[request.model.api_base]
    try:
        client = idle.pop()
    except IndexError:
        # Servers commonly drop an idle connection after 5 s: never race them to it.
        trust = _tls(str(request.model.api_base).lower().startswith("https:"))
        client = httpx.Client(verify=trust, limits=httpx.Limits(keepalive_expiry=2))
    try:
        response, content = _post(client, request)
    except httpx.TimeoutException:
        raise classify(request, 408, f"no answer within {request.timeout:g} s", {}) from None
    except httpx.LocalProtocolError:  # its message would quote the key
        raise classify(request, 401, "it is not valid in an HTTP header", {}) from None
    except httpx.HTTPError as error:
        raise classify(request, None, str(error) or type(error).__name__, {}) from None
    finally:
        idle.append(client)
    text = content.decode(errors="replace")
    try:
        body = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        body = None
    if response.is_success and isinstance(body, dict) and not body.get("error"):
        return read_reply(request, body, None)
    status = None if response.is_success else response.status_code
    if response.is_redirect:  # not followed, since the key is for this address alone
        status, text = 404, f"it redirects to {response.headers.get('location')}"
    raise classify(request, status, _complaint(body) or text or f"HTTP {status}", response.headers)


def _post(client: httpx.Client, request: Request) -> tuple[httpx.Response, bytes]:
    model = request.model
    fields: dict[str, object] = {"model": names.served_name(model)}
    if request.role == "embedding":
        path, fields["input"] = "embeddings", request.texts
    else:
        path, fields["messages"] = "chat/completions", request.messages
    fields |= model.model_dump(include=_SAMPLING, exclude_none=True) | (model.extra_body or {})
    if request.functions:
        fields["tools"] = request.functions
    headers = {b"Content-Type": b"application/json"}
    if key := names.served_key(request.with_key):
        headers[b"Authorization"] = f"Bearer {key}".encode(errors="replace")
    deadline = time.monotonic() + request.timeout
    with client.stream(
        "POST",
        f"{model.api_base}/{path}",
        content=json.dumps(fields).encode(),
        headers=headers,
        timeout=httpx.Timeout(request.timeout, connect=min(request.timeout, 20)),
    ) as response:
        content = bytearray()
        for chunk in response.iter_bytes():
            content += chunk
            if time.monotonic() > deadline:  # httpx's timeout restarts with every byte
                raise httpx.ReadTimeout("")
            if len(content) > _LONGEST_BODY:
                raise httpx.ReadError(f"the reply is longer than {_LONGEST_BODY >> 20} MiB")
    return response, bytes(content)


def _complaint(body: object) -> str | None:
    match body:
        case {"error": {"message": str(message), "code": str(code)}}:
            return f"{message} ({code})"
        case {"error": {"message": str(message)} | str(message)} | {"message": str(message)}:
            return message
    return None


@cache
def _tls(needed: bool) -> ssl.SSLContext:
    """Loading the trusted certificates is slow, so plain HTTP gets a context that trusts none."""
    return httpx.create_ssl_context() if needed else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
