"""What an environment must do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Observation:
    text: str
    score: float = 0.0
    """How much of the task is done so far, from 0 to 1."""
    won: bool = False
    over: bool = False
    """The game cannot go on. This alone is no success."""


class Environment(ABC):
    """Made anew for each trial, with the task's `options` as keyword arguments.

    After a crash the same actions are played again, so the same seed must give the same game.
    """

    commands: Sequence[str] = ()
    """The forms that commands take, for the prompt. It is read after `reset`."""

    @abstractmethod
    def reset(self, seed: int) -> str:
        """The opening text."""

    @abstractmethod
    def step(self, action: str) -> Observation: ...

    def close(self) -> None:  # noqa: B027
        """Called when the trial ends, however it does."""
