"""Repairs the log of a private Redis, whose end a power cut may have left unreadable."""

import subprocess
from pathlib import Path


def cut_unreadable_end(server: str, folder: Path) -> int:
    """Returns how many bytes went. Under this name, the server's program is its own repair tool."""
    before = _size(folder)
    # Redis 7 lists its log's files in a manifest; earlier versions have one file.
    for log in (*folder.glob("*/*.manifest"), *folder.glob("*.aof")):
        command = ["redis-check-aof", "--fix", str(log.resolve())]
        subprocess.run(command, executable=server, input=b"y\n", capture_output=True, check=False)
    return before - _size(folder)


def _size(folder: Path) -> int:
    return sum(each.stat().st_size for each in folder.rglob("*.aof"))
