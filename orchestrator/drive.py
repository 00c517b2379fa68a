"""Sees a run through on a private Redis and private workers, until it ends or is stopped."""

import contextlib
import signal
import time
from collections.abc import Iterator
from dataclasses import dataclass

import redis
import structlog

from mulligan.orchestrator.collector import Collector
from mulligan.orchestrator.console import Console, Progress
from mulligan.orchestrator.embedded import PrivateRedis, PrivateWorkers
from mulligan.orchestrator.errors import InputError, UserError
from mulligan.sandbox.cores import usable_cores
from mulligan.workers.ledger import Ledger, LedgerFormatError, Status, Stop
from mulligan.workers.records import Pool
from mulligan.workers.settings import Settings

log = structlog.get_logger()

_POLL_SECONDS = 0.05
_LANDING_SECONDS = 60.0


@dataclass(frozen=True)
class Ending:
    status: Status
    stop: Stop | None
    signal_number: int | None


class Driver:
    def __init__(
        self, run: str, server: PrivateRedis, collector: Collector, console: Console
    ) -> None:
        self._server = server
        self._ledger = Ledger(server.client, run)
        self._collector = collector
        self._console = console
        self._signals: list[int] = []
        self._began = time.monotonic()
        self._pending_at_start = collector.tally.pending

    def drive(self, settings: Settings, calls_models: bool) -> Ending:
        ledger, collector = self._ledger, self._collector
        try:
            ledger.open(settings, collector.spent)
        except LedgerFormatError as error:
            raise InputError(f"this run cannot be resumed: {error}") from error
        ledger.release_all()
        collector.recover(ledger)
        self._status = ledger.status()
        # One more than the cores: it claims and commits while the others evaluate.
        slots: dict[Pool, int] = {"sandbox": min(usable_cores() + 1, settings.concurrency)}
        if calls_models:
            slots["model"] = settings.concurrency
        stop = None
        with _noting_signals(self._signals):
            try:
                with PrivateWorkers(self._server, slots, self._console.relay) as workers:
                    stop = self._watch(workers)
                while collector.collect(ledger):
                    pass
                self._status = ledger.status()
            except redis.RedisError as error:
                cause = f"Redis failed ({error}); its log ends: {self._server.last_words()}"
                stop = Stop("fault", "redis", cause)
            except UserError as error:
                stop = Stop("fault", "workers", str(error))
        if not collector.tally.pending:
            return Ending(self._status, None, None)
        if self._signals:
            name = signal.Signals(self._signals[0]).name
            return Ending(self._status, Stop("interrupted", "", name), self._signals[0])
        return Ending(self._status, stop, None)

    def _watch(self, workers: PrivateWorkers) -> Stop | None:
        ledger, collector = self._ledger, self._collector
        give_up_at = None
        while collector.tally.pending:
            if self._signals:
                self._console.say("Stopping. Calls in flight get a few seconds to finish.")
                return None
            self._status = status = ledger.status()
            if status.stop:
                # Calls in flight are being paid for: let them land.
                give_up_at = give_up_at or time.monotonic() + _LANDING_SECONDS
                if not status.leased or time.monotonic() > give_up_at:
                    return status.stop
            else:
                collector.feed(ledger, status.waiting)
            collected = collector.collect(ledger)
            self._console.show(self._progress(status))
            if collected < 100 and collector.tally.pending:
                time.sleep(_POLL_SECONDS)
            if not self._signals:  # a scheduler signals the workers too
                for pool in workers.revive():
                    log.warning(f"the {pool} worker died, and was started again")
        return None

    def _progress(self, status: Status) -> Progress:
        tally, usage = self._collector.tally, status.usage
        ended = self._pending_at_start - tally.pending
        return Progress(
            done=tally.total - tally.pending,
            total=tally.total,
            solved=tally.statuses["solved"],
            tokens=usage.input_tokens + usage.output_tokens,
            cost=usage.cost,
            seconds_left=(time.monotonic() - self._began) / ended * tally.pending
            if ended
            else None,
            trouble=status.trouble,
        )


@contextlib.contextmanager
def _noting_signals(received: list[int]) -> Iterator[None]:
    """Note a request to stop instead of raising, so that nothing is left half written."""
    before = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            # Once stopping, a second Ctrl-C would only cut the clean-up short.
            signal.signal(number, signal.SIG_IGN if received else handler)
