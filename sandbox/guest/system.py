"""The Linux calls that set a process up and clean up after it."""

from __future__ import annotations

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


def limit(kind: int, value: int, hard: int = 0) -> None:
    hard, ceiling = max(hard, value), resource.getrlimit(kind)[1]
    if ceiling != resource.RLIM_INFINITY:
        hard = min(hard, ceiling)
    resource.setrlimit(kind, (min(value, hard), hard))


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
        try:
            os.kill(-1, SIGKILL)
            os.wait()
        except (ProcessLookupError, ChildProcessError):
            return


def empty_folder(path: str) -> None:
    for entry in os.scandir(path):
        if entry.is_dir(follow_symlinks=False):
            os.chmod(entry.path, 0o700)
            empty_folder(entry.path)
            os.rmdir(entry.path)
        else:
            os.unlink(entry.path)


def lasting_state() -> list[object]:
    """What code could change here that neither its death nor emptying its folders would undo."""
    files = ("self/limits", "sysvipc/shm", "sysvipc/sem", "sysvipc/msg")
    state: list[object] = [read_text(f"/proc/{name}") for name in files]
    state += [read_text("/proc/keys").count("\n"), os.getpriority(os.PRIO_PROCESS, 0)]
    state += [os.sched_getaffinity(0), os.sched_getscheduler(0)]
    for look in (os.listdir, os.listxattr, lambda path: os.stat(path).st_mode):
        for folder in (*WRITABLE, "/dev/mqueue"):
            try:
                state.append(look(folder))
            except OSError:
                state.append(None)
    return state
