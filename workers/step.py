"""One unit of a worker's work: claim an episode, run its stage, commit the outcome."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import redis
import structlog

from mulligan.sandbox import Job, Report, Sandbox, SandboxError
from mulligan.workers.errors import EpisodeError, RetryError, StopRunError
from mulligan.workers.journal import Journal, Request
from mulligan.workers.kinds import KINDS
from mulligan.workers.ledger import Claim, Ledger, Stop, Why
from mulligan.workers.loop import next_stage
from mulligan.workers.records import Call, Episode, Message, Reply
from mulligan.workers.routes import Route, destination, step_name, trial_number
from mulligan.workers.settings import Role, Settings
from mulligan.workers.stages import STAGES, Context
from mulligan.workers.telemetry import without_secrets

log = structlog.get_logger()

T = TypeVar("T")


class ServedRun:
    """What a worker keeps for one run: its ledger, settings and sandbox, and the leases held."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.tokens: set[str] = set()
        self._lock = threading.Lock()
        self._epoch = ""
        self._settings = Settings()
        self._sandbox: Sandbox | None = None

    def close(self) -> None:
        if self._sandbox:
            self._sandbox.close()

    def step(self, route: Route) -> list[Route] | None:
        """Returns the routes that gained work, or None if nothing was ready."""
        claim = self.ledger.claim(route)
        if claim is None:
            return None
        self.tokens.add(claim.token)
        try:
            with structlog.contextvars.bound_contextvars(
                run=self.ledger.run,
                task=claim.episode.task_id,
                sample=claim.episode.sample,
                trial=trial_number(claim.episode, route.stage),
                stage=route.stage,
            ):
                return self._run_and_commit(claim, route)
        finally:
            self.tokens.discard(claim.token)

    def _run_and_commit(self, claim: Claim, route: Route) -> list[Route]:
        ledger, settings = self.ledger, self._settings_at(claim.epoch)
        began = time.monotonic()
        try:
            episode = self._advance(claim, route, settings)
        except RetryError as error:
            log.info("stage will be retried", cause=str(error))
            return ledger.retry(claim.token, error, settings.wait_for_model)
        except StopRunError as error:
            log.debug("stage stops the run", cause=str(error))
            why: Why = "misconfigured" if error.misconfigured else "credit"
            ledger.stop(Stop(why, error.service, str(error)))
            ledger.release([claim.token])
            return []
        except EpisodeError as error:
            log.info("episode ends in error", cause=str(error))
            return ledger.fail(claim.token, error)
        except redis.RedisError:
            raise  # the lease will expire, and the stage run again
        except Exception as error:
            log.exception("a fault in Mulligan ended this episode")
            cause = without_secrets(f"internal error: {type(error).__name__}: {error}")
            return ledger.fail(claim.token, EpisodeError(cause))
        log.info("stage done", seconds=round(time.monotonic() - began, 3))
        to = destination(episode, KINDS[settings.kind], settings)
        return _until_stored(lambda: ledger.commit(claim.token, episode, to, route.pool))

    def _advance(self, claim: Claim, route: Route, settings: Settings) -> Episode:
        """Run the claimed stage, and those after it that need neither a model nor a sandbox."""
        kind, episode = KINDS[settings.kind], claim.episode

        def store(call: Call) -> None:
            _until_stored(lambda: self.ledger.journal(claim.episode, call))

        step = step_name(episode, route.stage)
        journal = Journal(episode, step, settings, claim.calls, _call_model, store)
        context = Context(
            kind=kind,
            task=kind.task_type.model_validate_json(claim.task),
            settings=settings,
            tools=_Tools(journal, self._run_job),
            fetch_key=lambda: kind.key_type.model_validate_json(self.ledger.answer_key(episode)),
        )
        episode = STAGES[route.stage](episode, context)
        while (stage := next_stage(episode, settings)) and kind.pool(stage, episode) is None:
            episode = STAGES[stage](episode, context)
        return episode

    def _settings_at(self, epoch: str) -> Settings:
        with self._lock:
            if epoch != self._epoch:
                self._settings, self._epoch = self.ledger.settings(), epoch
            return self._settings

    def _run_job(self, job: Job) -> Report:
        try:
            with self._lock:
                if self._sandbox is None:
                    options = self._settings.sandbox_options([job.language], self.ledger.run)
                    self._sandbox = Sandbox(options)
            return self._sandbox.evaluate(job)
        except SandboxError as error:
            raise RetryError("sandbox", " ".join(str(error).split())) from error


@dataclass(frozen=True)
class _Tools:
    journal: Journal
    run_job: Callable[[Job], Report]

    def ask(self, role: Role, messages: list[Message]) -> Reply:
        return self.journal.ask(role, messages)

    def run(self, job: Job) -> Report:
        return self.run_job(job)


def _call_model(request: Request) -> Reply:
    from mulligan.workers import model

    return model.complete(request)


def _until_stored(write: Callable[[], T]) -> T:
    """What has been paid for waits for Redis, however long that takes."""
    while True:
        try:
            return write()
        except (redis.ConnectionError, redis.TimeoutError) as error:
            log.info("waiting for Redis", cause=str(error))
            time.sleep(1)
