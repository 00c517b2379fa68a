"""Text on its way to a terminal."""

import difflib
import json
import re
import sys
from collections.abc import Iterable

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    """Escape codes from a model or a task file are shown, not obeyed."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(names: list[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def did_you_mean(word: str, known: Iterable[str], alike: float = 0.6) -> str:
    """For the end of a message; empty if nothing is alike enough."""
    close = difflib.get_close_matches(word, list(known), 1, alike)
    return f"; did you mean {close[0]}?" if close else ""


def dollars(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return f"${cost:,.2f}" if cost >= 1 else f"${cost:.4f}" if cost >= 0.0001 else "under $0.0001"


def table(rows: list[list[str]]) -> str:
    """The first column is flush left, and the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )


def say(message: str) -> None:
    print(inert(message), file=sys.stderr)


def print_error(message: str, as_json: bool) -> None:
    if as_json:
        context = dict.fromkeys(("run", "task", "trial", "stage"))
        print(json.dumps({**context, "level": "error", "event": message}), file=sys.stderr)
    else:
        print(f"error: {inert(message)}", file=sys.stderr)
