"""Calls models: directly if the server is OpenAI-compatible, and through litellm otherwise."""

import re
from collections.abc import Callable
from dataclasses import replace

from mulligan.workers.clients import names
from mulligan.workers.errors import EpisodeError, PromptTooLongError, RetryError, StopRunError
from mulligan.workers.journal import Request
from mulligan.workers.records import Reply
from mulligan.workers.settings import ModelSettings

_UNSUPPORTED = re.compile(r"support|enable|requires|unknown|unrecogni|permitted", re.IGNORECASE)
_ABOUT_TOOLS = re.compile(r": .*\b(tools?\b|tool.(choice|call|use)|function.call)", re.IGNORECASE)
_without_tools: set[tuple[str | None, str | None]] = set()


def choose(model: ModelSettings, client: str) -> Callable[[Request], Reply]:
    if client == "auto" and names.served_name(model):
        from mulligan.workers.clients import direct

        return direct.complete
    from mulligan.workers.clients import through_litellm

    return through_litellm.complete


def complete(request: Request) -> Reply:
    """Raises RetryError, EpisodeError or StopRunError."""
    call = choose(request.model, request.client)
    server = request.model.model, request.model.api_base
    if request.functions and server not in _without_tools:
        try:
            return call(request)
        except (EpisodeError, RetryError, StopRunError) as error:
            if isinstance(error, PromptTooLongError) or not _ABOUT_TOOLS.search(str(error)):
                raise
            if _UNSUPPORTED.search(str(error)):  # and not just one call that it could not parse
                _without_tools.add(server)
    return call(replace(request, functions=()))  # the prompt also gives the text protocol
