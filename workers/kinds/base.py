"""A kind of task. Users' kinds and our own extend the same class."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mulligan.sandbox.workspace.types import Site
from mulligan.workers.parsing import answers, replies
from mulligan.workers.records import (
    FILTERED,
    Attempt,
    Episode,
    Evaluation,
    Grade,
    Memory,
    Message,
    Move,
    Pool,
    Record,
    Step,
    Trial,
)
from mulligan.workers.settings import Settings
from mulligan.workers.tools import Tools

HIDDEN, GIVEN = "hidden_tests", "given_tests"
STEERED_BY_THE_GRADE = {"gold": "hidden_verdict", "output": "hidden_output"}  # by --steer
DEFECTS = {
    "no_answer": "The reply held no answer.",
    "truncated": "The reply was cut off by the token limit. Be briefer.",
    "no_code": "The reply held no code. Give the whole solution in one fenced code block.",
    FILTERED: "A content filter blocked the call, or the model refused to answer.",
}


class TaskError(ValueError):
    """Raise this if a row is not a valid task of your kind, or cannot run with these options."""


class MissingFieldError(TaskError):
    def __init__(self, field: str, advice: str = "") -> None:
        super().__init__(f"the field `{field}` is missing or empty{advice and ': '}{advice}")
        self.field = field


@dataclass(frozen=True)
class Needs:
    """What a task's episodes will need. It is checked before anything is spent."""

    steered_by: str = "evaluator"
    graded_by: str = "evaluator"
    """What gives feedback and what grades, by the names that the results will show."""
    _: KW_ONLY
    judge_grades: bool = False
    """A judge that the user named has a say in the grade too, and not only in steering."""
    writes_tests: bool = False
    """Episodes begin with `prepare_tests`."""
    doubts_tests: bool = False
    """Those tests may be wrong, and each evaluation has a `Check` for each."""
    votes: bool = False
    """Trials are grouped by `same_answer`."""
    language: str | None = None
    """What the sandbox must be able to run."""
    site: Site | None = None
    """The workspace that its commands run in."""
    archives: Sequence[str] = ()
    """The digests of its files."""
    imports: Sequence[str] = ()
    """The modules that a worker must have, and be allowed to import."""
    calls: tuple[int, int] = (1, 1)
    """The fewest and the most model calls in one attempt, for --dry-run's estimate."""


class OwnTests(Record):
    """Tests that `Kind.prepare_tests` found or had the model write, to give feedback with."""

    examples: tuple[str, ...] = ()
    """Found in the task's prompt."""
    generated: tuple[str, ...] = ()
    """Written by the model."""


class Task(Record):
    """The part of a task that a model may see, unless a kind has a `task_type` of its own."""

    prompt: str
    fields: dict[str, Any] = {}
    """The row's other fields. The built-in prompts show none of them."""


