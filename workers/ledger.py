"""A run's state in Redis. Every transition is one script; lua/shared.lua explains the keys."""

import json
import random
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import redis
from redis.backoff import ExponentialBackoff
from redis.retry import Retry

from mulligan.workers.errors import EpisodeError, RetryError
from mulligan.workers.records import Call, Episode, Usage
from mulligan.workers.routes import Destination, Route
from mulligan.workers.settings import Settings

FORMAT = 1
LEASE_SECONDS = 20.0
_RUNS = "mulligan:runs"

Why = Literal["misconfigured", "credit", "outage", "fault", "interrupted"]


class LedgerFormatError(Exception):
    pass


@dataclass(frozen=True)
class Submission:
    episode: Episode
    destination: Destination
    task: str
    key: str
    calls: Sequence[Call] = ()


@dataclass(frozen=True)
class Claim:
    token: str
    epoch: str
    """Changes when the run's settings do."""
    task: str
    episode: Episode
    calls: list[Call]


@dataclass(frozen=True)
class Ended:
    episode: Episode
    calls: list[Call]
    error: str | None


@dataclass(frozen=True)
class Stop:
    why: Why
    service: str
    cause: str


@dataclass(frozen=True)
class Status:
    usage: Usage
    waiting: int
    """Episodes not yet admitted."""
    leased: int
    answered: frozenset[str]
    """The services that have ever answered."""
    trouble: str | None
    """Why a stage is being retried, if none has succeeded since."""
    stop: Stop | None


def connect(url: str) -> redis.Redis:
    pool = redis.BlockingConnectionPool.from_url(
        url,
        max_connections=64,
        decode_responses=True,
        socket_timeout=30,
        retry=Retry(ExponentialBackoff(cap=0.5, base=0.05), 3),
    )
    return redis.Redis(connection_pool=pool)


def open_runs(client: Any) -> list[str]:
    return sorted(client.smembers(_RUNS))


@cache
def _script_source(name: str) -> str:
    folder = files(__package__) / "lua"
    return (folder / "shared.lua").read_text() + (folder / f"{name}.lua").read_text()


