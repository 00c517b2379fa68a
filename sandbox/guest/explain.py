"""Says why a Python test failed, in words that a model can act on."""

from __future__ import annotations

import errno

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ANSWER_FILE, PRELUDE_FILE, TEST_FILE = "/tmp/solution.py", "<prelude>", "<test>"
LONGEST_VALUE = 300


def show(value: Any) -> str:
    try:
        return repr(value)
    except Exception:
        return f"a {type(value).__name__}"


def shorten(text: str) -> str:
    half = LONGEST_VALUE // 2
    return text if len(text) <= LONGEST_VALUE else f"{text[:half]} ... {text[-half:]}"


def as_got(text: str) -> str:
    """Short, and yet different for long values that differ only in the middle."""
    if len(text) <= LONGEST_VALUE:
        return text
    from binascii import crc32

    return f"{shorten(text)} #{crc32(text.encode(errors='replace')):08x}"


def message_of(error: BaseException) -> str:
    try:
        return str.__str__(str(error))
    except Exception:
        return ""


def verdict_for(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "memory"
    if isinstance(error, SystemExit):
        return "crash"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EFBIG):
        return "disk"
    if isinstance(error, BlockingIOError) or "can't start new thread" in message_of(error):
        return "processes"
    refusal = isinstance(error, AssertionError) or type(error).__name__ == "Failed"  # pytest's
    return "wrong" if refusal and not in_answer(error) else "exception"


def in_answer(error: BaseException) -> bool:
    return "_where" in vars(error) or bool(locate(error))


def locate(error: BaseException, filename: str = ANSWER_FILE) -> str:
    """The number of the innermost line of a file that an exception passed through."""
    line, trace = "", error.__traceback__
    while trace:
        if trace.tb_frame.f_code.co_filename == filename:
            line = str(trace.tb_lineno)
        trace = trace.tb_next
    return line


def describe_exception(error: BaseException, code: str) -> str:
    """The exception, and the line of the answer that raised it."""
    message = message_of(error)
    line = vars(error).get("_where") or locate(error)
    if isinstance(error, SyntaxError) and not line:
        message, line = error.msg, str(error.lineno or "")
    summary = shorten(f"{type(error).__name__}: {message}" if message else type(error).__name__)
    source = source_line(code, line)
    return f"{summary} (line {line}: {source})" if source else summary


def source_line(source: str, number: str) -> str:
    lines = source.split("\n")
    known = number.isdecimal() and 0 < int(number) <= len(lines)
    return shorten(lines[int(number) - 1].strip()) if known else ""
