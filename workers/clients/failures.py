"""Decides what a failed model call means: retry, end the episode, or stop the run."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from mulligan.workers.clients import names
from mulligan.workers.errors import EpisodeError, PromptTooLongError, RetryError, StopRunError
from mulligan.workers.journal import Request
from mulligan.workers.telemetry import without_secrets

_LONGEST_MESSAGE = 400
_LONGEST_RETRY_AFTER = 600.0


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# Providers disagree on status codes, so some causes are known only by their wording.
_NO_CREDIT = _any_of(
    "insufficient.(quota|balance|credit|funds)",
    "credit balance",
    "out of credit",
    "budget has been exceeded",
    "exceeded your current quota(?!.*(rate.limit|retry))",
)
_BAD_KEY = _any_of(
    "api.?key (is )?(not valid|invalid|expired)",
    "(invalid|incorrect|missing).{0,20}(api.?key|credentials)",
    "api_key client option must be set",
    "credentials were not found|unable to locate credentials",
)
_BAD_MODEL = _any_of(
    "model.{0,100}(not found|does not exist|not_found)",
    "(invalid|unknown|not a valid) model",
    "provider not provided",
)
_TOO_LONG = _any_of(
    "context.?(length|window|size)",
    "too (long|large|many tokens)",
    "max(imum)?.(model.len|prompt.len|new.tokens)",
    "token count exceeds",
)
_FILTERED = _any_of("content.?(policy|filter)")


def classify(
    request: Request, status: int | None, message: str, headers: Mapping[str, str]
) -> Exception:
    role, model = request.role, request.model
    name = f"{model.model} at {model.api_base}" if model.api_base else str(model.model)
    said = " ".join(without_secrets(message).split())[:_LONGEST_MESSAGE]
    server_fault = status is None or status >= 500
    if status == 402 or _NO_CREDIT.search(message.replace("\n", " ")):
        return StopRunError(role, f"the credit for {name} has run out: {said}", misconfigured=False)
    if status == 401 or _BAD_KEY.search(message):
        cause = f"the key for {name} is missing or was refused: {said}"
        if not request.with_key:
            cause += f" (a worker sends one only with --allow-api-base {model.api_base})"
        return StopRunError(role, cause, misconfigured=True)
    if status == 403:  # the key's rights, or a filter's view of this one prompt
        return EpisodeError(f"{name} forbade the request: {said}", role, forbidden=True)
    if status in (404, 405) or (not server_fault and _BAD_MODEL.search(message)):
        cause = f"the model {name} was not found; {_what_to_check(request, message)}: {said}"
        return StopRunError(role, cause, misconfigured=True)
    never_fits = status == 429 and "request too large" in message.lower()
    if server_fault or (status in (408, 409, 425, 429, 499) and not never_fits):
        hint = ". Is its server running there?" if "connection refused" in said.lower() else ""
        return RetryError(
            role, f"{name}: {said}{hint}", throttled=status == 429, after=_retry_after(headers)
        )
    cause = f"{name} refused the request: {said}"
    if status == 413 or _TOO_LONG.search(message):
        return PromptTooLongError(cause)
    return EpisodeError(cause, "" if _FILTERED.search(message) else role)


def _what_to_check(request: Request, message: str) -> str:
    address = request.model.api_base
    if address and not _BAD_MODEL.search(message):
        is_openais, has_version = bool(names.served_name(request.model)), address.endswith("/v1")
        if is_openais and not has_version:
            return "the address probably needs /v1 at its end"
        if has_version and not is_openais:
            return "with this provider's prefix, the address probably needs no /v1"
        return "check the name and the address"
    return "check the name"


def _retry_after(headers: Mapping[str, str]) -> float:
    value = headers.get("retry-after", "")
    try:
        seconds = float(value)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except ValueError:
            return 0.0
    return min(seconds, _LONGEST_RETRY_AFTER) if seconds > 0 else 0.0
