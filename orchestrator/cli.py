"""The command line. Each command imports what it needs, so that `--help` answers at once."""

import argparse
import io
import os
import pkgutil
import signal
import sys
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

from mulligan import __version__
from mulligan.orchestrator import options, terminal
from mulligan.orchestrator.errors import FAILED, Interrupted, UserError
from mulligan.workers.quick_imports import import_without_rich


def main() -> NoReturn:
    arguments = _parser().parse_args()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        code = _dispatch(arguments)
        sys.stdout.flush()
    except Interrupted as interruption:
        code = interruption.exit_code
    except BrokenPipeError:  # as in `mulligan show ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 128 + signal.SIGPIPE
    except (UserError, OSError) as error:
        log_format = getattr(arguments, "log_format", None) or os.environ.get("MULLIGAN_LOG_FORMAT")
        terminal.print_error(str(error), as_json=log_format == "json")
        code = error.exit_code if isinstance(error, UserError) else FAILED
    sys.exit(code)


def _interrupt(number: int, _frame: FrameType | None) -> NoReturn:
    raise Interrupted(number)


def _dispatch(arguments: argparse.Namespace) -> int:
    """Call the command's function with those arguments that it names."""
    import_without_rich("structlog")
    function = pkgutil.resolve_name(f"mulligan.orchestrator.commands.{arguments.command}")
    values = dict(vars(arguments))
    if "config" in values:
        from mulligan.orchestrator import config

        values["config"] = config.load(values, os.environ)
        arguments.log_format = values["config"].output.log_format
    return int(function(*(values[name] for name in arguments.takes)))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mulligan",
        description="Reflexion at batch scale: try, evaluate, reflect, try again.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"mulligan {__version__}")
    top = parser.add_subparsers(metavar="COMMAND", required=True)

    def add(
        function: str, usage: str, summary: str, takes: str, groups: str = "", under: Any = top
    ) -> None:
        """`function` is named after its command, perhaps with more words after an underscore."""
        name = function.rpartition(":")[2].partition("_")[0]
        words = ["mulligan", "" if under is top else "memory", name, usage, "[options]"]
        command = under.add_parser(
            name,
            help=summary,
            description=summary,
            usage=" ".join(filter(None, words)),
            allow_abbrev=False,
        )
        command.set_defaults(command=function, takes=takes.split())
        for each in takes.split():
            spelling, details = _ARGUMENTS[each]
            command.add_argument(spelling, **details)
        for title in groups.split():
            group = command.add_argument_group(title)
            for option in options.GROUPS[title]:
                group.add_argument(option.flag, metavar=option.metavar, help=option.help)

    ablating = (
        "model server waits kind loop acting evaluators memory namespace retrieval pace limits "
        "sandbox tasks logs"
    )
    solving = f"strategy {ablating} cap"
    add(
        "run:run",
        "TASKS --model MODEL --out DIR",
        "solve a task set; the same command again resumes it",
        "task_file config",
        f"folder fleet {solving}",
    )
    add(
        "grade:grade",
        "TASKS SAMPLES --out DIR",
        "grade ready-made answers; calls no model",
        "task_file samples_file config",
        "folder fleet pace sandbox tasks logs",
    )
    add(
        "check:check",
        "TASKS",
        "say what a task file holds; calls no model",
        "task_file config json references",
        "kind evaluators sandbox tasks",
    )
    add("show:show", "DIR ID", "show one task's trials", "folder id prompts")
    add(
        "compare:compare",
        "DIR_A [DIR_B]",
        "compare two runs task by task, or the arms of an ablation",
        "first second json",
    )
    add(
        "ablate:ablate",
        "TASKS --model MODEL --out DIR",
        "run several strategies from the same first attempts",
        "task_file config arms",
        f"folder fleet {ablating}",
    )
    add(
        "merge:merge",
        "DIR... --out DIR",
        "join the shards of one run",
        "folders config",
        "folder logs",
    )
    add("prompts:prompts", "DIR", "copy a kind's prompts, to edit them", "templates config", "kind")
    add("doctor:doctor", "", "say what works here, and how to fix the rest", "config", "sandbox")
    add(
        "worker:worker",
        "--redis URL",
        "serve a fleet's runs until stopped",
        "config",
        "fleet worker server sandbox logs",
    )
    add(
        "submit:submit",
        "TASKS --model MODEL --redis URL",
        "start a run on a fleet, print its id, and leave",
        "task_file config",
        f"fleet {solving}",
    )
    add(
        "status:status",
        "[RUN] --redis URL",
        "show a fleet's runs and workers",
        "any_run config json",
        "fleet",
    )
    add(
        "wait:wait",
        "RUN --redis URL --out DIR",
        "collect a submitted run, until it ends",
        "run config",
        "folder fleet logs",
    )
    add("control:cancel", "RUN --redis URL", "stop a run on a fleet", "run config", "fleet")
    add(
        "control:resume",
        "RUN --redis URL",
        "let a stopped run go on, perhaps with new limits",
        "run config",
        "fleet server waits pace limits",
    )
    add("control:delete", "RUN --redis URL", "remove a run from Redis", "run config force", "fleet")

    summary = "list, search, export, import, forget or compact shared lessons"
    memory = top.add_parser("memory", help=summary, description=summary)
    actions = memory.add_subparsers(metavar="ACTION", required=True)
    for function, usage, summary, takes, groups in (
        ("list_all", "", "every lesson, the most useful first", "config json", ""),
        (
            "search",
            "QUERY",
            "lessons that are like a text",
            "query config json",
            "retrieval server",
        ),
        ("export", "[FILE]", "write the lessons as JSONL", "export_file config", ""),
        (
            "import_file",
            "FILE",
            "add an export, or lines with a `text`",
            "lesson_file config",
            "cap",
        ),
        ("forget", "ID...", "remove lessons for good", "lesson_ids config all", ""),
        ("compact", "--model MODEL", "merge related lessons", "config undo", "model server waits"),
    ):
        add(f"memory:{function}", usage, summary, takes, f"namespace fleet {groups}", actions)
    return parser


