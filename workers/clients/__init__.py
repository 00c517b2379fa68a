"""Calls models: directly if the server is OpenAI-compatible, and through litellm otherwise."""

from collections.abc import Callable

from mulligan.workers.clients import names
from mulligan.workers.journal import Request
from mulligan.workers.records import Reply
from mulligan.workers.settings import ModelSettings


def choose(model: ModelSettings, client: str) -> Callable[[Request], Reply]:
    if client == "auto" and names.served_name(model):
        from mulligan.workers.clients import direct

        return direct.complete
    from mulligan.workers.clients import through_litellm

    return through_litellm.complete


def complete(request: Request) -> Reply:
    """Raises RetryError, EpisodeError or StopRunError."""
    return choose(request.model, request.client)(request)
