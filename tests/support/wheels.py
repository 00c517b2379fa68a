"""Tiny packages, so that no test needs an index."""

import os
import zipfile


def write_wheel(folder, name, version, source="", requires=(), tag="py3-none-any"):
    info = f"{name}-{version}.dist-info"
    facts = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    with zipfile.ZipFile(folder / f"{name}-{version}-{tag}.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", source)
        wheel.writestr(
            f"{info}/METADATA", "\n".join([*facts, *(f"Requires-Dist: {it}" for it in requires)])
        )
        wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
        wheel.writestr(f"{info}/RECORD", "")


def pip_environment(folder):
    """pip then takes only the folder's wheels, and the cache is in the folder too."""
    return {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(folder),
        "XDG_CACHE_HOME": str(folder / "cache"),
    }
