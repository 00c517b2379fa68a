"""Which of a task file's columns is which field, and what to suggest when one is missing."""

import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from mulligan.orchestrator.errors import InputError
from mulligan.orchestrator.formats.names import Names, closest
from mulligan.orchestrator.formats.rows import Row, UnreadableError
from mulligan.orchestrator.tasks import cells, shapes
from mulligan.orchestrator.terminal import some_of
from mulligan.workers.kinds.base import Kind

_MISSING = re.compile(r"the field `(\w+)` is missing")


def mapping_flag(field: str, column: str) -> str:
    return f"--field {shlex.quote(f'{field}={column}')}"


class Columns:
    def __init__(self, kinds: Iterable[Kind], mapped: Mapping[str, str]) -> None:
        kinds = list(kinds)
        self._known = known = {*shapes.OTHER_FIELDS, *shapes.BODIES}.union(
            *(it.fields for it in kinds)
        )
        self._is_ours = all(type(each).__module__.startswith("mulligan.") for each in kinds)
        for field in mapped.keys() - known if self._is_ours else ():
            hint = f"; did you mean {close}?" if (close := closest(field, known)) else ""
            raise InputError(f"--field: a task has no field `{field}`{hint}")
        self.names = Names(shapes.BODIES, known, mapped)
        self.seen: set[str] = set()
        self._mapped = mapped
        self._rows = 0

    def fields_of(self, row: Row) -> dict[str, Any]:
        """Rows of a table with no column of ids are numbered from 1."""
        self._rows += 1
        self.seen.update(row.fields)
        for field in self._mapped.keys() - self.seen if row.in_table else ():
            raise UnreadableError(row.line, self._no_such_column(field))
        fields = row.fields
        if self._is_ours:  # to which an empty cell is a field that the row does not have
            empty = {name for name in fields.keys() & self._known if fields[name] in (None, "")}
            fields = cells.typed({name: it for name, it in fields.items() if name not in empty})
        if row.in_table and self.seen.isdisjoint(shapes.IDS) and not shapes.benchmark_of(fields):
            return {"id": self._rows} | fields
        return fields

    def check_all_mapped(self) -> None:
        for field in self._mapped.keys() - self.seen:
            raise InputError(self._no_such_column(field))

    def hint(self, cause: str, row: Row) -> str:
        if not (missing := _MISSING.match(cause)) or (field := missing[1]) in self.seen:
            return ""
        if field in self._mapped:
            return f". {self._no_such_column(field)}"
        unused = [each for each in row.fields if not self.names.field_for(each)]
        if close := closest(field, unused):
            return f". Did you mean {mapping_flag(field, close)}?"
        return f". --field {field}=COLUMN can take it from {some_of(unused, 10)}" if unused else ""

    def _no_such_column(self, field: str) -> str:
        column = self._mapped[field]
        close = closest(column, self.seen)
        hint = f"did you mean `{close}`?" if close else f"it has {some_of(sorted(self.seen), 10)}"
        return f"--field: the file has no column `{column}`; {hint}"
