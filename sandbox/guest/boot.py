"""Passed to `python -c`: receives the rest of the guest on stdin, so nothing is mounted."""

import marshal
import os
import sys

PACKAGE = "mulligan.sandbox.guest"


def read_exactly(size: int) -> bytes:
    data = b""
    while len(data) < size:
        data += os.read(0, size - len(data)) or sys.exit()
    return data


def boot() -> None:
    # The working folder is writable by answers, so nothing may be imported from it.
    sys.path[:] = [entry for entry in sys.path if entry]
    sources, options = marshal.loads(read_exactly(int(read_exactly(10))))
    package = sys.modules[PACKAGE] = type(sys)(PACKAGE)
    package.__path__ = []
    for name, source in sources:
        module = sys.modules[f"{PACKAGE}.{name}"] = type(sys)(f"{PACKAGE}.{name}")
        setattr(package, name, module)
        exec(compile(source, f"<guest {name}>", "exec"), vars(module))
    package.supervisor.main(options)


if __name__ == "__main__":
    boot()
