"""PROGRAMS RUSTC: builds and runs each program as it is, and prints whether each exits with 0."""

import json
import subprocess
import sys
from pathlib import Path


def passes(program: str) -> bool:
    Path("/tmp/main.rs").write_text(program)
    build = [sys.argv[2], "--edition=2021", "/tmp/main.rs", "-o", "/tmp/main"]
    quiet = {"capture_output": True, "check": True, "env": {"PATH": "/usr/bin"}}
    try:
        subprocess.run(build, **quiet)
        subprocess.run(["prlimit", "--cpu=15", f"--data={2 << 30}", "/tmp/main"], **quiet)
    except subprocess.CalledProcessError:
        return False
    return True


print(json.dumps([passes(each) for each in json.loads(Path(sys.argv[1]).read_text())]))
