"""What a back end must do, and the choice between them."""

import os
from collections.abc import Callable
from importlib.resources import files
from typing import Protocol

from mulligan.sandbox.languages import LANGUAGES
from mulligan.sandbox.languages.base import Language
from mulligan.sandbox.types import SandboxError, SandboxOptions

Notify = Callable[[str], None]

GUEST_ARGUMENTS = ["-s", "-B", "-c", (files(__package__) / "guest/boot.py").read_text()]
GUEST_ENVIRONMENT = {
    "HOME": "/tmp",
    "LANG": "C.UTF-8",
    "PYTHONHASHSEED": "0",
    "PYTHONIOENCODING": "utf-8:backslashreplace",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
NOBODY = 65534

HOW_TO_GET_ONE = (
    "Install bubblewrap (`sudo apt-get install bubblewrap`; without root, "
    "`conda install -c conda-forge bubblewrap`) and let it make user namespaces; or start Docker "
    "and, if it is not at its usual socket, set DOCKER_HOST."
)


class SetUpError(SandboxError):
    """Its message says what to do, and that is not to get another sandbox."""


class Box(Protocol):
    """A started sandbox, whose guest is at the other end of a byte stream."""

    def send(self, data: bytes) -> None:
        """Raises OSError if the box has gone."""

    def receive(self, seconds: float) -> bytes:
        """Some of its output; nothing once it has gone. Raises TimeoutError."""

    def complaint(self) -> str:
        """What it wrote to stderr, to explain a failed start."""

    def close(self, force: bool = False) -> None:
        """Let it end, which it does when its input closes; or make it."""


class Backend(Protocol):
    name: str
    needs_process_rlimit: bool
    description: dict[str, str]

    def prepare(self, notify: Notify) -> None:
        """Get whatever boxes need, and fill in the description."""

    def start(self) -> Box: ...

    def cure_for(self, complaint: str) -> str | None:
        """The cause of a failed start and what to do about it, if the complaint is a known one."""

    def close(self) -> None:
        """Return once nothing that this back end started is left."""


def choose_backend(options: SandboxOptions, notify: Notify) -> dict[str, Backend]:
    """For each language: the first back end that can serve them all, of those allowed."""
    problems = []
    for name in _candidates(options):
        backends: dict[str, Backend] = {}
        try:
            for language in options.languages:
                backends[language] = open_backend(name, options, LANGUAGES[language])
                backends[language].prepare(notify)
        except SandboxError as error:
            problems.append(f"{name}: {error}")
            for backend in backends.values():
                backend.close()
            if isinstance(error, SetUpError):
                raise
            if backends and os.environ.get("MULLIGAN_IMAGE"):
                break  # an engine answers, and the user has said what answers should run in
        else:
            if problems:
                notify(f"Passing over {problems[0]}")
            return backends
    raise SandboxError("\n".join(problems))


def _candidates(options: SandboxOptions) -> list[str]:
    if options.backend != "auto":
        return [options.backend]
    # Falling back would silently take away the packages or isolation that the user asked for.
    if options.runtime or (options.image and not options.python):
        return ["docker"]
    if options.python and not options.image:
        return ["bubblewrap"]
    return ["docker", "bubblewrap"]


def open_backend(name: str, options: SandboxOptions, language: Language) -> Backend:
    if name == "docker":
        from mulligan.sandbox.docker import DockerBackend

        return DockerBackend(options, language)
    from mulligan.sandbox.bubblewrap import BubblewrapBackend

    return BubblewrapBackend(options, language)
