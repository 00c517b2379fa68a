"""Moves episodes between a run folder and its ledger: new ones in, ended ones out."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from mulligan.orchestrator.folder import LockedFolder
from mulligan.orchestrator.plan import Plan
from mulligan.orchestrator.results import Result, Transcript, result_of
from mulligan.orchestrator.summary import Tally
from mulligan.workers.ledger import Ledger, Submission
from mulligan.workers.records import Call, Usage, episode_key
from mulligan.workers.routes import destination

_BACKLOG = 500  # episodes kept waiting in Redis; the rest wait on disk


class Collector:
    def __init__(self, folder: LockedFolder, record: dict[str, Any], plan: Plan) -> None:
        self._folder = folder
        self._record = record
        self._plan = plan
        self._tasks = plan.tasks
        self._settings = plan.settings
        self._ended: set[str] = set()
        self._unfinished: dict[str, Transcript] = {}
        self._unsubmitted = self._submissions()
        self.tally = Tally(plan.samples, plan.settings.trial_limit)
        folder.mend()
        self._take_stock()

    @property
    def spent(self) -> Usage:
        """On the episodes that the folder knows of."""
        calls = (call for each in self._unfinished.values() for call in each.calls)
        return Usage.total([self.tally.usage, *(call.reply.usage for call in calls)])

    def recover(self, ledger: Ledger) -> None:
        """Take in what ended as the last run died. Its errors get another try, as others do."""
        while ended := ledger.ended():
            errors = [each for each in ended if each.error is not None]
            transcripts = [Transcript(episode=each.episode, calls=each.calls) for each in errors]
            self._folder.append([], transcripts)
            self._unfinished |= {each.episode.key: each for each in transcripts}
            if errors:
                ledger.forget([each.episode.key for each in errors])
            else:
                self.collect(ledger)

    def feed(self, ledger: Ledger, waiting: int) -> None:
        backlog = _BACKLOG + self._settings.concurrency
        if waiting < backlog // 2:
            ledger.submit(islice(self._unsubmitted, backlog - waiting))

    def collect(self, ledger: Ledger) -> int:
        """Write the ended episodes, and only then let Redis forget them. Returns how many."""
        ended = ledger.ended()
        fresh = [each for each in ended if each.episode.key not in self._ended]
        if fresh:
            kind = self._tasks.kind_name
            results = [result_of(each, self._tasks[each.episode.task_id], kind) for each in fresh]
            self._note_models([call for each in fresh for call in each.calls])
            self._folder.append(
                results, [Transcript(episode=each.episode, calls=each.calls) for each in fresh]
            )
            for result in results:
                self._count(result)
        if ended:
            ledger.forget([each.episode.key for each in ended])
        return len(ended)

    def _count(self, result: Result) -> None:
        self._ended.add(result.key)
        self._unfinished.pop(result.key, None)
        self.tally.add(result)

    def _take_stock(self) -> None:
        """Count what has ended. Errors leave the results, to go on from where they stopped."""
        dropped = False
        for result in self._folder.results():
            if result.status == "error" or result.key in self._ended:
                dropped = True
            else:
                self._count(result)
        if self.tally.pending:
            self._unfinished = {
                each.episode.key: each
                for each in self._folder.transcripts()
                if each.episode.key not in self._ended
            }
        if dropped:
            self._folder.rewrite_results(self._kept_results())

    def _kept_results(self) -> Iterator[Result]:
        unwritten = set(self._ended)
        for result in self._folder.results():
            if result.status != "error" and result.key in unwritten:
                unwritten.remove(result.key)
                yield result

    def _submissions(self) -> Iterator[Submission]:
        kind, settings = self._tasks.kind, self._settings
        for task_id, samples in self._plan.samples.items():
            left = [n for n in range(samples) if episode_key(task_id, n) not in self._ended]
            if not left:
                continue
            entry = self._tasks[task_id]
            task, key = entry.task.model_dump_json(), entry.key.model_dump_json()
            for sample in left:
                fresh = self._plan.episode(entry, sample)
                past = self._unfinished.get(fresh.key) or Transcript(episode=fresh, calls=[])
                to = destination(past.episode, kind, settings)
                yield Submission(past.episode, to, task, key, past.calls)

    def _note_models(self, calls: list[Call]) -> None:
        known: dict[str, list[str]] = self._record["reported_models"]
        news = {(call.role, call.reply.model) for call in calls} - {
            (role, name) for role, names in known.items() for name in names
        }
        for role, name in sorted(news):
            known.setdefault(role, []).append(name)
        estimated = any(call.reply.estimated for call in calls)
        if news or (estimated and not self._record.get("estimated_tokens")):
            self._record["estimated_tokens"] = estimated or self._record.get(
                "estimated_tokens", False
            )
            self._folder.write_run_record(self._record)
