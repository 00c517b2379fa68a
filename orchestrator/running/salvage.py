"""Moves what the private Redis of a killed run had stored into its folder's transcripts."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from mulligan.orchestrator.running.collector import transcripts_of
from mulligan.orchestrator.services.embedded import PrivateRedis, find_redis
from mulligan.orchestrator.storage import folder as files
from mulligan.orchestrator.storage.folder import LockedFolder, check_format
from mulligan.workers.fleet.ledger import Ledger
from mulligan.workers.fleet.roster import FORMAT, Roster


def salvage(folder: LockedFolder) -> None:
    if not (folder.path / files.LEDGER).exists():
        return
    folder.mend()
    with PrivateRedis(find_redis(), folder.path / files.LEDGER) as server:
        for run in Roster(server.client).runs():
            ledger = Ledger(server.client, run)
            if (found := ledger.format()) is not None:
                check_format(folder.path / files.LEDGER, found, FORMAT)
            for batch in chain(ledger.unfinished(), ledger.all_ended()):
                folder.append([], transcripts_of(batch))
    folder.remove(files.LEDGER)


def salvage_all(paths: Iterable[Path]) -> None:
    for path in paths:
        if (path / files.LEDGER).exists():  # the others may be read-only
            with LockedFolder(path) as folder:
                salvage(folder)
