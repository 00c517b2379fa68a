"""The places that code may write to, and how they are put back as they were."""

from __future__ import annotations

import os

from mulligan.sandbox.guest import system

_ALWAYS = (system.SCRATCH, "/dev/shm")
_KERNELS_OWN = ("/proc/", "/sys/", "/dev/pts/")


class Places:
    """They are looked for, since engines add their own: Podman's /var/tmp, an image's volumes."""

    def __init__(self) -> None:
        self._folders: dict[str, set[str]] = {}
        """With the names that each held at the start."""
        self._unlisted: list[str] = []
        """Files, and folders that can be written but not read."""
        in_memory = {os.stat(path).st_dev: path for path in _ALWAYS}
        for path, kind in _writable_mounts().items():
            found = len(self._folders)
            self._search(path)
            if kind == "tmpfs" and len(self._folders) > found:
                in_memory.setdefault(os.stat(path).st_dev, path)
        self._metered = list(in_memory.values())

    def bytes_stored(self) -> int:
        usages = map(os.statvfs, self._metered)
        return sum((each.f_blocks - each.f_bfree) * each.f_frsize for each in usages)

    def empty(self) -> None:
        """Remove all that was added. Raises OSError or RecursionError."""
        for folder, names in self._folders.items():
            _empty(folder, names)

    def state(self) -> list[object]:
        """Differs if what was there at the start has been changed. Raises OSError."""
        state: list[object] = [os.lstat(path).st_ctime_ns for path in self._unlisted]
        for folder in self._folders:
            state += [os.stat(folder).st_mode, _attributes(folder)]
            state.append({entry.name: _identity(entry) for entry in os.scandir(folder)})
        return state

    def _search(self, path: str) -> None:
        if not (os.path.isdir(path) or os.path.isfile(path)):
            return
        changeable = os.stat(path).st_uid == os.getuid() or os.access(path, os.W_OK)
        try:
            entries = list(os.scandir(path))
        except OSError:
            self._unlisted += [path] * changeable
            return
        if changeable:
            self._folders[path] = {entry.name for entry in entries}
        for entry in entries:
            if not entry.is_symlink() and not os.path.ismount(entry.path):
                self._search(entry.path)


def _writable_mounts() -> dict[str, str]:
    """Each one's path and type."""
    with open("/proc/self/mounts", "rb") as file:
        rows = [line.split(b" ") for line in file]
    # Of several at one path, only the last can be seen.
    visible = {_unescaped(row[1]): (row[2].decode(), row[3].split(b",")) for row in rows}
    return {
        path: kind
        for path, (kind, options) in visible.items()
        if b"rw" in options and not f"{path}/".startswith(_KERNELS_OWN)
    }


def _unescaped(path: bytes) -> str:
    first, *rest = path.split(b"\\")
    return os.fsdecode(first + b"".join(bytes([int(each[:3], 8)]) + each[3:] for each in rest))


def _empty(folder: str, kept: set[str]) -> None:
    for entry in os.scandir(folder):
        if entry.name in kept:
            continue
        if entry.is_dir(follow_symlinks=False):
            os.chmod(entry.path, 0o700)
            _empty(entry.path, set())
            os.rmdir(entry.path)
        else:
            os.unlink(entry.path)


def _identity(entry: os.DirEntry[str]) -> int:
    is_folder = entry.is_dir(follow_symlinks=False)  # whose time changes with what it holds
    return entry.inode() if is_folder else entry.stat(follow_symlinks=False).st_ctime_ns


def _attributes(path: str) -> list[str]:
    try:
        return os.listxattr(path)
    except OSError:  # this file system has none
        return []
