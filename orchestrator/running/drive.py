"""Sees a run through: feeds its ledger and collects from it, until it ends or is stopped."""

import signal
import time
from dataclasses import dataclass

import redis
import structlog

from mulligan.orchestrator.console import Console, Progress
from mulligan.orchestrator.errors import UserError
from mulligan.orchestrator.running.collector import Collector
from mulligan.orchestrator.running.feeder import Feeder, open_ledger
from mulligan.orchestrator.services.fleets import Fleet
from mulligan.orchestrator.services.gaps import gaps
from mulligan.orchestrator.signals import noting_signals
from mulligan.orchestrator.terminal import count
from mulligan.workers.fleet.connection import is_passing
from mulligan.workers.fleet.entries import Status, Stop
from mulligan.workers.fleet.ledger import BATCH, Ledger, RunGoneError
from mulligan.workers.routes import ROUTES

log = structlog.get_logger()

_POLL_SECONDS = 0.25
_LANDING_SECONDS = 60.0
_LANDING_SECONDS_IN_HASTE = 5.0
_SECONDS_WITHOUT_REDIS = 900.0
_SECONDS_BETWEEN_ROLL_CALLS = 2.0


@dataclass(frozen=True)
class Ending:
    status: Status
    stop: Stop | None
    signal_number: int | None
    saved: bool
    """The folder has all that the ledger has, and no stage is in flight."""


