"""Running totals of what a run has spent, kept outside Redis too, since Redis may forget them.

Each process reports its own totals, and the ledger adds whatever part of them it has not counted.
So a report may be sent twice, and one report makes up for all that were lost.
"""

import json
import threading
import uuid
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache

from mulligan.workers.records import Usage

Counters = dict[str, float]
COUNTERS = (*Usage.model_fields, "unpriced_calls")


def counters_of(usage: Usage) -> Counters:
    unpriced = usage.calls if usage.cost is None else 0
    return usage.model_dump() | {"cost": usage.cost or 0, "unpriced_calls": unpriced}


class OwnSpending:
    """Of one process, for one run."""

    def __init__(self) -> None:
        self._name = uuid.uuid4().hex[:12]
        self._accounts: dict[str, Counter[str]] = defaultdict(Counter)
        self._lock = threading.Lock()

    def add(self, account: str, usage: Usage) -> None:
        with self._lock:
            self._accounts[account].update(counters_of(usage))

    def report(self) -> str:
        with self._lock:
            return json.dumps({"spender": self._name, "accounts": self._accounts})


@lru_cache(maxsize=1000)
def own_spending(run: str) -> OwnSpending:
    """It outlasts the run's absence from Redis."""
    return OwnSpending()


@dataclass(frozen=True)
class Counted:
    """What a ledger had counted at one moment."""

    account: str
    """Changes when a new command puts the run into an empty Redis, with totals of its own."""
    totals: Counters
    spenders: dict[str, Counters]
    """The part of the totals that each process reported."""

    def is_ahead_of(self, later: "Counted") -> bool:
        """Whether Redis has gone back to an older state."""
        return self.totals["calls"] > later.totals["calls"] or any(
            counters["calls"] > later.spenders.get(name, {}).get("calls", 0)
            for name, counters in self.spenders.items()
        )
