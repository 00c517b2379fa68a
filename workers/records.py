"""What is known of an episode. These are stored, in Redis and in the run folder."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, ConfigDict

Stage = Literal["tests", "act", "evaluate", "reflect", "grade"]
Pool = Literal["model", "sandbox"]
Message = dict[str, str]  # role and content


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Attempt(Record):
    answer: str
    defect: Literal["no_code", "truncated", "no_answer"] | None = None
    """Set if the reply cannot count as an answer, whatever it holds."""
    working: str = ""
    """How the actor came to the answer, where the answer alone does not show it."""


class Evaluation(Record):
    """The verdict that steers the loop."""

    passed: bool
    score: float
    feedback: str = ""
    reason: str | None = None
    checked: bool = True
    """False if there was nothing to check the attempt with, and so nothing to learn."""


class Grade(Record):
    """The final verdict on one attempt. It says no more, so that hidden tests stay hidden."""

    correct: bool
    reason: str | None = None
    parts: dict[str, bool] = {}
    """For sets of tests that are reported apart: whether each, and those before it, passed."""


class Trial(Record):
    attempt: Attempt
    evaluation: Evaluation | None = None
    reflection: str | None = None
    grade: Grade | None = None


class Episode(Record):
    task_id: str
    sample: int
    steered_by: str
    graded_by: str
    tests: tuple[str, ...] | None = ()
    """The tests that the model wrote; None while it has yet to."""
    trials: tuple[Trial, ...] = ()

    @property
    def key(self) -> str:
        return episode_key(self.task_id, self.sample)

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

    @classmethod
    def total(cls, parts: Iterable["Usage"]) -> "Usage":
        paid = [part for part in parts if part.calls]
        costs = [part.cost for part in paid if part.cost is not None]
        return cls(
            calls=sum(part.calls for part in paid),
            input_tokens=sum(part.input_tokens for part in paid),
            output_tokens=sum(part.output_tokens for part in paid),
            cost=round(sum(costs), 12) if paid and len(costs) == len(paid) else None,
        )


class Reply(Record):
    text: str
    truncated: bool
    model: str
    """The name that the server gave."""
    usage: Usage
    estimated: bool = False
    """The server counted no tokens, so we guessed from the length."""


class Call(Record):
    """One paid call, as the journal keeps it."""

    id: str
    step: str
    role: str
    digest: str
    at: float
    messages: list[Message]
    reply: Reply
