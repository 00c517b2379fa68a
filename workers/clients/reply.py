"""Reads a chat completion or embeddings in OpenAI's shape, whichever client fetched it."""

import base64
import json
import math
import struct
from collections.abc import Mapping
from typing import Any

from mulligan.workers.errors import RetryError
from mulligan.workers.journal import Request, guess_tokens
from mulligan.workers.records import Reply, ToolCall, Usage
from mulligan.workers.replies import storable


def read_reply(request: Request, body: Mapping[str, Any], listed_cost: float | None) -> Reply:
    if request.role == "embedding":
        return _read_embeddings(request, body, listed_cost)
    try:
        choice = body["choices"][0]
        content = choice["message"].get("content") or ""
        if isinstance(content, list):
            content = "".join(part.get("text") or "" for part in content)
        text = storable(content)
        calls = tuple(map(_tool_call, choice["message"].get("tool_calls") or ()))
        usage = body.get("usage") or {}
        counts = [max(int(usage.get(f"{way}_tokens") or 0), 0) for way in ("prompt", "completion")]
    except (LookupError, TypeError, AttributeError, ValueError):
        raise RetryError(request.role, f"{request.model.model} sent no chat reply") from None
    input_tokens, output_tokens = (
        counts if any(counts) else (request.guessed_tokens, guess_tokens(text))
    )
    reply = Reply(
        text=text,
        tool_calls=calls,
        truncated=choice.get("finish_reason") == "length",
        model=storable(str(body.get("model") or "")),
        usage=_usage(request, input_tokens, output_tokens, listed_cost),
        estimated=not any(counts),
    )
    if choice.get("finish_reason") in ("abort", "error"):  # half an answer is not the model's
        cause = f"the server of {request.model.model} broke off its reply"
        raise RetryError(request.role, cause, paid_for=reply)
    return reply


def _read_embeddings(request: Request, body: Mapping[str, Any], listed_cost: float | None) -> Reply:
    """Its text has a line for each message: a unit vector of half floats, in base64."""
    try:
        ordered = sorted(body["data"], key=lambda each: each.get("index") or 0)
        lines = [
            _packed(each["embedding"]) for each, _ in zip(ordered, request.messages, strict=True)
        ]
        counted = max(int((body.get("usage") or {}).get("prompt_tokens") or 0), 0)
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError):
        raise RetryError(request.role, f"{request.model.model} sent no embedding") from None
    return Reply(
        text="\n".join(lines),
        truncated=False,
        model=storable(str(body.get("model") or "")),
        usage=_usage(request, counted or request.guessed_tokens, 0, listed_cost),
        estimated=not counted,
    )


def _packed(vector: list[float]) -> str:
    length = math.hypot(*vector)
    if not (vector and math.isfinite(length)):
        raise ValueError
    halves = struct.pack(f"<{len(vector)}e", *(each / (length or 1) for each in vector))
    return base64.b64encode(halves).decode()


def _usage(request: Request, tokens_in: int, tokens_out: int, listed_cost: float | None) -> Usage:
    if price := request.model.price:
        cost: float | None = (tokens_in * price[0] + tokens_out * price[1]) / 1e6
    else:  # a listed price is the provider's, not another server's
        cost = None if request.model.api_base else listed_cost
    return Usage(calls=1, input_tokens=tokens_in, output_tokens=tokens_out, cost=cost)


def _tool_call(call: Mapping[str, Any]) -> ToolCall:
    arguments = call["function"].get("arguments") or ""
    return ToolCall(
        id=storable(str(call.get("id") or "call")),
        name=storable(str(call["function"].get("name"))),
        arguments=storable(arguments if isinstance(arguments, str) else json.dumps(arguments)),
    )
