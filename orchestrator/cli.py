"""The command line. Each command imports what it needs, so that `--help` answers at once."""

import argparse
import io
import os
import signal
import sys
from pathlib import Path
from types import FrameType
from typing import NoReturn

from mulligan import __version__
from mulligan.orchestrator import options, terminal
from mulligan.orchestrator.errors import FAILED, Interrupted, UserError


def main() -> NoReturn:
    arguments = _parser().parse_args()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        code = arguments.command(arguments)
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


def _run(arguments: argparse.Namespace) -> int:
    from mulligan.orchestrator import config, run

    chosen = config.load(vars(arguments), os.environ)
    arguments.log_format = chosen.output.log_format
    return run.run(arguments.tasks, chosen)


def _grade(arguments: argparse.Namespace) -> int:
    from mulligan.orchestrator import config, grade

    chosen = config.load(vars(arguments), os.environ)
    arguments.log_format = chosen.output.log_format
    return grade.grade(arguments.tasks, arguments.samples_file, chosen)


def _check(arguments: argparse.Namespace) -> int:
    from mulligan.orchestrator import check, config

    settings = config.load(vars(arguments), os.environ).settings
    return check.check(arguments.tasks, settings, arguments.json, arguments.references)


def _show(arguments: argparse.Namespace) -> int:
    from mulligan.orchestrator import show

    return show.show(arguments.folder, arguments.id, arguments.prompts)


def _doctor(arguments: argparse.Namespace) -> int:
    from mulligan.orchestrator import config, doctor

    return doctor.doctor(config.load(vars(arguments), os.environ).settings)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mulligan",
        description="Reflexion at batch scale: try, evaluate, reflect, try again.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"mulligan {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def add(name: str, summary: str, usage: str | None = None) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=summary, usage=usage, allow_abbrev=False
        )

    run = add(
        "run",
        "solve a task set; the same command again resumes it",
        "mulligan run TASKS --model MODEL --out DIR [options]",
    )
    run.set_defaults(command=_run)
    run.add_argument("tasks", metavar="TASKS", type=Path, help="a task file")
    _add_options(run, *options.GROUPS)

    grade = add(
        "grade",
        "grade ready-made answers; calls no model",
        "mulligan grade TASKS SAMPLES --out DIR [options]",
    )
    grade.set_defaults(command=_grade)
    grade.add_argument("tasks", metavar="TASKS", type=Path, help="a task file")
    grade.add_argument(
        "samples_file", metavar="SAMPLES", type=Path, help="answers, or a run folder"
    )
    _add_options(grade, "output", "pace", "sandbox", "tasks")

    check = add("check", "say what a task file holds; calls no model")
    check.set_defaults(command=_check)
    check.add_argument("tasks", metavar="TASKS", type=Path, help="a task file")
    check.add_argument("--json", action="store_true", help="print one JSON object")
    check.add_argument(
        "--references",
        action="store_true",
        help="name the tasks whose reference fails, or whose tests pass an empty answer",
    )
    _add_options(check, "sandbox", "tasks")

    show = add("show", "show one task's trials")
    show.set_defaults(command=_show)
    show.add_argument("folder", metavar="DIR", type=Path, help="a run folder")
    show.add_argument("id", metavar="ID", help="a task's id")
    show.add_argument("--prompts", action="store_true", help="also every prompt and reply")

    doctor = add("doctor", "say what works on this machine, and how to fix the rest")
    doctor.set_defaults(command=_doctor)
    _add_options(doctor, "sandbox")
    return parser


def _add_options(parser: argparse.ArgumentParser, *groups: str) -> None:
    parser.add_argument(
        "--config",
        metavar="FILE",
        help="options from TOML. A flag comes first, then a MULLIGAN_* variable, then the file",
    )
    for title in groups:
        group = parser.add_argument_group(title)
        for option in options.GROUPS[title]:
            group.add_argument(option.flag, metavar=option.metavar, help=option.help)
