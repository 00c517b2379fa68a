"""The stages of a question. The gold answer tells the loop right or wrong, and nothing more."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from mulligan.workers import prompts, replies
from mulligan.workers.kinds.protocol import Signals, TaskError, Tools
from mulligan.workers.kinds.qa.matching import matches
from mulligan.workers.loop import Memory
from mulligan.workers.records import (
    Attempt,
    Episode,
    Evaluation,
    Grade,
    Message,
    Pool,
    Record,
    Stage,
    Trial,
)
from mulligan.workers.settings import Settings

GOLD = "gold_answer"
_ANSWER = re.compile(r"\banswer[*_]{0,2} ?:[*_]{0,2}\s*(.+)", re.IGNORECASE)
_DEFECTS = {
    "no_answer": "The reply held no answer. End it with a line `Answer: <your answer>`.",
    "truncated": "The reply was cut off by the token limit. Reason more briefly.",
}


class Question(Record):
    question: str


class Gold(Record):
    answer: str


class QuestionKind:
    task_type = Question
    key_type = Gold
    fields = frozenset(["question", "answer"])

    def read(self, row: Mapping[str, Any]) -> tuple[Question, Gold]:
        return Question(question=_text(row, "question")), Gold(answer=_text(row, "answer"))

    def language(self, task: Question) -> None:
        return None

    def signals(self, task: Question, key: Gold, settings: Settings) -> Signals:
        return Signals(GOLD if settings.trial_limit > 1 else "nothing", GOLD)

    def pool(self, stage: Stage, episode: Episode) -> Pool | None:
        return "model" if stage in ("act", "reflect") else None

    def write_tests(self, task: Question, tools: Tools) -> tuple[str, ...]:
        return ()

    def act(self, task: Question, memory: Memory, settings: Settings, tools: Tools) -> Attempt:
        reply = tools.ask("actor", prompts.render("qa_act", task=task, memory=memory))
        text = replies.final_text(reply.text).strip()
        answer = ["", *_ANSWER.findall(text)][-1].strip(" *`")
        defect = "truncated" if reply.truncated else None if answer else "no_answer"
        return Attempt.model_validate({"answer": answer, "defect": defect, "working": text})

    def evaluate(
        self, task: Question, episode: Episode, tools: Tools, fetch_key: Callable[[], Gold]
    ) -> Evaluation:
        attempt = episode.trials[-1].attempt
        if attempt.defect:
            advice = _DEFECTS[attempt.defect]
            return Evaluation(passed=False, score=0.0, feedback=advice, reason=attempt.defect)
        if matches(attempt.answer, fetch_key().answer):
            return Evaluation(passed=True, score=1.0)
        return Evaluation(passed=False, score=0.0, feedback="The answer is wrong.", reason="wrong")

    def reflection_prompt(self, task: Question, memory: Memory) -> list[Message]:
        return prompts.render("qa_reflect", task=task, memory=memory)

    def grade(
        self,
        task: Question,
        episode: Episode,
        trial: Trial,
        tools: Tools,
        fetch_key: Callable[[], Gold],
    ) -> Grade:
        assert trial.evaluation
        return Grade(correct=trial.evaluation.passed, reason=trial.evaluation.reason)


def _text(row: Mapping[str, Any], field: str) -> str:
    value = row.get(field)
    if value is None or not str(value).strip():
        raise TaskError(f"the field `{field}` is missing or empty")
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise TaskError(f"`{field}` must be text or a number")
    return str(value).strip()
