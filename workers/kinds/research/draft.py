"""A researcher's reply, and whether its citations hold."""

import re
from collections.abc import Collection, Iterator
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, StringConstraints, ValidationError

from mulligan.workers import replies

MOST_QUERIES = 3
_NOTHING = re.compile(r"\W*(?:none|nothing|n/?a|no)?\W*", re.IGNORECASE)
_LABEL = re.compile(r"^\s*(?:- )?(?:\[\d+\]:?|\d+[.)] )?\s*(?:source:\s*)?", re.IGNORECASE)
_CITATION = re.compile(r"\[\^?(\d{1,4}(?: *[-\u2013,;] *\d{1,4})*)\]")
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.S)


def _critique(value: object) -> object:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        value = "; ".join(value)
    empty = value is None or (isinstance(value, str) and _NOTHING.fullmatch(value))
    return "" if empty else value


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Critique = Annotated[str, BeforeValidator(_critique)]


class Draft(BaseModel):
    answer: Text
    missing: Critique
    superfluous: Critique
    search_queries: list[Text]
    references: list[Text] = []

    @property
    def satisfied(self) -> bool:
        return not (self.missing or self.superfluous)

    @property
    def with_references(self) -> str:
        lines = (f"[{number}] {each}" for number, each in enumerate(self.references, 1))
        return "\n".join([self.answer, "", *lines]).strip()


def read(text: str, has_searched: bool) -> Draft:
    """Raises ValueError, with words that a model can act on."""
    found = list(replies.json_objects(text))
    fields = next((each for each in reversed(found) if "answer" in each), next(iter(found), None))
    if fields is None:
        raise ValueError("it holds no complete JSON object")
    try:
        draft = Draft.model_validate(fields)
    except ValidationError as error:
        faults = (f"`{'.'.join(map(str, it['loc']))}`: {it['msg']}" for it in error.errors()[:5])
        raise ValueError("; ".join(faults)) from None
    if has_searched and "references" not in fields:
        raise ValueError("`references`: Field required")
    if not has_searched and not (draft.search_queries or draft.satisfied):
        raise ValueError(f"`search_queries` must hold 1 to {MOST_QUERIES} queries")
    draft.search_queries = draft.search_queries[:MOST_QUERIES]
    draft.references = [_LABEL.sub("", each) for each in draft.references]
    return draft


def faults(answer: str, references: list[str], found: Collection[str]) -> tuple[list[str], float]:
    """What is wrong with the citations, and the share of numbers and references that hold."""
    cited = set(_cited_numbers(answer))
    if not cited:
        return ["The answer cites nothing: put a number such as [1] after each claim."], 0.0
    known = set(map(_plain, found))
    wrong = [f"[{n}] has no reference." for n in sorted(cited) if not 1 <= n <= len(references)]
    wrong += [
        f"Reference [{number}], {each}, was not returned by any search."
        for number, each in enumerate(references, 1)
        if _plain(each) not in known
    ]
    return wrong, 1 - len(wrong) / len(cited | set(range(1, len(references) + 1)))


def _cited_numbers(answer: str) -> Iterator[int]:
    for group in _CITATION.findall(_CODE.sub("", answer)):
        for part in re.split(r"[,;]", group):
            ends = [int(each) for each in re.findall(r"\d+", part)]
            yield from range(min(ends), max(ends) + 1)


def _plain(source: str) -> str:
    return source.strip(" <>").removeprefix("./").rstrip("/")
