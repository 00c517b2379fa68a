"""Reads a row of a task file as a question."""

from collections.abc import Mapping
from typing import Any

from mulligan.workers.kinds.base import TaskError, text_field
from mulligan.workers.records import Record

FIELDS = frozenset(["question", "answer", "context"])
WORKED_SOLUTION = "\n#### "
"""GSM8K puts its answer after this."""


class Question(Record):
    question: str
    pages: tuple[tuple[str, str], ...] = ()
    """Each one's title and text."""


class Gold(Record):
    answer: str | None
    arithmetic: bool = False
    """A unit around the number does no harm."""


def read(row: Mapping[str, Any]) -> tuple[Question, Gold]:
    task = Question(question=text_field(row, "question"), pages=_pages(row.get("context")))
    if row.get("answer") in (None, ""):
        return task, Gold(answer=None)
    _, worked, answer = text_field(row, "answer").rpartition(WORKED_SOLUTION)
    return task, Gold(answer=answer.strip(), arithmetic=bool(worked))


def _pages(context: object) -> tuple[tuple[str, str], ...]:
    match context:
        case None | "":
            return ()
        case str():
            return _pages([context])
        case {"title": list(titles), "sentences": list(texts)} if len(titles) == len(texts):
            return _pages(list(zip(titles, texts, strict=True)))  # Hugging Face's columns
        case list():
            return tuple(_page(each, number) for number, each in enumerate(context, 1))
    raise TaskError("`context` must be a list of [title, sentences], or text")


def _page(page: object, number: int) -> tuple[str, str]:
    match page:
        case str():
            return f"Page {number}", page
        case [str(title), str(text)] | {"title": str(title), "text": str(text)}:
            return title, text
        case [str(title), list(sentences)] if all(isinstance(each, str) for each in sentences):
            return title, " ".join(each.strip() for each in sentences)
    raise TaskError(f"page {number} of `context` must be [title, sentences], or text")
