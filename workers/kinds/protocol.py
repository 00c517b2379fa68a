"""What a kind of task provides, and what a worker provides to it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from mulligan.sandbox.types import Job, Report
from mulligan.workers.loop import Memory
from mulligan.workers.records import (
    Attempt,
    Episode,
    Evaluation,
    Grade,
    Message,
    Pool,
    Record,
    Reply,
    Stage,
    Trial,
)
from mulligan.workers.settings import Role, Settings

TaskT = TypeVar("TaskT", bound=Record)
KeyT = TypeVar("KeyT", bound=Record)


class TaskError(ValueError):
    """A row of a task file is not a task of this kind."""


class Tools(Protocol):
    def ask(self, role: Role, messages: list[Message]) -> Reply:
        """Call a model, or replay the reply that this stage has already paid for."""

    def run(self, job: Job) -> Report:
        """Run code in a sandbox."""


@dataclass(frozen=True)
class Signals:
    """What steers an episode and what grades it, in the words of the summary."""

    steered_by: str
    graded_by: str
    writes_tests: bool = False


class Kind(Protocol[TaskT, KeyT]):
    """A task is what a model may see. Its key holds the rest, and reaches no stage that prompts."""

    task_type: type[TaskT]
    key_type: type[KeyT]
    fields: frozenset[str]
    """The fields that `read` uses. A row's others come back as `extra`."""

    def read(self, row: Mapping[str, Any]) -> tuple[TaskT, KeyT]:
        """Raises TaskError."""

    def language(self, task: TaskT) -> str | None:
        """What its sandbox must be able to run, if it needs one."""

    def signals(self, task: TaskT, key: KeyT, settings: Settings) -> Signals: ...

    def pool(self, stage: Stage, episode: Episode) -> Pool | None:
        """What the stage needs. With None it runs at once, in the worker before it."""

    def write_tests(self, task: TaskT, tools: Tools) -> tuple[str, ...]: ...

    def act(self, task: TaskT, memory: Memory, settings: Settings, tools: Tools) -> Attempt: ...

    def evaluate(
        self, task: TaskT, episode: Episode, tools: Tools, fetch_key: Callable[[], KeyT]
    ) -> Evaluation:
        """Judge the episode's last attempt. If the key has a say, `signals` must tell."""

    def reflection_prompt(self, task: TaskT, memory: Memory) -> list[Message]: ...

    def grade(
        self,
        task: TaskT,
        episode: Episode,
        trial: Trial,
        tools: Tools,
        fetch_key: Callable[[], KeyT],
    ) -> Grade: ...
