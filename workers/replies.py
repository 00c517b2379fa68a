"""Reads model text as models really write it."""

import contextlib
import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_END_OF_THINKING = re.compile(r"</think(?:ing)?>|\[/THINK\]")
_UNFINISHED_THINKING = re.compile(r"\s*(?:<think(?:ing)?>|\[THINK\])")
_END_OF_TEXT = re.compile(
    r"<\|(?:im_end|endoftext|end_of_text|eot_id|eom_id|end|return|EOT)\|>|<end_of_turn>|<eos>|</s>"
    r"|<\uff5cend\u2581of\u2581sentence\uff5c>"
)
_ANSWER = re.compile(r"\banswer[*_]{0,2} ?:[*_]{0,2}", re.IGNORECASE)
_LATEX = re.compile(r"\\(?:boxed|text|textbf|mathrm)\{([^{}]*)\}|\\[\[\]()]|\$\$|```\w*|\\(?=[$%])")
_NO_QUOTE = re.compile(r"```+|(?<=\w\w)'(?=\w)|(?<=\bI)'")  # a fence, or an apostrophe
_CLOSED_QUOTE = re.compile(rf"""{_NO_QUOTE.pattern}|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`""")
_CODE_TAG = re.compile(r"^(?:<code>|\[PYTHON\])\n?|\n?(?:</code>|\[/PYTHON\])[ \t]*$", re.M)
_CODE_ON_THE_FENCE = re.compile(r"^(```\w*) +(?=(?:def|class|import|from) [^`\n]*$)", re.M)
_OPENING_FENCE = re.compile(r"(?P<before>[^`]*?)(?P<fence>`{3,}|~{3,})[ \t]?(?P<info>[^`]*)")
_INLINE_BLOCK = re.compile(r"[^`]*```(?:python3?|py)? ?(?P<code>[^`]+)```[^`]*")


@dataclass(frozen=True)
class Block:
    text: str
    language: str


def final_text(reply: str) -> str:
    """The reply without its thinking, and without what follows a leaked end-of-text marker."""
    text = reply.replace("\r\n", "\n")
    endings = list(_END_OF_THINKING.finditer(text))[::-1]
    # Thinking that was opened has to end somewhere, and an apostrophe may look like a quote.
    last_resort = endings[0] if endings and _UNFINISHED_THINKING.match(text) else None
    if ending := next((each for each in endings if not _is_quoted(each)), last_resort):
        text = text[ending.end() :]
    if _UNFINISHED_THINKING.match(text):
        return ""
    for marker in _END_OF_TEXT.finditer(text):
        if not text[marker.end() :].strip() or not (_is_quoted(marker) or _is_remark(marker)):
            return text[: marker.start()]
    return text


def _is_quoted(marker: re.Match[str]) -> bool:
    """Whether its line has it in a string or in backticks, as a task about such markers would."""
    before = _CLOSED_QUOTE.sub("", marker.string[: marker.start()].rpartition("\n")[2])
    after = _NO_QUOTE.sub("", marker.string[marker.end() :].partition("\n")[0])
    opening = re.search("[\"'`]", before)
    return opening is not None and opening[0] in after


def _is_remark(marker: re.Match[str]) -> bool:
    """Whether it is in a comment or a docstring of a fenced block."""
    *earlier, code = marker.string[: marker.start()].split("```")
    sign = "//" if re.match(r"(?:javascript|js|rust|rs)\b", code, re.IGNORECASE) else "#"
    commented = sign in _CLOSED_QUOTE.sub("", code.rpartition("\n")[2])
    return len(earlier) % 2 == 1 and bool(commented or code.count('"""') % 2)


def fenced_blocks(text: str) -> list[Block]:
    """The fenced blocks in order. The last one may be unclosed."""
    blocks: list[Block] = []
    if "```" not in text:
        text = _CODE_TAG.sub("\n```\n", text)
    lines = _CODE_ON_THE_FENCE.sub("\\1\n", text).split("\n")
    at = 0
    while at < len(lines):
        line, at = lines[at], at + 1
        if inline := _INLINE_BLOCK.fullmatch(line):
            blocks.append(Block(inline["code"], ""))
        elif (opening := _OPENING_FENCE.fullmatch(line)) and len(opening["info"].split()) < 3:
            indent = _indent(line)
            body, at = _read_block(lines, at, opening["fence"], indent)
            language = re.split(r"[^\w+#]", opening["info"].strip().lower())[0]
            blocks.append(Block(textwrap.dedent(body) if indent else body, language))
    return [block for block in blocks if block.text.strip()]


def _read_block(lines: list[str], start: int, fence: str, indent: int) -> tuple[str, int]:
    """A block's text, and the line at which to go on."""
    for at in range(start, len(lines)):
        line = lines[at].rstrip()
        bare = line.lstrip()
        # A fence that is indented further belongs to a docstring.
        if bare.startswith(fence) and _indent(line) < indent + 4:
            opens_another = bare.lstrip(fence[0]).isalnum()
            return "\n".join(lines[start:at]), at if opens_another else at + 1
        if line.endswith(fence) and bare.count(fence) == 1 and not bare.startswith((fence, "#")):
            return "\n".join([*lines[start:at], line.rstrip(fence[0])]), at + 1
    rest = "\n".join(lines[start:])
    return re.sub(rf"\n\s*{fence}\s*\Z", "", rest), len(lines)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def json_objects(text: str) -> Iterator[dict[str, Any]]:
    """Every JSON object in the text, wherever it stands."""
    decoder = json.JSONDecoder(strict=False)
    for start in re.finditer(r'\{\s*"', text):
        with contextlib.suppress(ValueError, RecursionError):
            yield decoder.raw_decode(text, start.start())[0]


def reflection(reply: str) -> str:
    """The root cause and suggestion, if the reply has them as JSON; else its prose as it is."""
    text = final_text(reply).strip()
    for fields in json_objects(text):
        named = {name.lower().replace(" ", "_"): value for name, value in fields.items()}
        parts = [
            f"{label}: {value.strip() if isinstance(value, str) else json.dumps(value)}"
            for label, name in (("Root cause", "root_cause"), ("Suggestion", "suggestion"))
            if (value := named.get(name))
        ]
        if parts:
            return storable("\n".join(parts))
    return text


def storable(text: str) -> str:
    """JSON can carry half of a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def stated_answer(text: str) -> str:
    """The line that follows the last `Answer:`, without its markup; empty if there is none."""
    for stated in reversed(_ANSWER.split(text)[1:]):
        while (plainer := _LATEX.sub(r"\1", stated)) != stated:
            stated = plainer
        if lines := [bare for line in stated.split("\n") if (bare := line.strip(" \t*`"))]:
            return re.sub(r"^\$([^$]+)\$\.?$", r"\1", lines[0])
    return ""
