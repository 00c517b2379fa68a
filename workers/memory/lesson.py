"""A lesson, and what it is worth."""

import hashlib
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, Field, NonNegativeInt

from mulligan.workers.records import Record

FORMAT = 1
LONGEST_TEXT = 1500

Trust = Literal["high", "low"]

_PRIOR = {"high": 0.6, "low": 0.4}
_PRIORS_WEIGHT = 4  # in episodes
_HARMFUL_BELOW = 0.2
_HALF_LIFE = timedelta(days=90)
_SUBJECT_KEPT = 2000


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def digest(text: str) -> str:
    """Blind to case and spacing."""
    return hashlib.sha256(" ".join(text.lower().split()).encode()).hexdigest()[:16]


def clipped(subject: str) -> str:
    """Both ends, since tasks of one set often share a long preamble."""
    text, half = " ".join(subject.split()), _SUBJECT_KEPT // 2
    return text if len(text) <= _SUBJECT_KEPT else f"{text[:half]} {text[-half:]}"


class Origin(Record):
    run: str = ""
    task: str = ""
    sample: int = 0
    subject: str = ""
    """The task in words."""
    digest: str = ""
    """Of the subject, before it was clipped."""


class Lesson(Record):
    id: Annotated[str, Field(pattern=r"^\w{1,64}$")]
    text: Annotated[str, Field(min_length=1, max_length=LONGEST_TEXT)]
    trust: Trust = "high"
    origins: tuple[Origin, ...] = ()
    shown: NonNegativeInt = 0
    helped: NonNegativeInt = 0
    hurt: NonNegativeInt = 0
    written: AwareDatetime
    useful: AwareDatetime
    """When it last helped, or was learned again."""
    compaction: NonNegativeInt = 0
    """The number of the compaction that made it out of `parts`."""
    parts: tuple["Lesson", ...] = ()

    @classmethod
    def new(cls, text: str, trust: Trust = "high", *origins: Origin) -> Self:
        at = now()
        return cls(id=digest(text), text=text, trust=trust, origins=origins, written=at, useful=at)

    @property
    def subjects(self) -> list[str]:
        """Those of the latest tasks that taught it."""
        return list(dict.fromkeys(each.subject for each in self.origins if each.subject))[-4:]

    @property
    def helpfulness(self) -> float:
        """The share of episodes that it helps, as far as that is known."""
        prior = _PRIOR[self.trust] * _PRIORS_WEIGHT
        return (self.helped + prior) / (self.helped + self.hurt + _PRIORS_WEIGHT)

    @property
    def is_harmful(self) -> bool:
        return self.helpfulness < _HARMFUL_BELOW

    def worth(self, at: datetime) -> float:
        """Age takes up to half of it."""
        idle = max((at - self.useful) / _HALF_LIFE, 0)
        return float(self.helpfulness * (1 + 0.5**idle) / 2)

    def came_from(self, task: Origin) -> bool:
        """By id or by wording, since benchmarks are both renumbered and reworded."""
        return any(task.task == each.task or task.digest == each.digest for each in self.origins)

    def confirmed_by(self, other: "Lesson") -> Self:
        return self.model_copy(
            update={
                "origins": tuple(dict.fromkeys((*self.origins, *other.origins))),
                "trust": "high" if "high" in (self.trust, other.trust) else "low",
                "useful": max(self.useful, other.useful),
            }
        )
