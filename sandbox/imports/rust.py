"""The crates that Rust source uses."""

import re
from collections.abc import Container, Iterator, Sequence

from mulligan.sandbox.types import Job

_USE = re.compile(r"^[ \t]*(?:extern crate +([a-z]\w*)|use +(?:::)?([a-z]\w*)(?=::|;))", re.M)
_ALWAYS_THERE = ("std", "core", "alloc", "crate", "self", "super")


def imports_in(sources: Sequence[str], known: Container[object]) -> Iterator[tuple[str, str]]:
    roots = dict.fromkeys("".join(found) for each in sources for found in _USE.findall(each))
    for root in roots:
        # After `use std::collections;`, `use collections::HashMap;` names no crate.
        own = re.compile(rf"(?:\b(?:mod|enum|as) +|\w::|::\{{[^}}]{{0,200}}\b){root}\b")
        if root not in _ALWAYS_THERE and not any(map(own.search, sources)):
            yield root, ""


def job_for(imports: Sequence[tuple[str, str]]) -> Job:
    tests = [f"extern crate {crate};\nassert!(true);" for crate, _ in imports]
    return Job("", tests, language="rust")
