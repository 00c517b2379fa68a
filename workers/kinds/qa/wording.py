"""Whether two texts say the same. Case and the punctuation of prose do not count; symbols do."""

import re
import string
import unicodedata
from collections import Counter
from decimal import Decimal

NARROW = {0xFF01 + at: chr(0x21 + at) for at in range(94)}
"""Translates full-width forms."""
_SAME_MARK = (
    str.maketrans(
        dict.fromkeys("\u2018\u2019\u02bc\u00b4", "'")
        | dict.fromkeys("\u201c\u201d\u201e\u00ab\u00bb\u300c\u300d\u300a\u300b", '"')
        | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
        | dict.fromkeys("\u200b\u00ad\ufeff")
        | {"\u3002": ". ", "\u3001": ", ", "\u2264": "<=", "\u2265": ">=", "\u2260": "!="}
        | {chr(0x2080 + digit): str(digit) for digit in range(10)}  # subscripts
    )
    | NARROW
)
_LETTER = r"[^\W\d_]"
_ADDRESS = re.compile(r"\w@\w|://")
_QUOTED = re.compile(r"""(["']|_(?!_)|__(?![a-z]))(.+)\1\.?""")
_ARTICLE = re.compile(rf"(?i)^an? (?={_LETTER}\w|\d)|(?<![^ (\"])the (?=[\w\"'])")
_OF_PROSE = re.compile(
    rf"""
    (?<!\d)" | (?<={_LETTER})'(?={_LETTER}) | (?<={_LETTER}\w)'(?!\w) | (?<![^ ])'(?=\w)
    | (?<![.])\.(?![\w./*])                       # a full stop, but not a dot in a name
    | (?<={_LETTER})\.(?=\d) | (?<=\bPh)\. | (?<=\bSt)\.
    | (?<={_LETTER}{_LETTER})[!?]++(?!\S) | (?<=\w)[:;](?!\S)
    | (?<={_LETTER}{_LETTER})\ -(?=\ {_LETTER})
    """,
    re.VERBOSE,
)
_INITIAL = re.compile(rf"(?<=\b{_LETTER})\.(?:(?=[A-Z])| ?(?={_LETTER}\.))")
_ASIDE = re.compile(r"(?<![^ ])\(([\w ,.']++)\)(?![^ ,])")
# Not between two digits, nor in `x-1` or `x-y`.
_HYPHEN = re.compile(rf"(?:(?<={_LETTER})|(?<=\d)(?=-\D))(?!(?<=\b[a-z])-(?:\d|[a-z]\b))-(?=\w)")
_CURRENCY = re.compile(r"[$€£¥₹](?= ?[-.\d])")
_TOKEN = re.compile(
    r"(?P<number>(?<![\d.])(?:(?:[1-9]\d{0,2}(?>(?:,\d{3})+)(?!\d)|\d++)(?:\.\d++)?|\.\d++)(?!\.\d))"
    rf"|\d+|{_LETTER}+|[^\s,]"
)
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def is_far_longer(answer: str, gold: str) -> bool:
    """Too much so to be worth taking apart."""
    return len(answer) > 2 * len(gold) + 5000


def same(answer: str, gold: str) -> bool:
    if is_far_longer(answer, gold):
        return False
    ours, theirs = _spelt_alike(answer), _spelt_alike(gold)
    if ours.casefold() == theirs.casefold():
        return True
    if _ADDRESS.search(theirs):
        return ours.rstrip(".").strip("<>").casefold() == theirs.casefold()
    currencies = [set(_CURRENCY.findall(each)) for each in (ours, theirs)]
    if all(currencies) and currencies[0] != currencies[1]:
        return False
    return any(
        (expected := tokens(theirs, hyphen)) and tokens(ours, hyphen) == expected
        for hyphen in ("-", "", " ")
    )


def tokens(text: str, hyphen: str = " ") -> list[str]:
    """Its words, numbers and symbols, with `hyphen` in the place of each that joins words."""
    text = _ARTICLE.sub("", _CURRENCY.sub("", _spelt_alike(text)))
    text = _INITIAL.sub(hyphen.strip("-"), text)
    text = _HYPHEN.sub(hyphen, _ASIDE.sub(r"\1", _OF_PROSE.sub("", text)))
    return [
        _canonical(each) if each["number"] else "and" if each[0] == "&" else each[0]
        for each in _TOKEN.finditer(text.casefold())
    ]


def same_for_hotpotqa(answer: str, gold: str) -> bool:
    """That benchmark's exact match, which drops every mark of punctuation."""
    words = hotpotqa_tokens(gold)
    return hotpotqa_tokens(answer) == words if words else same(answer, gold)


def hotpotqa_tokens(text: str) -> list[str]:
    return re.sub(r"\b(?:an?|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()


def f1(ours: list[str], theirs: list[str]) -> float:
    """HotpotQA's overlap of words, in which yes and no earn nothing in part."""
    if {" ".join(ours), " ".join(theirs)} & {"yes", "no", "noanswer"}:
        return float(ours == theirs)
    shared = (Counter(ours) & Counter(theirs)).total()
    return 2 * shared / (len(ours) + len(theirs)) if shared else 0.0


def _spelt_alike(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFC", text).translate(_SAME_MARK).split())
    quoted = _QUOTED.fullmatch(text)
    return quoted[2] if quoted else text


def _canonical(token: re.Match[str]) -> str:
    """1,000.50 km is 1000.5 km, but Python 3.10 is not Python 3.1, nor is 007 7."""
    number = token[0].replace(",", "")
    is_an_amount = "." in number and token.start() <= 1
    return f"{Decimal(number):f}".rstrip("0").rstrip(".") if is_an_amount else number
