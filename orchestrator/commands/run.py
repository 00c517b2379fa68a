"""`mulligan run`: solve a task set."""

from pathlib import Path

import structlog

from mulligan.orchestrator.config import Config
from mulligan.orchestrator.console import Console
from mulligan.orchestrator.errors import InputError
from mulligan.orchestrator.execute import execute
from mulligan.orchestrator.plan import Plan
from mulligan.orchestrator.tasks.taskset import TaskSet
from mulligan.workers.settings import ROLES, Settings

log = structlog.get_logger()


def run(path: Path, config: Config) -> int:
    with Console(config.output) as console:
        check_models(config.settings)
        with TaskSet(path, config.settings) as tasks:
            return execute(Plan(tasks, config.settings), config.output, console)


def check_models(settings: Settings) -> None:
    if not all(settings.model_for(role).model for role in ROLES):
        raise InputError("name a model with --model")
    repeats = settings.samples > 1 or (settings.strategy == "retry" and settings.max_trials > 1)
    if repeats and settings.model_for("actor").temperature == 0:
        log.warning("at temperature 0, retries and samples will mostly repeat the first answer")
