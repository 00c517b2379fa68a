import json

import pandas
import pytest
import yaml

from mulligan.orchestrator.tasks.taskset import TaskSet
from mulligan.workers.kinds.qa import matching

CHOICES = [
    {"id": "a", "question": "Where?", "choices": ["Oslo", "St. John's, NL"], "answer": "B"},
    {"id": "b", "question": "How many?", "choices": ["1", "2", "3"], "answer": "3"},
]
OBJECTS = [
    {"id": "a", "question": "Sum?", "answer": {"total": 12}, "schema": {"required": ["total"]}},
    {
        "id": "b",
        "question": "Who?",
        "answer": {"names": ["Ann"], "id": 7},
        "schema": {"type": "object"},
    },
]
WRITERS = {
    "jsonl": lambda rows, path: path.write_text("\n".join(map(json.dumps, rows))),
    "yaml": lambda rows, path: path.write_text(yaml.safe_dump(rows)),
    "csv": lambda rows, path: pandas.DataFrame(rows).to_csv(path, index=False),
    "parquet": lambda rows, path: pandas.DataFrame(rows).to_parquet(path),
}


@pytest.mark.parametrize("extension", WRITERS)
def test_choices_and_schemas_read_alike_from_every_format(tmp_path, extension):
    def read(rows):
        WRITERS[extension](rows, path := tmp_path / f"t.{extension}")
        with TaskSet(path) as tasks:
            return [tasks[each["id"]] for each in rows]

    assert [(list(each.task.choices), each.key.answer) for each in read(CHOICES)] == [
        (CHOICES[0]["choices"], "B"),
        (CHOICES[1]["choices"], "C"),
    ]
    for row, entry in zip(OBJECTS, read(OBJECTS), strict=True):
        assert entry.task.answer_schema == row["schema"]
        for other in OBJECTS:
            answer = json.dumps(other["answer"])
            assert matching.matches(answer, entry.key, entry.task, "json") == (other is row)


def test_choices_may_be_lines_of_a_cell_and_options_get_a_hint(tmp_path):
    (tmp_path / "t.csv").write_text(
        'question,choices,options,answer\nWhere?,"Oslo\nVik",,Vik\nWho?,,"[""x"", ""y""]",A\n'
    )

    with TaskSet(tmp_path / "t.csv") as tasks:
        assert (tasks["1"].task.choices, tasks["1"].key.answer) == (("Oslo", "Vik"), "B")
        assert "--field choices=options" in tasks.warnings()[0]
