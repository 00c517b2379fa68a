"""Passed to `python -c`: receives the rest of the guest on stdin, so nothing is mounted."""

import marshal
import os
import sys

PACKAGE = "mulligan.sandbox.guest"


class Importer:
    def __init__(self, modules: "dict[str, bytes]") -> None:
        self.modules = modules

    def find_spec(self, name: str, *_: object) -> object:
        known = name.rpartition(".")[0] == PACKAGE
        return sys.modules["_frozen_importlib"].ModuleSpec(name, self) if known else None

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: object) -> None:
        name = vars(module)["__name__"].rpartition(".")[2]
        # A copy, since an answer in the same process may replace the real ones.
        vars(module)["__builtins__"] = dict(vars(sys.modules["builtins"]))
        exec(marshal.loads(self.modules[name]), vars(module))


def read(size: int) -> bytes:
    data = b""
    while len(data) < size:
        data += os.read(0, size - len(data)) or sys.exit()
    return data


def boot() -> None:
    # The working folder is writable by answers, so nothing may be imported from it.
    sys.path[:] = [entry for entry in sys.path if entry]
    sources, compiled, options = marshal.loads(read(int(read(10))))
    if not compiled:  # the host hands this to the next box, which then need not compile
        code = {name: marshal.dumps(compile(text, f"<{name}>", "exec")) for name, text in sources}
        compiled = marshal.dumps(code)
        print(f'{{"compiled": "{compiled.hex()}"}}', flush=True)
    sys.meta_path.append(Importer(marshal.loads(compiled)))  # type: ignore[arg-type]
    for name in ("mulligan", "mulligan.sandbox", PACKAGE):
        sys.modules[name] = type(sys)(name)
        sys.modules[name].__path__ = []
    __import__(f"{PACKAGE}.supervisor", fromlist=["main"]).main(options)


if __name__ == "__main__":
    boot()
