"""`mulligan run`: solve a task set."""

from pathlib import Path

import structlog

from mulligan.orchestrator import estimate
from mulligan.orchestrator.config import Config
from mulligan.orchestrator.console import Console
from mulligan.orchestrator.corpus import Corpus
from mulligan.orchestrator.errors import OK, InputError
from mulligan.orchestrator.execute import execute
from mulligan.orchestrator.plan import Plan
from mulligan.orchestrator.tasks.taskset import TaskSet
from mulligan.orchestrator.templates import check_templates
from mulligan.orchestrator.terminal import inert
from mulligan.workers.search import web
from mulligan.workers.settings import Settings

log = structlog.get_logger()


def run(path: Path, config: Config, dry_run: bool) -> int:
    if dry_run:
        return rehearse(path, config)
    with Console(config.output) as console:
        check_models(config.settings)
        if config.settings.search and not (config.output.redis or web.key()):
            raise InputError(web.NO_KEY)
        with TaskSet(path, config.settings) as tasks:
            plan = Plan(tasks, config.settings)
            get_ready_to_solve(plan, config, console)
            return execute(plan, config.output, console)


def rehearse(path: Path, config: Config, *arms: Settings) -> int:
    with Console(config.output), TaskSet(path, config.settings) as tasks:
        check_models(config.settings)
        check_templates(config.settings.prompts, tasks.kind)
        for warning in tasks.warnings():
            log.warning(warning)
        print(inert(estimate.describe([Plan(tasks, each) for each in arms or [config.settings]])))
    return OK


def check_models(settings: Settings) -> None:
    if not all(settings.model_for(role).model for role in settings.roles):
        raise InputError("name a model with --model")
    retries = settings.strategy == "retry" and settings.max_trials > 1
    repeats = settings.samples > 1 or (retries and not settings.temperature_step)
    if repeats and settings.model_for("actor").temperature == 0:
        log.warning("at temperature 0, retries and samples will mostly repeat the first answer")


def get_ready_to_solve(plan: Plan, config: Config, console: Console) -> None:
    check_templates(config.settings.prompts, plan.tasks.kind)
    if config.settings.corpus:
        plan.corpus = Corpus(Path(config.settings.corpus).expanduser())
        plan.corpus.prepare(config.output.home_folder, console.say)
