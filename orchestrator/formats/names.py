"""The names of a row's fields, however a file spells them."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from mulligan.workers.kinds.base import TaskError

_OTHER_WORDS = {
    "prompt": ("description", "instruction", "instructions", "problem", "task", "text", "input"),
    "id": ("name", "key", "number", "no", "identifier", "slug", "uid"),
    "answer": ("target", "gold", "label", "expected", "output", "solution"),
    "entry_point": ("function", "functionname"),
    "tests": ("testcases", "checks", "asserts", "assertions"),
    "hidden_tests": ("hidden", "private", "secret"),
}


@lru_cache(1000)
def _plain(name: str) -> str:
    """`Entry Point`, `entry-point` and `entryPoint` are one name. `_id` is another than `id`."""
    return re.sub(r"(?<=.)[\s_-]", "", unicodedata.normalize("NFKC", name).strip().lower())


class Names:
    """`bodies` are the fields of which a row must have one. `mapped` gives a field's column."""

    def __init__(
        self, bodies: Iterable[str], others: Iterable[str] = (), mapped: Mapping[str, str] = {}
    ) -> None:
        self._bodies = set(bodies)
        self._mapped = {_plain(column): field for field, column in mapped.items()}
        self._known = {_plain(each): each for each in (*self._bodies, *others)} | self._mapped

    def field_for(self, column: str) -> str | None:
        return self._known.get(_plain(column))

    def is_row(self, value: Any) -> bool:
        return isinstance(value, dict) and any(self.field_for(it) in self._bodies for it in value)

    def renamed(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Raises TaskError. A column that gives way to a mapped one is kept under another name."""
        renamed: dict[str, Any] = {}
        for column, value in fields.items():
            field = self.field_for(column) or column
            if _plain(column) not in self._mapped:
                if field in self._mapped.values():
                    field = f"original_{field}"
                elif field in fields and not field.endswith("tests"):
                    field = column
            if field in renamed:
                raise TaskError(f"two columns mean `{field}`: rename `{column}`")
            renamed[field] = value
        return renamed


def closest(wanted: str, columns: Iterable[str]) -> str | None:
    plain = {_plain(each): each for each in columns}
    close = difflib.get_close_matches(_plain(wanted), plain, 1, 0.7)
    close += [each for each in plain if len(wanted) > 2 and _plain(wanted) in each]
    others = _OTHER_WORDS.get(wanted, ())
    close += [each for each in others if each in plain]
    close += [each for word in others if len(word) > 5 for each in plain if word in each]
    return plain[close[0]] if close else None
