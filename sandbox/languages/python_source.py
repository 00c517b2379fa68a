"""Parses Python on the host, where it is never run."""

import ast
import re
import threading
import warnings

LONGEST_SOURCE = 1 << 20
"""Characters outside of plain strings. A syntax tree takes up to 350 bytes for each."""

_FILENAME = "<untrusted>"
_parsing = threading.Lock()  # ast.parse is not thread-safe before Python 3.11.8
warnings.filterwarnings("ignore", module=_FILENAME)  # bad escapes in someone else's strings
_COMMENT_OR_STRING = re.compile(
    r"#[^\n]*+"
    r'|"""(?>(?:[^"\\]++|\\.|"(?!""))*)(?:"""|\Z)|"(?>(?:[^"\\\n]++|\\.)*)"?'
    r"|'''(?>(?:[^'\\]++|\\.|'(?!''))*)(?:'''|\Z)|'(?>(?:[^'\\\n]++|\\.)*)'?",
    re.S,
)


class TooLongError(SyntaxError):
    pass


def parse(source: str) -> ast.Module:
    """Raises SyntaxError, whatever is wrong."""
    if len(source) > LONGEST_SOURCE and _is_too_long(source):
        raise TooLongError(f"more than {LONGEST_SOURCE:,} characters of code outside of strings")
    try:
        with _parsing:
            return ast.parse(source, _FILENAME)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error) or "too deeply nested") from error


def _is_too_long(source: str) -> bool:
    free = 0
    for text in _COMMENT_OR_STRING.finditer(source):
        if text.start() - free > LONGEST_SOURCE:
            return True
        prefix = source[max(text.start() - 2, 0) : text.start()].lower()
        if not prefix.endswith(("f", "fr")):  # an f-string holds code
            free += max(text.end() - text.start() - 2, 0)
    return len(source) - free > LONGEST_SOURCE
