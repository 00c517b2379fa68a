"""`mulligan completion`: a script for a shell."""

import argparse

import shtab

from mulligan.orchestrator import grammar
from mulligan.orchestrator.errors import OK

_PATHS = {
    **dict.fromkeys(("TASKS", "SAMPLES", "FILE", "PATH"), shtab.FILE),
    **dict.fromkeys(("DIR", "DIR_A", "DIR_B"), shtab.DIRECTORY),
}


def completion(shell: str) -> int:
    parser = grammar.parser()
    _mark_paths(parser)
    print(shtab.complete(parser, shell))
    return OK


def _mark_paths(parser: argparse.ArgumentParser) -> None:
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for command in action.choices.values():
                _mark_paths(command)
        elif action.metavar in _PATHS:
            vars(action)["complete"] = _PATHS[str(action.metavar)]
