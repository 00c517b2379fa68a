"""`run.json` as a typed record."""

import json

import pytest

from mulligan.orchestrator.errors import InputError
from mulligan.orchestrator.storage.folder import LockedFolder, RunFolder
from support.interface import FIXTURES

RELEASED = sorted(FIXTURES.glob("**/run.json"))


def folder_with(tmp_path, record):
    (tmp_path / "run.json").write_text(json.dumps(record))
    return tmp_path


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.parent.name)
def test_a_released_record_is_written_back_whole(tmp_path, path):
    stored = json.loads(path.read_text()) | {"of_a_later_version": [1]}

    with LockedFolder(folder_with(tmp_path, stored)) as folder:
        folder.write_run_record(folder.existing_record())

    written = json.loads((tmp_path / "run.json").read_text())
    assert {name: written[name] for name in stored} == stored


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"size": {"tasks": "many", "samples": 1}}, r"is damaged \(size: tasks: "),
        ({"tasks": None}, r"is damaged \(tasks: "),
        ({"settings": ...}, r"is damaged \(settings: Field required"),
        ({"settings": {"window": -1}}, r"cannot read \(window: .* written by 0.1.0"),
        ({"settings": {"novel": 1}, "versions": ...}, r"cannot read \(novel"),
    ],
)
def test_a_damaged_record_is_refused_with_its_file_and_field(tmp_path, damage, cause):
    stored = json.loads(RELEASED[0].read_text()) | damage
    stored = {name: value for name, value in stored.items() if value is not ...}

    with pytest.raises(InputError, match=f"run.json .*({cause})"):
        RunFolder(folder_with(tmp_path, stored)).run_record()
