"""The stages of a code task."""

from collections.abc import Mapping
from typing import Any

from mulligan.sandbox.types import Job
from mulligan.workers import prompts
from mulligan.workers.kinds.code import extract, feedback, generated
from mulligan.workers.kinds.code.task import FIELDS, CodeKey, CodeTask, read
from mulligan.workers.kinds.protocol import Signals, Tools
from mulligan.workers.loop import Memory
from mulligan.workers.records import (
    Attempt,
    Episode,
    Evaluation,
    Grade,
    Message,
    Pool,
    Stage,
    Trial,
)
from mulligan.workers.settings import Settings

HIDDEN, GIVEN, GENERATED, NOTHING = "hidden_tests", "given_tests", "generated_tests", "nothing"
_EXAMPLE_CHARACTERS = 2000


class CodeKind:
    task_type = CodeTask
    key_type = CodeKey
    fields = FIELDS

    def read(self, row: Mapping[str, Any]) -> tuple[CodeTask, CodeKey]:
        return read(row)

    def signals(self, task: CodeTask, key: CodeKey, settings: Settings) -> Signals:
        grader = HIDDEN if key.hidden_tests else GIVEN if task.tests else None
        if task.tests and settings.tests != "generated":
            return Signals(GIVEN, grader or GIVEN)
        # With one trial there is nothing to steer, so tests would be paid for and change nothing.
        if settings.tests == "given" or (settings.trial_limit == 1 and grader):
            return Signals(NOTHING, grader or NOTHING)
        return Signals(GENERATED, grader or GENERATED, writes_tests=True)

    def pool(self, stage: Stage, episode: Episode) -> Pool | None:
        if stage == "evaluate":
            has_tests = episode.steered_by == GIVEN or episode.tests
            return "sandbox" if has_tests and not episode.trials[-1].attempt.defect else None
        if stage == "grade":
            return None if episode.graded_by == episode.steered_by else "sandbox"
        return "model"

    def write_tests(self, task: CodeTask, tools: Tools) -> tuple[str, ...]:
        prompt = prompts.render("code_tests", task=task, count=generated.MOST_TESTS)
        return generated.usable_tests(tools.ask("tests", prompt), task)

    def act(self, task: CodeTask, memory: Memory, settings: Settings, tools: Tools) -> Attempt:
        examples = [] if settings.tests == "generated" else _examples(task.tests)
        reply = tools.ask(
            "actor", prompts.render("code_act", task=task, examples=examples, memory=memory)
        )
        code = extract.answer(reply.text, task)
        defect = "truncated" if reply.truncated else None if code else "no_code"
        return Attempt.model_validate({"answer": code, "defect": defect})

    def evaluate(self, task: CodeTask, episode: Episode, tools: Tools) -> Evaluation:
        attempt = episode.trials[-1].attempt
        if attempt.defect:
            advice = feedback.DEFECTS[attempt.defect]
            return Evaluation(passed=False, score=0.0, feedback=advice, reason=attempt.defect)
        tests = task.tests if episode.steered_by == GIVEN else episode.tests
        if not tests:
            wrote_none = episode.steered_by == GENERATED
            cause = "the model wrote no usable test" if wrote_none else "there is no visible test"
            return Evaluation(
                passed=False,
                score=0.0,
                feedback=f"Not checked: {cause}.",
                reason="no_tests",
                checked=False,
            )
        return feedback.from_report(tools.run(_job(task, attempt, tests, explain=True)), tests)

    def reflection_prompt(self, task: CodeTask, memory: Memory) -> list[Message]:
        return prompts.render("code_reflect", task=task, memory=memory)

    def grade(
        self, task: CodeTask, key: CodeKey, episode: Episode, trial: Trial, tools: Tools
    ) -> Grade:
        if trial.attempt.defect:
            return Grade(correct=False, reason=trial.attempt.defect)
        if trial.evaluation and episode.graded_by == episode.steered_by:
            return Grade(correct=trial.evaluation.passed, reason=trial.evaluation.reason)
        report = tools.run(_job(task, trial.attempt, key.hidden_tests or task.tests, explain=False))
        return Grade(correct=report.passed, reason=None if report.passed else report.verdict.value)


def _job(task: CodeTask, attempt: Attempt, tests: tuple[str, ...], explain: bool) -> Job:
    return Job(
        code=attempt.answer,
        tests=tests,
        entry_point=task.entry_point,
        prelude=task.prelude,
        explain=explain,
        same_process=task.same_process,
    )


def _examples(tests: tuple[str, ...]) -> list[str]:
    """The first tests that fit: a long suite would be paid for again in every prompt."""
    shown, room = [], _EXAMPLE_CHARACTERS
    for test in tests:
        if len(test) <= room:
            shown.append(test)
            room -= len(test)
    return shown
