"""JSON messages over file descriptors."""

from __future__ import annotations

import json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HEADER_BYTES = 10


def write_all(fd: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(fd, view) :]


def send(fd: int, message: Any) -> None:
    body = json.dumps(message).encode()
    write_all(fd, b"%010d%b" % (len(body), body))


def receive(fd: int) -> Any:
    """Read one message and not a byte more: the next may be for another process."""
    return json.loads(_read_exactly(fd, int(_read_exactly(fd, HEADER_BYTES))))


def tell_host(fd: int, **message: Any) -> None:
    # The leading newline ends any line that a killed process left half written.
    write_all(fd, b"\n%b\n" % json.dumps(message).encode())


def _read_exactly(fd: int, size: int) -> bytes:
    chunks = []
    while size > 0:
        chunk = os.read(fd, min(size, 1 << 16))
        if not chunk:
            raise EOFError
        chunks.append(chunk)
        size -= len(chunk)
    return b"".join(chunks)
