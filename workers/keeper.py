"""A worker's share of the fleet's upkeep: take runs in turn, renew leases, find unclaimed work."""

import itertools
import threading
import time
from collections.abc import Callable
from typing import get_args

import redis
import structlog

from mulligan.workers.ledger import LEASE_SECONDS, Ledger, open_runs
from mulligan.workers.records import Pool, Stage
from mulligan.workers.routes import Route
from mulligan.workers.step import ServedRun

log = structlog.get_logger()

_TICK_SECONDS = 0.1
_RENEW_SECONDS = LEASE_SECONDS / 8


class Keeper:
    def __init__(self, client: redis.Redis, pool: Pool, slots: int) -> None:
        self._client = client
        self._slots = slots
        self._routes = [Route(pool, stage) for stage in get_args(Stage)]
        self._runs: dict[str, ServedRun] = {}
        self._turns = itertools.count()
        self._leaving = threading.Event()

    def serve(self, route: Route) -> list[Route]:
        """Answer a nudge: do one stage, for the next run that has one ready."""
        runs = list(self._runs.values())
        first = next(self._turns)
        for turn in range(first, first + len(runs)):
            if self._leaving.is_set():
                break
            nudges = runs[turn % len(runs)].step(route)
            if nudges is not None:
                return nudges
        return []

    def keep(self, nudge: Callable[[Route], None], queued: Callable[[], int]) -> None:
        """Runs for the life of the worker, on a thread of its own."""
        renewed = 0.0
        while True:
            try:
                self._find_runs()
                if time.monotonic() - renewed > _RENEW_SECONDS:
                    for run in self._runs.values():
                        run.ledger.renew(run.tokens.copy())
                    renewed = time.monotonic()
                if not self._leaving.is_set() and self._busy() < self._slots and not queued():
                    for route in self._unclaimed()[: self._slots - self._busy()]:
                        nudge(route)
            except Exception as error:  # without this thread, every lease would lapse
                log.info("upkeep failed, and will be tried again", cause=repr(error))
                time.sleep(1)
            time.sleep(_TICK_SECONDS)

    def leave(self, grace: float) -> None:
        """Claim no more, give stages in flight a moment to finish, and hand back the rest."""
        self._leaving.set()
        deadline = time.monotonic() + grace
        while self._busy() and time.monotonic() < deadline:
            time.sleep(0.02)
        for run in self._runs.values():
            try:
                if run.tokens:
                    run.ledger.release(run.tokens.copy())
            except redis.RedisError as error:
                log.info("leases are left to expire", cause=str(error))
            run.close()

    def _busy(self) -> int:
        return sum(len(run.tokens) for run in self._runs.values())

    def _find_runs(self) -> None:
        self._runs = {
            name: self._runs.get(name) or ServedRun(Ledger(self._client, name))
            for name in open_runs(self._client)
        }

    def _unclaimed(self) -> list[Route]:
        return [
            route
            for run in self._runs.values()
            for route, count in zip(self._routes, run.ledger.due(self._routes), strict=True)
            for _ in range(min(count, self._slots))
        ]
