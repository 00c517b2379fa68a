"""Reads a chat completion in OpenAI's shape, whichever client fetched it."""

import json
from collections.abc import Mapping
from typing import Any

from mulligan.workers.errors import RetryError
from mulligan.workers.journal import Request, guess_tokens
from mulligan.workers.records import Reply, ToolCall, Usage
from mulligan.workers.replies import storable


def read_reply(request: Request, body: Mapping[str, Any], listed_cost: float | None) -> Reply:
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
    if price := request.model.price:
        cost: float | None = (input_tokens * price[0] + output_tokens * price[1]) / 1e6
    else:  # a listed price is the provider's, not another server's
        cost = None if request.model.api_base else listed_cost
    reply = Reply(
        text=text,
        tool_calls=calls,
        truncated=choice.get("finish_reason") == "length",
        model=storable(str(body.get("model") or "")),
        usage=Usage(calls=1, input_tokens=input_tokens, output_tokens=output_tokens, cost=cost),
        estimated=not any(counts),
    )
    if choice.get("finish_reason") in ("abort", "error"):  # half an answer is not the model's
        cause = f"the server of {request.model.model} broke off its reply"
        raise RetryError(request.role, cause, paid_for=reply)
    return reply


def _tool_call(call: Mapping[str, Any]) -> ToolCall:
    arguments = call["function"].get("arguments") or ""
    return ToolCall(
        id=storable(str(call.get("id") or "call")),
        name=storable(str(call["function"].get("name"))),
        arguments=storable(arguments if isinstance(arguments, str) else json.dumps(arguments)),
    )
