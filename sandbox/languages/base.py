"""What a language must say about itself."""

import os
import shutil
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from mulligan.sandbox.types import Job, Verdict

Order = dict[str, Any]
"""One test, as JSON for the guest. Its `same_process` says where it runs."""


@dataclass(frozen=True)
class Program:
    """Something to build and run in the sandbox's working folder."""

    run: list[str]
    input: str = ""
    files: dict[str, str] = field(default_factory=dict)
    build: list[str] | None = None
    source: str = ""
    """Given to `build` on stdin, so that it is in no file."""
    test_starts_at: int | None = None
    """The line of `source` from which a build error is the test's and not the answer's."""
    partner: list[str] | None = None
    """Runs alongside. Each reads the other on descriptor 3 and writes to it on 4."""


def sealed(make: Callable[[str], Program], same_process: bool) -> Order:
    """`make` takes a path, and gives a program that creates that file only if its test passes.

    Files named as the path plus `.got`, `.broken_test` or `.again` give those fields of the result.
    A test that asks to move leaves no seal, so that an answer gains nothing by removing the note.
    """
    seal = f"/tmp/{uuid.uuid4().hex}"
    return {"program": vars(make(seal)), "seal": seal, "same_process": same_process}


def executable(name: str) -> Callable[[], str | None]:
    def locate() -> str | None:
        found = shutil.which(name)
        return found and os.path.realpath(found)

    return locate


@dataclass(frozen=True, kw_only=True)
class Language:
    name: str
    title: str
    labels: tuple[str, ...]
    """What task files and code fences call it."""
    image: str
    """The default image. Like any other, it must also have python3, for the supervisor."""
    tool: str
    """The compiler or interpreter, which answers `--version`."""
    locate: Callable[[], str | None]
    """For bubblewrap: the tool's real path on the host."""
    is_compiled: bool = False

    definition: str
    """A pattern for the line that starts a top-level definition of NAME."""
    assertion: str
    """A test that CALL gives VALUE, as a model should write it."""
    empty_function: str | None
    """A definition of NAME that does nothing, if such a thing compiles."""

    whole_program: Callable[[Job], Program]
    """The answer alone, for a test of its input and output."""
    orders: Callable[[Job, bool, float], list[Order]]
    """A job's source tests as the guest takes them.

    With True, all are for the answer's process. The number is the seconds of copying after which
    a test may move there.
    """
    symptoms: tuple[tuple[str, Verdict], ...] = ()
    """Patterns in a failed program's stderr, and what they mean."""
