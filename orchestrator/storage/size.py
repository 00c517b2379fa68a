"""How many episodes a run has."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Size:
    tasks: int
    samples: int
    exceptions: dict[str, int] = field(default_factory=dict)
    """The tasks that have another number of samples."""

    @property
    def episodes(self) -> int:
        return (self.tasks - len(self.exceptions)) * self.samples + sum(self.exceptions.values())

    @property
    def fewest_samples(self) -> int:
        usual = [self.samples] * (self.tasks > len(self.exceptions))
        return min([*usual, *self.exceptions.values()], default=1)

    def samples_of(self, task_id: str) -> int:
        return self.exceptions.get(task_id, self.samples)
