"""A worker process for one pool: `python -m mulligan.workers.serve POOL SLOTS`.

It reads Redis's URL from the first line of stdin, and leaves when stdin closes, so it cannot
outlive the process that started it.
"""

import os
import signal
import sys
import threading
from typing import cast

from mulligan.workers import ledger, telemetry
from mulligan.workers.app import Consumer, queue_name
from mulligan.workers.keeper import Keeper
from mulligan.workers.records import Pool

# A model call in flight is being paid for; a test run is not.
GRACE_SECONDS = {"model": 5.0, "sandbox": 0.0}


def serve(pool: Pool, slots: int) -> None:
    telemetry.log_to_stderr()
    url = sys.stdin.readline().strip()
    if not url:
        return
    client = ledger.connect(url)
    keeper = Keeper(client, pool, slots)
    told_to_leave = threading.Event()

    def watch_stdin() -> None:
        while os.read(0, 1024):
            pass
        told_to_leave.set()

    def leave() -> None:
        told_to_leave.wait()
        try:
            keeper.leave(GRACE_SECONDS[pool])
        finally:
            os._exit(128 + signal.SIGTERM)  # a normal exit would wait for threads in mid-call

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: told_to_leave.set())
    for target in (watch_stdin, leave):
        threading.Thread(target=target, daemon=True).start()

    if pool == "model":
        import mulligan.workers.model  # noqa: F401  (before any lease is held: it takes seconds)

    def queued() -> int:
        return client.llen(queue_name(pool))

    consumer = Consumer(url, pool, slots, keeper.serve)
    threading.Thread(target=keeper.keep, args=(consumer.nudge, queued), daemon=True).start()
    consumer.run()


if __name__ == "__main__":
    serve(cast(Pool, sys.argv[1]), int(sys.argv[2]))
