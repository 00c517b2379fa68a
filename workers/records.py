"""What is known of an episode. These are stored, in Redis and in the run folder."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Stage = Literal["tests", "act", "evaluate", "reflect", "learn", "grade"]
Pool = Literal["model", "sandbox"]
Isolation = Literal["split", "same_process"]  # whether any test ran in the answer's process
Message = dict[str, Any]  # role and content, and in a conversation with tools their calls

NOTHING = "nothing"  # what steers or grades an episode that has no such signal
FILTERED = "filtered"  # the defect of an attempt that a content filter blocked
# Defects of a reply that held no attempt to learn from. A reflection could only invent a bug.
NO_ATTEMPT = ("truncated", "no_code", "no_answer", "invalid_reply", FILTERED)


def text_in(message: Message) -> str:
    """Its content may also be missing, or a list of parts."""
    content = message.get("content") or ""
    if isinstance(content, list):
        return "\n".join(it if isinstance(it, str) else it.get("text") or "" for it in content)
    return str(content)


class Record(BaseModel):
    """A value that does not change, and is stored as JSON."""

    # Built on first use, since most processes need few of them.
    model_config = ConfigDict(frozen=True, validate_by_name=True, defer_build=True)


class _MadeByKinds(Record):
    # Or a misspelt `feedback` would be lost unnoticed, and a NaN could not be read back.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Move(Record):
    """One turn of a trajectory."""

    thought: str = ""
    action: str = ""
    observation: str = ""


class Attempt(_MadeByKinds):
    answer: str
    defect: str | None = None
    """Set if the reply cannot count as an answer, whatever it holds."""
    moves: tuple[Move, ...] = ()
    facts: dict[str, Any] = {}
    """What else the kind's evaluator needs to know, as plain JSON."""


class Check(Record):
    """How an attempt fared on one test that may itself be wrong."""

    passed: bool
    gave: str | None = None
    """A digest of the value that the test refused; None if the attempt gave no value."""
    example: bool = False
    """The test is from the task's prompt, and not the model's."""
    flaky: bool = False


class Evaluation(_MadeByKinds):
    """The verdict that steers the loop."""

    passed: bool
    score: float
    feedback: str = ""
    reason: str | None = None
    checked: bool = True
    """False if there was nothing to check the attempt with, and so nothing to learn."""
    checks: tuple[Check, ...] = ()
    isolation: Isolation | None = None


class Grade(_MadeByKinds):
    """The final verdict on one attempt. No stage that prompts comes after it."""

    correct: bool
    reason: str | None = None
    parts: dict[str, bool] = {}
    """For sets of tests that are reported apart: whether each, and those before it, passed."""
    metrics: dict[str, float] = {}
    """Other measures from 0 to 1, such as F1."""
    group: str | None = None
    """Names tasks that are reported apart."""
    explanation: str = ""
    """Why it is wrong, for the run's owner. It may quote hidden tests, so no result holds it."""
    match: str | None = None
    """For a question: how the answer was compared."""
    isolation: Isolation | None = None


class ShownLesson(Record):
    id: str
    text: str


class Trial(Record):
    attempt: Attempt
    fresh: bool = True
    """The actor saw no earlier attempt."""
    lessons: tuple[ShownLesson, ...] = ()
    ground: Evaluation | None = None
    """The kind's own verdict, where a guard rail or a judge has a say after it."""
    evaluation: Evaluation | None = None
    reflection: str | None = None
    reflection_filtered: bool = False
    """A reflection was asked for, and a content filter blocked it."""
    grade: Grade | None = None


class Episode(Record):
    task_id: str
    sample: int
    steered_by: str
    graded_by: str
    judged: bool = False
    """A judge sees each attempt that passes the other evaluators."""
    judge_grades: bool = False
    loop: Literal["plain", "doubting", "paper"] = "plain"
    examples: tuple[str, ...] = ()
    """Tests that were found in the task's prompt."""
    tests: tuple[str, ...] | None = ()
    """The tests that the model wrote; None while it has yet to."""
    trials: tuple[Trial, ...] = ()
    lesson: str | None = None
    """What it gave the shared memory: empty if nothing, and None while it has yet to."""

    @property
    def key(self) -> str:
        return episode_key(self.task_id, self.sample)

    @property
    def own_tests(self) -> tuple[str, ...]:
        """Those that were found or written for it, in the order of an evaluation's checks."""
        return (*self.examples, *(self.tests or ()))

    def with_trials(self, *trials: Trial) -> "Episode":
        return self.model_copy(update={"trials": trials})

    def with_last_trial(self, **changes: object) -> "Episode":
        return self.with_trials(*self.trials[:-1], self.trials[-1].model_copy(update=changes))


def episode_key(task_id: str, sample: int) -> str:
    return f"{sample}:{task_id}"


class Usage(Record):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """In dollars; None if the price of any call is unknown."""
    reasoning_tokens: int = 0
    """A part of `output_tokens`."""
    cached_tokens: int = 0
    """A part of `input_tokens`."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @classmethod
    def total(cls, parts: Iterable["Usage"]) -> "Usage":
        paid = [part for part in parts if part.calls]
        costs = [part.cost for part in paid if part.cost is not None]
        return cls(
            calls=sum(part.calls for part in paid),
            input_tokens=sum(part.input_tokens for part in paid),
            output_tokens=sum(part.output_tokens for part in paid),
            reasoning_tokens=sum(part.reasoning_tokens for part in paid),
            cached_tokens=sum(part.cached_tokens for part in paid),
            cost=round(sum(costs), 12) if paid and len(costs) == len(paid) else None,
        )


class ToolCall(Record):
    id: str
    name: str
    arguments: str
    send_back: dict[str, Any] = {}


class Reply(Record):
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    truncated: bool
    model: str
    """The name that the server gave."""
    usage: Usage
    estimated: bool = False
    """The server counted no tokens, so we guessed from the length."""
    reasoning: str = ""
    """What the server sent apart from the text. It is never graded."""
    logprobs: Any = None
    filtered: bool = False
    """A content filter blocked it, or the model refused."""
    send_back: dict[str, Any] = {}
    """Reasoning and its signatures, in fields that the provider needs in the conversation."""
    unsent: tuple[str, ...] = ()
    """Sampling settings that were left out, since the server refuses them."""

    @property
    def with_tool_calls(self) -> str:
        return self.text + "".join(f"\n{each.name}({each.arguments})" for each in self.tool_calls)

    def with_send_back(self, message: Message) -> Message:
        """The message that stands for this reply in a conversation, as its provider needs it."""
        restored, unmatched = self.send_back | message, list(self.tool_calls)
        calls = list(message.get("tool_calls") or ())
        for at, call in enumerate(calls):
            # Some servers give every call the same id, and sign only the first.
            if own := next((each for each in unmatched if each.id == call.get("id")), None):
                unmatched.remove(own)
                calls[at] = own.send_back | call
        return restored | {"tool_calls": calls} if calls else restored


class Call(Record):
    """One call of a model, or of a tool that might not answer the same way twice."""

    id: str
    step: str
    role: str
    digest: str
    at: float
    messages: list[Message]
    reply: Reply
