"""The stages. Each takes an episode's record and returns it one step further on."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mulligan.workers import evaluators, replies
from mulligan.workers.kinds.base import Kind
from mulligan.workers.loop import recall, starts_afresh
from mulligan.workers.memory import learning
from mulligan.workers.records import Episode, Grade, Stage, Trial
from mulligan.workers.tools import Tools

MAY_SEE_KEY = ("evaluate", "grade")
_NOT_GRADED: Any = {"reflection": True, "fresh": True, "evaluation": {"feedback", "checks"}}


def write_tests(kind: Kind, task: Any, episode: Episode, tools: Tools) -> Episode:
    examples = kind.tests_in_prompt(task) if episode.loop == "doubting" else ()
    return episode.model_copy(update={"examples": examples, "tests": kind.write_tests(task, tools)})


def act(kind: Kind, task: Any, episode: Episode, tools: Tools) -> Episode:
    trials, settings = episode.trials, tools.settings
    lessons = trials[0].lessons if trials else learning.lessons_for(kind, task, tools)
    memory = replace(recall(episode, settings), lessons=tuple(each.text for each in lessons))
    attempt, fresh = kind.act(task, memory, tools), starts_afresh(episode, settings)
    return episode.with_trials(*trials, Trial(attempt=attempt, fresh=fresh, lessons=lessons))


def reflect(kind: Kind, task: Any, episode: Episode, tools: Tools) -> Episode:
    prompt = kind.reflection_prompt(task, recall(episode, tools.settings), tools)
    reply = tools.ask("reflector", prompt)
    return episode.with_last_trial(reflection=replies.reflection(reply.text))


def grade(kind: Kind, task: Any, episode: Episode, tools: Tools) -> Episode:
    """Grade every distinct attempt. Which one is handed in does not depend on it."""
    grades: dict[str, Grade] = {}
    graded = []
    for trial in episode.trials:
        identity = trial.model_dump_json(exclude=_NOT_GRADED)
        if identity not in grades:
            grades[identity] = kind.grade(task, trial, tools)
        graded.append(trial.model_copy(update={"grade": grades[identity]}))
    return episode.with_trials(*graded)


STAGES: dict[Stage, Callable[[Kind, Any, Episode, Tools], Episode]] = {
    "tests": write_tests,
    "act": act,
    "evaluate": evaluators.evaluate,
    "reflect": reflect,
    "learn": learning.learn,
    "grade": grade,
}
