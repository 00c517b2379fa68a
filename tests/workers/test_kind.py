import pytest
from pydantic import Field

from mulligan import InputError, Kind, Record, Task
from mulligan.orchestrator.tasks.taskset import TaskSet
from mulligan.workers import kinds
from mulligan.workers.settings import Settings


class Riddle(Task):
    level: int = 1


class Solution(Record):
    year: float = Field(alias="born")
    margin: int = 5


class Riddles(Kind):
    task_type, key_type = Riddle, Solution

    def evaluate(self, task, attempt, tools):
        raise NotImplementedError


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(kinds, "load", lambda _: Riddles())

    def read(row):
        (tmp_path / "t.csv").write_text(f"prompt,level,born,margin,topic\n{row}\n")
        with TaskSet(tmp_path / "t.csv", Settings(kind="mine:Riddles")) as tasks:
            return tasks["1"]

    return read


def test_a_row_fills_a_kinds_own_types(read):
    entry = read("Who?,2,1900,,art")

    assert entry.task == Riddle(prompt="Who?", level=2, fields={"topic": "art"})
    assert (entry.key.year, entry.key.margin, entry.extra) == (1900, 5, '{"topic": "art"}')


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (",1,1900,,", "`prompt` is missing"),
        ("Who?,1,,,", "`born` is missing"),
        ("Who?,1,inf,,", "year"),
    ],
)
def test_a_row_that_does_not_fit_them_is_named(read, row, cause):
    with pytest.raises(InputError, match=f"(?s)t.csv:2: .*{cause}"):
        read(row)
