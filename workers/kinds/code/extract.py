"""Finds the answer in a reply, or in a line of a samples file."""

import re

from mulligan.sandbox.languages import LANGUAGES
from mulligan.workers import replies
from mulligan.workers.kinds.code import braces, python_answer
from mulligan.workers.kinds.code.task import CodeTask


def answer(reply: str, task: CodeTask) -> str:
    """The code that the reply offers for the task; empty if it has none."""
    language = LANGUAGES[task.language]
    text = replies.final_text(reply)
    fenced = replies.fenced_blocks(text)
    if not task.entry_point:
        return _whole_program(fenced, text, task)
    if task.language == "python":
        return python_answer.find(fenced, text, task)
    blocks = [each.text for each in fenced if each.language in ("", *language.labels)]
    blocks = blocks or [each.text for each in fenced]
    return braces.answer(blocks, text, language, task.entry_point, task.signature)


def completed(completion: str, task: CodeTask) -> str:
    """The program that results when a completion continues the prompt."""
    if not task.signature:
        return completion
    program = task.prompt + completion
    return program if task.language == "python" else braces.closed(program)


def solved(solution: str, task: CodeTask) -> str:
    """Python that begins indented is no program, and can only be the prompt's function's body."""
    code = (line for line in solution.split("\n") if line.strip()[:1] not in ("", "#"))
    is_body = task.language == "python" and next(code, "")[:1].isspace()
    return completed(f"\n{solution}", task) if is_body and task.signature else solution


def _whole_program(fenced: list[replies.Block], text: str, task: CodeTask) -> str:
    """The last block that prints: others show sample input and output, or how to run it."""
    labels = LANGUAGES[task.language].labels
    labelled = [each.text for each in fenced if each.language in labels]
    blocks = labelled or [each.text for each in fenced if not each.language]
    printing = [each for each in blocks if _PRINTS.search(each)]
    if blocks:
        return (printing or blocks)[-1].strip()
    return text.strip() if _PRINTS.search(text) else ""


_PRINTS = re.compile(r"\b(?:print(?:ln)?!?|write\w*!?|console\.log)\(")