class Ledger:
    """Methods that return routes name the work that they made ready."""

    def __init__(self, client: redis.Redis, run: str) -> None:
        self.run = run
        self._client: Any = client
        self._prefix = f"mulligan:{{{run}}}:"
        self._script = cache(lambda name: client.register_script(_script_source(name)))

    # The orchestrator's side

    def open(self, settings: Settings, spent: Usage) -> None:
        counters = {**spent.model_dump(), "cost": spent.cost or 0}
        counters["unpriced_calls"] = spent.calls if spent.cost is None else 0
        epoch = uuid.uuid4().hex
        arguments = (FORMAT, settings.model_dump_json(), settings.concurrency, epoch)
        found = self._call("open", *arguments, *_flat(counters))
        if found != str(FORMAT):
            raise LedgerFormatError(f"its ledger has format {found}; this version reads {FORMAT}")
        self._client.sadd(_RUNS, self.run)

    def submit(self, submissions: Iterable[Submission]) -> None:
        pipeline = self._client.pipeline(transaction=False)
        for each in submissions:
            fields = {
                "task": each.task,
                "key": each.key,
                "record": each.episode.model_dump_json(),
                "route": str(each.destination.route or "ended"),
                "step": each.destination.step,
            } | {_call_field(call): call.model_dump_json() for call in each.calls}
            self._script("submit")([self._prefix], [each.episode.key, *_flat(fields)], pipeline)
        pipeline.execute()

    def ended(self, most: int = 500) -> list[Ended]:
        pipeline = self._client.pipeline(transaction=False)
        for episode in self._client.zrange(f"{self._prefix}ended", 0, most - 1):
            pipeline.hgetall(f"{self._prefix}episode:{episode}")
        return [
            Ended(
                Episode.model_validate_json(fields["record"]),
                _calls(value for name, value in fields.items() if name.startswith("call:")),
                fields.get("error"),
            )
            for fields in pipeline.execute()
        ]

    def forget(self, episodes: Sequence[str]) -> None:
        """Drop ended episodes, once they are safe elsewhere."""
        pipeline = self._client.pipeline()
        pipeline.delete(*(f"{self._prefix}episode:{episode}" for episode in episodes))
        pipeline.zrem(f"{self._prefix}ended", *episodes)
        pipeline.execute()

    def status(self) -> Status:
        pipeline = self._client.pipeline()
        pipeline.hgetall(f"{self._prefix}run")
        pipeline.llen(f"{self._prefix}new")
        pipeline.hlen(f"{self._prefix}holders")
        run, waiting, leased = pipeline.execute()
        priced = int(run["calls"]) and not int(run["unpriced_calls"])
        return Status(
            usage=Usage.model_validate(run | {"cost": run["cost"] if priced else None}),
            waiting=waiting,
            leased=leased,
            answered=frozenset(name[9:] for name in run if name.startswith("answered:")),
            trouble=run.get("trouble"),
            stop=Stop(**json.loads(run["stop"])) if "stop" in run else None,
        )

    def stop(self, stop: Stop) -> None:
        self._call("stop", stop.why, stop.service, stop.cause)

    def release_all(self) -> None:
        """For one who knows that no worker is alive, and need not wait for leases to expire."""
        self.release(self._client.hkeys(f"{self._prefix}holders"))

    # The workers' side

    def settings(self) -> Settings:
        return Settings.model_validate_json(self._client.hget(f"{self._prefix}run", "settings"))

    def due(self, routes: Sequence[Route]) -> list[int]:
        return list(self._call("due", *map(str, routes)))

    def claim(self, route: Route, seconds: float = LEASE_SECONDS) -> Claim | None:
        token = uuid.uuid4().hex
        found = self._call("claim", str(route), token, seconds)
        if not found:
            return None
        epoch, task, record, *calls = found
        return Claim(token, epoch, task, Episode.model_validate_json(record), _calls(calls))

    def answer_key(self, episode: Episode) -> str:
        return str(self._client.hget(f"{self._prefix}episode:{episode.key}", "key"))

    def journal(self, episode: Episode, call: Call) -> None:
        usage = call.reply.usage
        entry = (episode.key, _call_field(call), call.model_dump_json(), call.role)
        cost = "" if usage.cost is None else f"{usage.cost:.12f}"
        self._call("journal", *entry, usage.input_tokens, usage.output_tokens, cost)

    def commit(self, token: str, episode: Episode, to: Destination, pool: str) -> list[Route]:
        route = str(to.route or "ended")
        return _routes(self._call("commit", token, episode.model_dump_json(), route, to.step, pool))

    def retry(self, token: str, error: RetryError, patience: float) -> list[Route]:
        setback = (error.service, str(error), int(error.throttled), error.after)
        return _routes(self._call("retry", token, *setback, patience, random.random()))

    def fail(self, token: str, error: EpisodeError) -> list[Route]:
        return _routes(self._call("fail", token, str(error), error.service, int(error.forbidden)))

    def release(self, tokens: Iterable[str]) -> None:
        self._call("release", *tokens)

    def renew(self, tokens: Iterable[str], seconds: float = LEASE_SECONDS) -> None:
        self._call("renew", seconds, *tokens)

    def _call(self, script: str, *arguments: str | float) -> Any:
        return self._script(script)([self._prefix], arguments)


def _flat(fields: dict[str, Any]) -> list[Any]:
    return [part for pair in fields.items() for part in pair]


def _call_field(call: Call) -> str:
    return f"call:{call.step}:{call.id}"


def _calls(stored: Iterable[str]) -> list[Call]:
    return sorted(map(Call.model_validate_json, stored), key=lambda call: call.at)


def _routes(names: list[str]) -> list[Route]:
    return [Route.parse(name) for name in names]
