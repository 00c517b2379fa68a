"""What a worker's process is told as it starts."""

from mulligan.workers.fleet.policy import Policy
from mulligan.workers.records import Pool, Record


class Orders(Record):
    url: str
    id: str
    worker: str
    pool: Pool
    slots: int
    policy: Policy
    predecessor: str | None = None
    """The process that died, and that this one replaces."""
