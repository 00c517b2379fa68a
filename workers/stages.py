"""The stages. Each takes an episode's record and returns it one step further on."""

from collections.abc import Callable
from typing import Any

from mulligan.workers import evaluators, replies
from mulligan.workers.kinds.base import Kind
from mulligan.workers.loop import recall
from mulligan.workers.records import Episode, Grade, Stage, Trial
from mulligan.workers.tools import Tools

MAY_SEE_KEY = ("evaluate", "grade")


def write_tests(kind: Kind, task: Any, episode: Episode, tools: Tools) -> Episode:
    return episode.model_copy(update={"tests": kind.write_tests(task, tools)})


def act(kind: Kind, task: Any, episode: Episode, tools: Tools) -> Episode:
    attempt = kind.act(task, recall(episode, tools.settings), tools)
    return episode.with_trials(*episode.trials, Trial(attempt=attempt))


def reflect(kind: Kind, task: Any, episode: Episode, tools: Tools) -> Episode:
    prompt = kind.reflection_prompt(task, recall(episode, tools.settings), tools)
    reply = tools.ask("reflector", prompt)
    return episode.with_last_trial(reflection=replies.reflection(reply.text))


def grade(kind: Kind, task: Any, episode: Episode, tools: Tools) -> Episode:
    """Grade every distinct attempt. Which one is handed in does not depend on it."""
    grades: dict[str, Grade] = {}
    graded = []
    for trial in episode.trials:
        identity = trial.model_dump_json(exclude={"reflection"})
        if identity not in grades:
            grades[identity] = kind.grade(task, trial, tools)
        graded.append(trial.model_copy(update={"grade": grades[identity]}))
    return episode.with_trials(*graded)


STAGES: dict[Stage, Callable[[Kind, Any, Episode, Tools], Episode]] = {
    "tests": write_tests,
    "act": act,
    "evaluate": evaluators.evaluate,
    "reflect": reflect,
    "grade": grade,
}
