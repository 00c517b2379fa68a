"""`mulligan wait`: collect a submitted run into a folder, until it ends."""

from typing import Any

import structlog

from mulligan.orchestrator.config import Config
from mulligan.orchestrator.console import Console
from mulligan.orchestrator.errors import InputError
from mulligan.orchestrator.memory import exports
from mulligan.orchestrator.running.collector import Collector
from mulligan.orchestrator.running.conclude import conclude
from mulligan.orchestrator.running.drive import Driver
from mulligan.orchestrator.running.record import new_id
from mulligan.orchestrator.services.fleets import Fleet
from mulligan.orchestrator.storage import folder as files
from mulligan.orchestrator.storage.folder import LockedFolder
from mulligan.workers.fleet.ledger import Ledger
from mulligan.workers.memory.namespace import Namespace
from mulligan.workers.settings import Settings


def wait(run: str, config: Config) -> int:
    out = config.output.folder
    with Console(config.output) as console, Fleet(config.output.redis) as fleet:
        ledger = fleet.ledger(run)
        with LockedFolder(out) as folder:
            record = _adopt(folder, ledger) | {"left_on": fleet.address}
            folder.write_run_record(record)
            if record["frozen_memory"]:  # so that `run` can try its errors again
                folder.write_lessons(exports.lines_of(Namespace(ledger.frozen_lessons()).shelf()))
            folder.remove(files.SUMMARY)
            structlog.contextvars.bind_contextvars(run=run)
            console.keep_log(out / files.LOG)
            collector = Collector(folder, record, retry_errors=False)
            return conclude(
                collector,
                Driver(fleet, collector, None, console).drive(),
                console,
                to_resume=f"`mulligan resume {run}` lets a stopped run go on; then wait again.",
                to_retry="`mulligan run`, with the submitted options and this --out, tries again.",
            )


def _adopt(folder: LockedFolder, ledger: Ledger) -> dict[str, Any]:
    """The folder's record. Results leave Redis as they are collected, so one folder gets all."""
    submitted, record = ledger.plan("record"), folder.run_record()
    if record and record["run"] != ledger.run:
        raise InputError(f"{folder.path} holds a different run, {record['run']}")
    mark, path = ledger.collector()
    if record and mark not in (None, record["mark"]):
        raise InputError(f"{folder.path} has been resumed elsewhere, or {path} has taken its place")
    fed_by_a_folder = not record and mark == submitted["mark"]
    record = record or submitted | {"mark": new_id()}
    if other := path if fed_by_a_folder else ledger.adopt(record["mark"], folder.whereabouts):
        raise InputError(f"the run {ledger.run} is collected in {other}: name that with --out")
    # `mulligan resume` may have changed its limits.
    settings = Settings.model_validate(record["settings"] | ledger.plan("settings"))
    return record | {"settings": settings.model_dump(mode="json")}
