"""Writes tests/fixtures/release-N: the public names of today's code, and data that it stored.

Usage: .venv/bin/python tests/outside_ci/record_release.py N
"""

import getpass
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
# Redis names the host and the folder that collect a run, so the recording gets neutral ones.
HOST, PLACE = "recorder", "/var/tmp"


def record(folder):
    view = ["bwrap", "--dev-bind", "/", "/", "--bind", folder, PLACE, "--die-with-parent"]
    view += ["--unshare-uts", "--hostname", HOST]
    for part in ("record_runs.py", "record_interface.py"):
        command = [*view, sys.executable, TESTS / "outside_ci" / part, PLACE]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(TESTS)}, check=True)


def traces_of_this_machine(folder):
    names = TESTS.parent, sys.prefix, Path.home(), socket.gethostname(), getpass.getuser()
    pattern = re.compile(rf"(?<!\w)({'|'.join(re.escape(str(it)) for it in names)})(?!\w)")
    for path in sorted(folder.rglob("*")):
        if path.is_file() and (found := pattern.search(path.read_text(errors="replace"))):
            yield f"{path.relative_to(folder)} holds {found[0]!r}, which is of this machine"


def main():
    if len(sys.argv) != 2 or not sys.argv[1].isdecimal():
        sys.exit(__doc__)
    if (target := TESTS / "fixtures" / f"release-{sys.argv[1]}").exists():
        sys.exit(f"{target} exists, and a release's fixtures are never rewritten")
    with tempfile.TemporaryDirectory() as scratch:
        record(scratch)
        if traces := list(traces_of_this_machine(Path(scratch))):
            sys.exit("\n".join(traces))
        shutil.copytree(scratch, target)
    target.chmod(0o755)
    print(f"Wrote {target}")


if __name__ == "__main__":
    main()
