"""`mulligan show`: one task's trials, for a person."""

import difflib
from collections.abc import Iterator
from pathlib import Path
from textwrap import indent

from mulligan.orchestrator.errors import OK, InputError
from mulligan.orchestrator.storage.folder import RunFolder
from mulligan.orchestrator.storage.results import Result
from mulligan.orchestrator.terminal import count, dollars, inert, some_of
from mulligan.workers import trajectory
from mulligan.workers.records import Call


def show(path: Path, task_id: str, prompts: bool, explain: bool) -> int:
    folder = RunFolder(path)
    folder.existing_record()
    results = [result for result in folder.results() if result.id == task_id]
    if not results:
        if any(each.chosen and each.id == task_id for each in folder.tasks()):
            raise InputError(
                f"the task {task_id!r} has not ended; resuming the run goes on with it"
            )
        ids = list(dict.fromkeys(result.id for result in folder.results()))
        close = difflib.get_close_matches(task_id, ids[:10_000], 3) or ids
        hint = f"; it has {some_of(close)}" if close else ""
        raise InputError(f"{path} has no result for the task {task_id!r}{hint}")
    transcripts = folder.transcripts() if prompts else ()
    calls = {
        each.episode.key: each.calls for each in transcripts if each.episode.task_id == task_id
    }
    sections = [
        section
        for result in sorted(results, key=lambda result: result.sample)
        for section in (*_sections(result, len(results) > 1), *_calls(calls.get(result.key, [])))
    ]
    print(inert("\n\n".join(sections)))
    return OK


def _sections(result: Result, several: bool) -> Iterator[str]:
    name = f"{result.id}, sample {result.sample}" if several else result.id
    cause = result.reason or result.error
    usage = result.usage
    yield (
        f"{name}: {result.status}{f' ({cause})' if cause else ''}\n"
        f"Steered by {result.steered_by.replace('_', ' ')}, "
        f"graded by {result.graded_by.replace('_', ' ')}. "
        f"{count(usage.calls, 'call')}, {usage.tokens:,} tokens, {dollars(usage.cost)}."
    )
    if result.note:
        yield result.note
    for lesson in result.trials[0].lessons if result.trials else ():
        yield _titled(f"Lesson {lesson.id}, from another task", lesson.text)
    if result.examples:
        yield _titled("Examples in the prompt", "\n".join(result.examples))
    if result.generated_tests:
        yield _titled("Tests that the model wrote", "\n".join(result.generated_tests))
    if doubted := [f"{test}  ({why})" for test, why in result.doubted_tests.items()]:
        yield _titled("Tests that were set aside", "\n".join(doubted))
    for number, trial in enumerate(result.trials, 1):
        facts = [f"{'passed' if trial.passed else 'did not pass'}, score {trial.score:.2f}"]
        if trial.fresh and number > 1:
            facts.insert(0, "a fresh attempt")
        if trial.correct is not None:
            facts.append(f"graded {'right' if trial.correct else 'wrong'}")
        if number == result.handed_in:
            facts.append("handed in")
        work = trajectory.whole(trial.moves) or trial.answer or "(no answer)"
        yield _titled(f"Trial {number}: {'; '.join(facts)}", work)
        for title, text in (("Feedback", trial.feedback), ("Reflection", trial.reflection)):
            if text:
                yield indent(_titled(title, text), "  ")
    if result.lesson:
        yield _titled("Lesson for other tasks", result.lesson)


def _calls(calls: list[Call]) -> Iterator[str]:
    for call in calls:
        for message in call.messages:
            yield _titled(f"[{call.step}] {message['role']}", message["content"])
        yield _titled(f"[{call.step}] reply from {call.reply.model}", call.reply.with_tool_calls)


def _titled(title: str, text: str) -> str:
    return f"{title}\n{indent(text.rstrip(), '    ')}"