def _switch(meaning: str) -> dict[str, Any]:
    return {"action": "store_true", "help": meaning}


_ARGUMENTS: dict[str, tuple[str, dict[str, Any]]] = {
    "task_file": ("task_file", {"metavar": "TASKS", "type": Path, "help": "a task file"}),
    "samples_file": (
        "samples_file",
        {"metavar": "SAMPLES", "type": Path, "help": "answers, or a run folder"},
    ),
    "folder": ("folder", {"metavar": "DIR", "type": Path, "help": "a run folder"}),
    "folders": ("folders", {"metavar": "DIR", "type": Path, "nargs": "+", "help": "the shards"}),
    "templates": ("templates", {"metavar": "DIR", "type": Path, "help": "where to put them"}),
    "first": ("first", {"metavar": "DIR_A", "type": Path, "help": "a run, or an ablation"}),
    "second": ("second", {"metavar": "DIR_B", "type": Path, "nargs": "?", "help": "another run"}),
    "arms": (
        "--arms",
        {"metavar": "A,B", "help": "of single, retry, last-attempt, reflexion (default) and paper"},
    ),
    "query": ("query", {"metavar": "QUERY", "help": "some words, or a task"}),
    "export_file": (
        "export_file",
        {"metavar": "FILE", "type": Path, "nargs": "?", "help": "default: standard output"},
    ),
    "lesson_file": ("lesson_file", {"metavar": "FILE", "type": Path, "help": "lessons"}),
    "lesson_ids": ("lesson_ids", {"metavar": "ID", "nargs": "*", "help": "as `list` shows it"}),
    "all": ("--all", _switch("every lesson of the namespace")),
    "undo": ("--undo", _switch("restore what the latest compaction merged")),
    "id": ("id", {"metavar": "ID", "help": "a task's id"}),
    "run": ("run", {"metavar": "RUN", "help": "the id that `submit` printed"}),
    "any_run": ("any_run", {"metavar": "RUN", "nargs": "?", "help": "only this run"}),
    "json": ("--json", _switch("print JSON")),
    "prompts": ("--prompts", _switch("also every prompt and reply")),
    "force": ("--force", _switch("even with results that no folder holds")),
    "references": (
        "--references",
        _switch("name the tasks whose reference fails, or whose tests pass an empty answer"),
    ),
    "config": (
        "--config",
        {
            "metavar": "FILE",
            "help": "options from TOML. A flag comes first, then a MULLIGAN_* variable, then this",
        },
    ),
}
