"""`mulligan run`: solve a task set."""

from pathlib import Path

import structlog

from mulligan.orchestrator.config import Config
from mulligan.orchestrator.console import Console
from mulligan.orchestrator.errors import InputError
from mulligan.orchestrator.execute import execute
from mulligan.orchestrator.plan import Plan
from mulligan.orchestrator.tasks.taskset import TaskSet
from mulligan.workers.settings import ROLES

log = structlog.get_logger()


def run(path: Path, config: Config) -> int:
    settings = config.settings
    if not all(settings.model_for(role).model for role in ROLES):
        raise InputError("name a model with --model")
    with Console(config.output) as console, TaskSet(path, settings.kind) as tasks:
        plan = Plan(tasks, settings)
        repeats = settings.samples > 1 or (settings.strategy == "retry" and settings.max_trials > 1)
        if repeats and settings.model_for("actor").temperature == 0:
            log.warning("at temperature 0, retries and samples will mostly repeat the first answer")
        return execute(plan, config.output.out, console)
