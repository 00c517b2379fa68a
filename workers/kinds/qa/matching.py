"""Whether an answer is the gold answer: as numbers if both are, else by HotpotQA's exact match."""

import re
import string
from collections import Counter
from decimal import Decimal

_NUMBER = re.compile(
    r"(?P<sign>[-+]?)[$€£]? ?(?P<inner_sign>-?)"
    r"(?P<digits>(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+) ?%?\.?",
    re.ASCII,
)
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:an?|the)\b")
_FIGURE = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?|\.\d+", re.ASCII)
_SIGNED_OR_DECIMAL = re.compile(r"(?<![\w)])-\d*\.?\d+|(?<![a-zA-Z.])\d*\.\d+")
_LINKING_WORDS = {"a", "an", "the", "of", "and", "or", "in", "on", "at", "to", "for", "by", "s"}
_MASK = "[answer]"


def matches(answer: str, gold: str) -> bool:
    ours, theirs = number(answer), number(gold)
    if ours is not None and theirs is not None:
        return ours == theirs
    # Dropping punctuation would make "1/2" equal 12, and "(-3)" equal 3.
    if (ours is not None or theirs is not None) and _digits(answer) != _digits(gold):
        return False
    # And "1.5 million" would equal "15 million".
    if _signed_or_decimal(answer) != _signed_or_decimal(gold):
        return False
    words = normalised(gold)
    return normalised(answer) == words if words else answer.strip().lower() == gold.strip().lower()


def f1(answer: str, gold: str) -> float:
    """HotpotQA's overlap of words, in which yes and no earn nothing in part."""
    ours, theirs = normalised(answer), normalised(gold)
    all_or_nothing = {ours, theirs} & {"yes", "no", "noanswer"}
    if all_or_nothing or matches(answer, gold) or ours == theirs:
        return float(matches(answer, gold))
    shared = (Counter(ours.split()) & Counter(theirs.split())).total()
    return 2 * shared / (len(ours.split()) + len(theirs.split())) if shared else 0.0


def masked(text: str, answer: str) -> str:
    """The text without the answer's words or numbers, however they are written."""
    figures = {Decimal(each.replace(",", "")) for each in _FIGURE.findall(answer)}
    words = {*re.findall(r"[^\W_]+", answer.lower()), *normalised(answer).split()}
    telling = {each for each in words - _LINKING_WORDS if not each.isdecimal()}
    # The gold answer may have punctuation where this one has none, as in "U.S.A.".
    spellings = [r"[.'-]?".join(map(re.escape, each)) for each in sorted(telling, key=len)[::-1]]
    if not (spellings or figures):
        spellings = [re.escape(answer.strip())]

    def hide(figure: re.Match[str]) -> str:
        return "\0" if Decimal(figure[0].replace(",", "")) in figures else figure[0]

    if spellings:
        pattern = rf"(?<![a-z])(?:{'|'.join(spellings)})(?:e?s)?(?![a-z])"
        text = re.sub(pattern, "\0", text, flags=re.IGNORECASE)
    return re.sub(r"\0(?:[ -]?\0)*", _MASK, _FIGURE.sub(hide, text))


def only_number(answer: str) -> str:
    """`18` for "$18 a day"; the answer itself if it holds several numbers, or none."""
    found = set(_digits(answer.replace("\u2212", "-").replace("$", "")))
    return found.pop() if len(found) == 1 else answer


def number(text: str) -> Decimal | None:
    match = _NUMBER.fullmatch(text.strip().replace("\u2212", "-"))
    if match is None or (match["sign"] and match["inner_sign"]):
        return None
    return Decimal(match["sign"] + match["inner_sign"] + match["digits"].replace(",", ""))


def normalised(text: str) -> str:
    return " ".join(_ARTICLE.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split())


def _digits(text: str) -> list[str]:
    return re.findall(r"-?\.?\d+(?:\.\d+)?", re.sub(r"(?<=\d),(?=\d{3}\b)", "", text))


def _signed_or_decimal(text: str) -> list[str]:
    return _SIGNED_OR_DECIMAL.findall(re.sub(r"[$€£]|(?<=\d),(?=\d{3}\b)", "", text))