class Driver:
    """Without a feeder it only collects, and the run goes on when it leaves."""

    def __init__(
        self, fleet: Fleet, collector: Collector, feeder: Feeder | None, console: Console
    ) -> None:
        self._fleet = fleet
        self._ledger = Ledger(fleet.client, collector.record["run"])
        self._collector = collector
        self._feeder = feeder
        self._console = console
        self._began = self._heard = self._roll_called = self._served = time.monotonic()
        self._gap: str | None = None
        self._away: str | None = None

    def drive(self) -> Ending:
        if self._feeder:
            self._open(self._feeder)
        self._status = self._ledger.status()
        self._pending_at_start = self._status.pending
        stop, saved = None, False
        with noting_signals() as self._signals:
            try:
                stop = self._watch()
                if self._signals:
                    stop = Stop("interrupted", "", signal.Signals(self._signals[0]).name)
                saved = not self._away and self._wind_up(stop)
            except (redis.RedisError, RunGoneError, UserError, OSError) as error:
                stop = Stop("fault", "", self._explain(error))
                self._stop_spending(stop)
            self._fleet.dismiss()
        if not self._collector.tally.pending:
            return Ending(self._status, None, None, saved)
        return Ending(self._status, stop, next(iter(self._signals), None), saved)

    def _open(self, feeder: Feeder) -> None:
        ledger, collector, roster = self._ledger, self._collector, self._fleet.roster
        feeder.describe(ledger, collector.record)
        ledger.adopt(collector.record["mark"], collector.folder.whereabouts)
        collector.acknowledge(ledger, [])
        open_ledger(ledger, feeder.plan.settings, collector.spent)
        feeder.start_over()
        feeder.feed(ledger)
        roster.add_run(ledger.run)
        roster.open_run(ledger.run)

    def _watch(self) -> Stop | None:
        while self._collector.tally.pending and not self._signals:
            self._fleet.tend()
            try:
                if stop := self._turn_or_reopen():
                    return stop
            except redis.RedisError as error:
                if not is_passing(error) or time.monotonic() - self._heard > _SECONDS_WITHOUT_REDIS:
                    raise
                if not (self._away or self._fleet.private):
                    log.warning(f"waiting for Redis: {error}")
                self._away = "Redis does not answer"
                time.sleep(0.25)
            else:
                self._away, self._heard = None, time.monotonic()
            self._console.show(self._progress())
        return None

    def _turn_or_reopen(self) -> Stop | None:
        try:
            return self._take_turn()
        except RunGoneError:
            if not self._feeder:
                raise
            log.warning("Redis has lost the run. What the folder lacks is submitted again.")
            self._open(self._feeder)
            return None

    def _take_turn(self) -> Stop | None:
        ledger, feeder = self._ledger, self._feeder
        self._status = status = ledger.status()
        if status.stop:
            return status.stop
        if not (status.waiting or status.active or status.uncollected):
            if not feeder:
                missing = count(self._collector.tally.pending, "episode")
                return Stop("fault", "", f"{missing} are in neither Redis nor this folder")
            if feeder.exhausted:  # Redis came back from a log that lacked the last writes
                feeder.start_over()
        wanted = status.waiting < self._fleet.backlog + status.active
        feeding = (
            feeder and wanted and not feeder.exhausted and not (status.crowded and status.waiting)
        )
        if feeder and feeding:
            feeder.feed(ledger)
        behind = self._collector.collect(ledger) >= BATCH
        if self._collector.tally.pending and not (behind or feeding):
            # Large batches are cheaper, until the end is near.
            time.sleep(_POLL_SECONDS if status.waiting else self._fleet.poll_seconds)
        return self._call_the_roll()

    def _call_the_roll(self) -> Stop | None:
        now, fleet = time.monotonic(), self._fleet
        if now - self._roll_called < _SECONDS_BETWEEN_ROLL_CALLS:
            return None
        self._roll_called = now
        waiting, processes = list(self._ledger.queues()), fleet.roster.processes()
        found = gaps(self._ledger.run, waiting, processes, starting=fleet.private)
        if found and found[0] != self._gap and not fleet.private:
            log.warning(found[0])
        self._gap = found[0] if found else None
        if not self._gap:
            self._served = now
        elif fleet.private and now - self._served > self._collector.settings.wait_for_model:
            return Stop("outage", "workers", self._gap)
        return None

    def _wind_up(self, stop: Stop | None) -> bool:
        """Returns whether the folder now has everything."""
        ledger, collector, fleet = self._ledger, self._collector, self._fleet
        if stop and self._feeder:
            ledger.stop(stop)
        if self._signals and self._feeder:
            self._console.say("Stopping. Calls in flight get a few seconds to finish.")
        if stop and (self._feeder or not self._signals):
            self._let_calls_land(stop)
        fleet.dismiss()
        self._status = status = ledger.status()
        collector.save_unfinished(ledger)
        deadline = time.monotonic() + 2
        while collector.collect(ledger):
            if self._signals and not fleet.private and time.monotonic() > deadline:
                return False
        if not collector.tally.pending:
            fleet.roster.close_run(ledger.run)
            ledger.drop_corpus()
            return True
        return fleet.private or bool(status.stop and not status.leased)

    def _let_calls_land(self, stop: Stop) -> None:
        """They are being paid for. A shared fleet stores them without us; our own cannot."""
        began = time.monotonic()
        longest = _LANDING_SECONDS
        if stop.why == "budget":
            longest += self._collector.settings.request_timeout
        elif stop.why in ("interrupted", "cancelled"):
            longest = _LANDING_SECONDS_IN_HASTE
        while time.monotonic() - began < longest:
            if self._signals and (self._fleet.private or stop.why != "interrupted"):
                return
            self._fleet.tend()
            # Asked twice, since an episode may move from one state to the other in between.
            if not any(self._is_due() or self._ledger.status().leased for _ in range(2)):
                return
            time.sleep(self._fleet.poll_seconds)

    def _is_due(self) -> bool:
        """Whether a worker is about to evaluate something."""
        due = [route for route, number in self._ledger.due(ROUTES).counts.items() if number]
        return bool(due) and not gaps(self._ledger.run, due, self._fleet.roster.processes())

    def _stop_spending(self, stop: Stop) -> None:
        try:
            if self._feeder:
                self._ledger.stop(stop)
        except redis.RedisError:
            log.debug("the run could not be marked as stopped")

    def _explain(self, error: Exception) -> str:
        if isinstance(error, RunGoneError):
            return "the run is no longer in Redis"
        if isinstance(error, redis.RedisError):
            return f"Redis failed: {error}"
        if isinstance(error, OSError):
            return f"cannot write to {self._collector.folder.path}: {error.strerror}"
        return str(error)

    def _progress(self) -> Progress:
        tally, status = self._collector.tally, self._status
        ended = self._pending_at_start - status.pending
        seconds = time.monotonic() - self._began
        return Progress(
            done=tally.total - tally.pending,
            total=tally.total,
            solved=tally.statuses["solved"],
            running=status.leased,
            tokens=status.usage.tokens,
            cost=status.usage.cost,
            seconds_left=seconds / ended * status.pending if ended > 0 else None,
            trouble=self._away or self._gap or (status.trouble and f"retrying: {status.trouble}"),
        )
