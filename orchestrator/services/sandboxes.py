"""Opens a sandbox for a task set, or tells the user how to get one."""

import contextlib
from collections.abc import Iterable, Iterator
from textwrap import indent

from mulligan.orchestrator.errors import InputError
from mulligan.orchestrator.running.plan import Plan
from mulligan.orchestrator.tasks.imports import note_imports
from mulligan.orchestrator.tasks.taskset import Entry
from mulligan.sandbox import Sandbox, SandboxError, imports
from mulligan.sandbox.backend import HOW_TO_GET_ONE, Notify, SetUpError
from mulligan.workers.settings import Settings


@contextlib.contextmanager
def open_sandbox(languages: list[str], settings: Settings, notify: Notify) -> Iterator[Sandbox]:
    try:
        with Sandbox(settings.sandbox_options(languages), notify) as sandbox:
            yield sandbox
    except SetUpError as error:
        raise InputError(str(error)) from error
    except SandboxError as error:
        raise InputError(
            f"no sandbox works for {' and '.join(languages)}, and code never runs without one.\n"
            f"{indent(str(error), '  ')}\n{HOW_TO_GET_ONE}"
        ) from error


def check_sandbox(plan: Plan, notify: Notify) -> dict[str, str] | None:
    """Describes the plan's sandbox, if it needs one. Raises InputError unless it works, and has
    what the tests import."""
    if not plan.languages:
        return None
    with open_sandbox(plan.languages, plan.settings, notify) as sandbox:
        facts = sandbox.describe()
        imports.require(sandbox, plan.modules)
        return facts


def check_imports(sandbox: Sandbox, entries: Iterable[Entry]) -> None:
    """For tasks that have no plan. Call it within `open_sandbox`, which reports its failure."""
    needs = imports.Needs()
    for entry in entries:
        note_imports(needs, entry)
    imports.require(sandbox, needs.listed())
