"""Stores each reply as it arrives, and replays it if its stage runs again."""

import hashlib
import json
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from mulligan.workers.errors import RetryError
from mulligan.workers.loop import actors_temperature, step_name
from mulligan.workers.records import Call, Episode, Message, Reply, Stage, Usage
from mulligan.workers.settings import ModelSettings, Role, Settings


@dataclass(frozen=True)
class Request:
    role: Role
    model: ModelSettings
    messages: list[Message]
    timeout: float
    client: str = "auto"
    with_key: bool = True
    """Whether the server at `api_base` may be sent this worker's key."""
    functions: Sequence[dict[str, Any]] = ()
    """Tools that the model may call, if its server knows how."""

    @property
    def texts(self) -> list[str]:
        return [message["content"] for message in self.messages]

    @property
    def guessed_tokens(self) -> int:
        return guess_tokens("".join(self.texts))

    @property
    def digest(self) -> str:
        """Covers what can change the reply. A server's address may change on a resume."""
        sampling = self.model.model_dump(exclude={"api_base", "price"}, exclude_none=True)
        return _digest(sampling, self.messages)


class Journal:
    """The model calls of one run of one stage."""

    def __init__(
        self,
        episode: Episode,
        stage: Stage,
        settings: Settings,
        stored: Iterable[Call],
        complete: Callable[[Request], Reply],
        store: Callable[[Call], None],
    ) -> None:
        self._episode = episode
        self._stage, self._step = stage, step_name(episode, stage)
        self._settings = settings
        self._unplayed = list(stored)
        self._complete = complete
        self._store = store
        self.new_calls = 0

    def ask(
        self, role: Role, messages: list[Message], functions: Sequence[dict[str, Any]] = ()
    ) -> Reply:
        settings = self._settings
        request = Request(
            role,
            self._model(role),
            messages,
            settings.request_timeout,
            settings.client,
            functions=functions,
        )
        digest = request.digest
        if replayed := self._replay(digest):
            return replayed
        try:
            reply = self._complete(request)
        except RetryError as error:
            if error.paid_for:  # counted, and with no digest so that it is never replayed
                self._keep(role, "", messages, error.paid_for)
            raise
        self.new_calls += 1
        return self._keep(role, digest, messages, reply)

    def remember(self, tool: str, question: str, produce: Callable[[], str]) -> str:
        digest = _digest(tool, question)
        if replayed := self._replay(digest):
            return replayed.text
        reply = Reply(text=produce(), truncated=False, model=tool, usage=Usage())
        return self._keep(tool, digest, [{"role": "user", "content": question}], reply).text

    def _replay(self, digest: str) -> Reply | None:
        for call in self._unplayed:
            if call.digest == digest:
                self._unplayed.remove(call)
                return call.reply
        return None

    def _keep(self, role: str, digest: str, messages: list[Message], reply: Reply) -> Reply:
        self._store(
            Call(
                id=uuid.uuid4().hex,
                step=self._step,
                role=role,
                digest=digest,
                at=time.time(),
                messages=messages,
                reply=reply,
            )
        )
        return reply

    def _model(self, role: Role) -> ModelSettings:
        model = self._settings.model_for(role)
        if role == "actor" and self._stage == "act" and self._episode.trials:
            temperature = actors_temperature(self._episode, self._settings)
            model = model.model_copy(update={"temperature": temperature})
        if model.seed is None:
            return model
        # One seed for all would make every sample and every retry the same.
        own = _digest(model.seed, self._episode.key, self._step)
        return model.model_copy(update={"seed": int(own[:8], 16) >> 1})


def guess_tokens(text: str) -> int:
    return -(-len(text) // 4)


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
