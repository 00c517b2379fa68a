"""Whether an answer is the gold answer: as numbers if both are, else by HotpotQA's exact match."""

import re
import string
from decimal import Decimal

_NUMBER = re.compile(
    r"(?P<sign>[-+]?)[$€£]? ?(?P<inner_sign>-?)"
    r"(?P<digits>(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+) ?%?\.?",
    re.ASCII,
)
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:an?|the)\b")


def matches(answer: str, gold: str) -> bool:
    ours, theirs = number(answer), number(gold)
    if ours is not None and theirs is not None:
        return ours == theirs
    # Dropping punctuation would make "1/2" equal 12, and "(-3)" equal 3.
    if (ours is not None or theirs is not None) and _digits(answer) != _digits(gold):
        return False
    words = normalised(gold)
    return normalised(answer) == words if words else answer.strip().lower() == gold.strip().lower()


def number(text: str) -> Decimal | None:
    match = _NUMBER.fullmatch(text.strip().replace("\u2212", "-"))
    if match is None or (match["sign"] and match["inner_sign"]):
        return None
    return Decimal(match["sign"] + match["inner_sign"] + match["digits"].replace(",", ""))


def normalised(text: str) -> str:
    return " ".join(_ARTICLE.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split())


def _digits(text: str) -> list[str]:
    return re.findall(r"-?\.?\d+(?:\.\d+)?", re.sub(r"(?<=\d),(?=\d{3}\b)", "", text))