class Kind(ABC):
    """A kind of task. Subclass it, and implement at least `evaluate`.

    Each row of a task file becomes a task and a key. The task is what a model may see. The key
    holds secrets such as the right answer, and no stage that writes a prompt can read it.

    One object serves many episodes at once, on several threads, so keep no state in it.
    """

    task_type: type[Record] = Task
    key_type: type[Record] = Record
    sandbox_language: str | None = None
    """If it is set, `evaluate` and `grade` run on a sandbox worker, and can call `tools.run`."""
    template_prefix = "plain"
    """Its prompts are the templates whose names begin with this."""
    template_folder: Path | str | None = None

    def read(self, row: Mapping[str, Any]) -> tuple[Any, Any]:
        """Turn a row into its task and its key, each with the fields that its type declares.

        Raise TaskError if the row is not a valid task.
        """
        given = {name: value for name, value in row.items() if value not in (None, "")}
        visible = given
        if issubclass(self.task_type, Task):
            used = self.used_fields
            others = {name: value for name, value in row.items() if name not in used}
            visible = given | {"prompt": text_field(row, "prompt"), "fields": others}
        return _filled(self.task_type, visible), _filled(self.key_type, given)

    @property
    def used_fields(self) -> Collection[str]:
        """The fields of a row that `read` uses. The others are copied to the result's `extra`."""
        declared = self.task_type.model_fields | self.key_type.model_fields
        if issubclass(self.task_type, Task):
            del declared["fields"]
        return {*declared, *(each.alias for each in declared.values() if each.alias)}

    def act(self, task: Any, memory: Memory, tools: Tools) -> Attempt:
        """Make one attempt at the task. By default, this asks the model once."""
        prompt = tools.prompt(f"{self.template_prefix}_act", task=task, memory=memory)
        reply = tools.ask("actor", prompt)
        text = replies.final_text(reply.text).strip()
        answer = answers.whole(text)
        moves = (Move(thought=text),) if answer else ()
        defect = "truncated" if reply.truncated else None if text else "no_answer"
        return Attempt(answer=answer or text, defect=defect, moves=moves)

    @abstractmethod
    def evaluate(self, task: Any, attempt: Attempt, tools: Tools) -> Evaluation:
        """Check an attempt, and return the feedback for the next trial.

        This is not called for an attempt that has a `defect`.
        """

    def reflection_prompt(self, task: Any, memory: Memory, tools: Tools) -> list[Message]:
        """Return the messages that ask the model why `memory.last` failed."""
        return tools.prompt("reflect", statement=self.statement(task), memory=memory)

    def grade(self, task: Any, trial: Trial, tools: Tools) -> Grade:
        """Give a trial its final grade, after the last trial. By default it follows `evaluate`."""
        assert trial.evaluation
        passed = trial.evaluation.passed
        return Grade(correct=passed, reason=None if passed else trial.evaluation.reason or "wrong")

    def statement(self, task: Any) -> str:
        """Return the task in words, as it is shown to the model that reflects or judges."""
        return str(task.prompt)

    def subject(self, task: Any, tools: Tools) -> str:
        """Return a text that distinguishes this task from others. Lessons are searched with it."""
        return self.statement(task)

    def masked(self, text: str, right: Attempt) -> str | None:
        """Remove from `text` whatever would give the right answer away, for use in a lesson.

        Return None if no lesson could avoid giving it away.
        """
        return text

    def same_answer(self, task: Any, one: Attempt, other: Attempt, tools: Tools) -> bool:
        """Return whether two attempts count as the same answer in a vote."""
        return one.answer.split() == other.answer.split()

    def needs(self, task: Any, key: Any, settings: Settings) -> Needs:
        """Say what the task needs. Raise TaskError if it cannot be run with these options."""
        return Needs(judge_grades=True, language=self.sandbox_language)

    def input_files(self, row: Mapping[str, Any]) -> Mapping[str, Sequence[Path]]:
        """For each field that names a file, return that file and any that are read with it.

        Mulligan looks for them beside the task file, and refuses to resume if they have changed.
        """
        return {}

    def prepare_tests(self, task: Any, tools: Tools) -> OwnTests:
        """Find or write tests before the first trial. They go to `tools.episode.own_tests`."""
        return OwnTests()

    def pool(self, step: Step, episode: Episode) -> Pool | None:
        """Return the pool of workers that must run this step.

        With None, the step runs at once, in the worker that ran the step before it.
        """
        if step.stage in ("evaluate", "grade"):
            return "sandbox" if self.sandbox_language else None
        return "model"


def _filled(record: type[Record], row: Mapping[str, Any]) -> Record:
    try:
        return record.model_validate(row, extra="ignore")
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"]))
        if problem["type"] == "missing":
            raise MissingFieldError(field) from error
        raise TaskError(f"`{field}`: {problem['msg']}" if field else problem["msg"]) from error


def text_field(row: Mapping[str, Any], field: str) -> str:
    value = row.get(field)
    if value is None or not str(value).strip():
        raise MissingFieldError(field)
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise TaskError(f"`{field}` must be text or a number")
    return str(value).strip()
