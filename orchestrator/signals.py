"""SIGINT and SIGTERM, for a command that has something to put in order first."""

import contextlib
import signal
from collections.abc import Iterator


@contextlib.contextmanager
def noting_signals() -> Iterator[list[int]]:
    """Note a request to stop instead of raising, so that nothing is left half written."""
    received: list[int] = []
    before = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield received
    finally:
        for number, handler in before.items():
            # Once stopping, a second Ctrl-C would only cut the clean-up short.
            signal.signal(number, signal.SIG_IGN if received else handler)
