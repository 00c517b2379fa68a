"""The stages. Each takes an episode's record and returns it one step further on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mulligan.workers import replies
from mulligan.workers.kinds.protocol import Kind, Tools
from mulligan.workers.loop import recall
from mulligan.workers.records import Attempt, Episode, Grade, Record, Stage, Trial
from mulligan.workers.settings import Settings


@dataclass(frozen=True)
class Context:
    kind: Kind[Any, Any]
    task: Record
    settings: Settings
    tools: Tools
    fetch_key: Callable[[], Record]


def write_tests(episode: Episode, context: Context) -> Episode:
    tests = context.kind.write_tests(context.task, context.tools)
    return episode.model_copy(update={"tests": tests})


def act(episode: Episode, context: Context) -> Episode:
    memory = recall(episode, context.settings)
    attempt = context.kind.act(context.task, memory, context.settings, context.tools)
    return episode.with_trials(*episode.trials, Trial(attempt=attempt))


def evaluate(episode: Episode, context: Context) -> Episode:
    evaluation = context.kind.evaluate(context.task, episode, context.tools, context.fetch_key)
    return episode.with_last_trial(evaluation=evaluation)


def reflect(episode: Episode, context: Context) -> Episode:
    prompt = context.kind.reflection_prompt(context.task, recall(episode, context.settings))
    reply = context.tools.ask("reflector", prompt)
    return episode.with_last_trial(reflection=replies.reflection(reply.text))


def grade(episode: Episode, context: Context) -> Episode:
    """Grade every distinct attempt. Which one is handed in does not depend on it."""
    grades: dict[Attempt, Grade] = {}
    for trial in episode.trials:
        if trial.attempt not in grades:
            verdict = context.kind.grade(
                context.task, episode, trial, context.tools, context.fetch_key
            )
            grades[trial.attempt] = verdict
    graded = (trial.model_copy(update={"grade": grades[trial.attempt]}) for trial in episode.trials)
    return episode.with_trials(*graded)


STAGES: dict[Stage, Callable[[Episode, Context], Episode]] = {
    "tests": write_tests,
    "act": act,
    "evaluate": evaluate,
    "reflect": reflect,
    "grade": grade,
}
