"""The stages of a question. The gold answer tells the loop right or wrong, and nothing more."""

from collections.abc import Mapping
from typing import Any

from mulligan.workers import replies
from mulligan.workers.evaluators import JUDGE
from mulligan.workers.kinds.base import Kind, Signals, TaskError
from mulligan.workers.kinds.qa import matching, react
from mulligan.workers.kinds.qa.task import FIELDS, Gold, Question, read
from mulligan.workers.loop import Memory
from mulligan.workers.records import NOTHING, Attempt, Evaluation, Grade, Move, Trial
from mulligan.workers.search.library import Passage
from mulligan.workers.settings import Settings
from mulligan.workers.tools import Tools

GOLD = "gold_answer"
_NO_ANSWER = "The reply held no answer. End it with a line `Answer: <your answer>`."


class QuestionKind(Kind):
    task_type = Question
    key_type = Gold
    used_fields = FIELDS
    template_prefix = "qa"

    def read(self, row: Mapping[str, Any]) -> tuple[Question, Gold]:
        return read(row)

    def statement(self, task: Question) -> str:
        return task.question

    def masked(self, text: str, right: Attempt) -> str | None:
        if matching.normalised(right.answer) in ("yes", "no"):  # a second guess, not a repair
            return None
        return matching.masked(text, right.answer)

    def signals(self, task: Question, key: Gold, settings: Settings) -> Signals:
        if key.answer is None:
            if not (settings.names_a_judge or settings.steer == JUDGE):
                raise TaskError(
                    "the field `answer` is missing or empty. Without one, name a judge "
                    "(--judge-model or --rubric), or give --kind research"
                )
            return Signals(JUDGE, JUDGE)
        if settings.trial_limit == 1:
            return Signals(NOTHING, GOLD)
        return Signals(JUDGE if settings.steer == JUDGE else GOLD, GOLD)

    def calls_for_an_attempt(self, task: Question, settings: Settings) -> tuple[int, int]:
        return 1, settings.max_steps if task.pages or settings.corpus or settings.search else 1

    def act(self, task: Question, memory: Memory, tools: Tools) -> Attempt:
        library = tools.library()
        if task.pages and not library:
            from mulligan.workers.search.index import Index

            library = Index.build(Passage(title, title, text) for title, text in task.pages)
        if library:
            reader = react.Reader(library, [title for title, _ in task.pages])
            return react.answer(tools.prompt("qa_search", task=task, memory=memory), reader, tools)
        reply = tools.ask("actor", tools.prompt("qa_act", task=task, memory=memory))
        text = replies.final_text(reply.text).strip()
        answer, moves = replies.stated_answer(text), (Move(thought=text),)
        if answer or reply.truncated:
            return Attempt(
                answer=answer, defect="truncated" if reply.truncated else None, moves=moves
            )
        return Attempt(answer="", defect="no_answer", moves=moves, facts={"why": _NO_ANSWER})

    def evaluate(self, task: Question, attempt: Attempt, tools: Tools) -> Evaluation:
        if tools.episode.steered_by == JUDGE or _is_right(attempt, tools.key()):
            return Evaluation(passed=True, score=1.0)
        return Evaluation(passed=False, score=0.0, feedback="The answer is wrong.", reason="wrong")

    def grade(self, task: Question, trial: Trial, tools: Tools) -> Grade:
        gold, attempt = tools.key(), trial.attempt
        if gold.answer is None:
            return super().grade(task, trial, tools)
        correct = _is_right(attempt, gold)
        overlap = (
            0.0 if attempt.defect or gold.arithmetic else matching.f1(attempt.answer, gold.answer)
        )
        return Grade(
            correct=correct,
            reason=None if correct else attempt.defect or "wrong",
            metrics={"f1": max(overlap, correct)},
            group="yes_no" if matching.normalised(gold.answer) in ("yes", "no") else "other",
        )


def _is_right(attempt: Attempt, gold: Gold) -> bool:
    answer = matching.only_number(attempt.answer) if gold.arithmetic else attempt.answer
    return not attempt.defect and matching.matches(answer, str(gold.answer))
