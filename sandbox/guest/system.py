"""The Linux calls that set a process up and clean up after it."""

from __future__ import annotations

import contextlib
import ctypes
import os
import resource

SCRATCH = "/tmp"
WRITABLE = (SCRATCH, "/dev/shm")
SIGKILL = 9
_PR_SET_DUMPABLE = 4
_prctl = ctypes.CDLL(None).prctl


def set_dumpable(dumpable: bool) -> None:
    """While not dumpable, a process's memory and pipes are closed to others of the same user."""
    if _prctl(_PR_SET_DUMPABLE, int(dumpable), 0, 0, 0):
        raise OSError("prctl(PR_SET_DUMPABLE) failed")


def limit(kind: int, value: int) -> None:
    hard = resource.getrlimit(kind)[1]
    if hard != resource.RLIM_INFINITY:
        value = min(value, hard)
    resource.setrlimit(kind, (value, value))


def read_text(path: str) -> str:
    """A small file from /proc, or nothing if its process has just gone."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(8192).decode("latin-1")
    except OSError:
        return ""


def kill_everything() -> None:
    """As PID 1: end and reap every other process."""
    while True:
        with contextlib.suppress(ProcessLookupError):
            os.kill(-1, SIGKILL)
        try:
            os.wait()
        except ChildProcessError:
            return


def empty_folder(path: str) -> None:
    for entry in os.scandir(path):
        if entry.is_dir(follow_symlinks=False):
            os.chmod(entry.path, 0o700)
            empty_folder(entry.path)
            os.rmdir(entry.path)
        else:
            os.unlink(entry.path)
