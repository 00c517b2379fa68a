"""Source in the languages that use braces. We have no parser for them, only patterns."""

import re
from collections.abc import Iterator

from mulligan.sandbox.languages.base import Language

NOT_CODE = re.compile(
    r"//[^\n]*|/\*.*?\*/"
    r"|[&<]'\w+\b(?!')|'\w+(?=>|: *(?:loop|for|while)\b)"  # Rust's lifetimes and labels
    r"|(?:(?<=[(,=:!&|?])|(?<=return)) */(?![/*])(?:\\.|\[[^\]\n]*\]|[^/\\\n\[])+/"  # a RegExp
    r"""|"(?:\\.|[^"\\])*"|`[^`]*`|'(?:\\.|[^'\\\n])*'(?!\w)""",
    re.S,
)
_TRAILING_COMMENT = re.compile(r"(?:^[ \t]*(?://.*|/?\*.*)?\n)*\Z", re.M)
_IMPORT = re.compile(r"^(?:use .*;|import .* from .*|(?:const|let|var) .*= require\(.*)$", re.M)
_STARTS_ASSERT = re.compile(r"^[ \t]*(?:[-*] |\d+[.)] )?`*((?:console\.)?assert[\w.]*!?\()", re.M)


def depth(code: str, brackets: str = "{}") -> int:
    """How many brackets are still open at the end."""
    bare = NOT_CODE.sub("", code)
    return bare.count(brackets[0]) - bare.count(brackets[1])


def words(code: str) -> set[str]:
    return set(re.findall(r"[\w$]+", code))


def closed(code: str) -> str:
    """A completion may stop before its function's last brace, as MultiPL-E's do in Rust."""
    return f"{code.rstrip()}\n}}" if depth(code) == 1 else code


def definitions(code: str, language: Language) -> list[tuple[str, int]]:
    """The top-level names, each with where its definition starts."""
    pattern = language.definition.replace("NAME", r"([\w$]+)")
    return [(m[m.lastindex or 0], m.start()) for m in re.finditer(pattern, code, re.M)]


def split_prompt(prompt: str, language: Language) -> tuple[str, str, str]:
    """The entry point, prelude and signature of a prompt that ends by opening a function."""
    found = definitions(prompt, language)
    if not found or not prompt.rstrip().endswith("{"):
        return "", "", ""
    name, start = found[-1]
    return name, _TRAILING_COMMENT.sub("", prompt[:start], 1), prompt[start:].rstrip()


def answer(
    blocks: list[str], text: str, language: Language, entry_point: str, signature: str
) -> str:
    defining = [
        at for at, each in enumerate(blocks) if entry_point in dict(definitions(each, language))
    ]
    whole = [at for at in defining if "{" in blocks[at] and not depth(blocks[at])]
    if defining:
        chosen = max(whole or defining)
        code = _with_what_it_needs(blocks[chosen], blocks[:chosen], language)
    elif not (code := _bare_code(text, language, entry_point)):
        body = blocks[-1] if blocks else text
        if (
            signature
            and not definitions(body, language)
            and (blocks or re.search(r"[;}]\s*$", body))
        ):
            return closed(f"{signature}\n{body}")
        return blocks[-1].strip() if blocks else ""
    demo = rf"^(?:console\.\w+|assert[\w.]*)\(.*\b{re.escape(entry_point)}\(.*\);?(?: *//.*)?$\n?"
    return re.sub(demo, "", code, flags=re.M).strip()


def _bare_code(text: str, language: Language, entry_point: str) -> str:
    found = definitions(text, language)
    if entry_point not in dict(found):
        return ""
    code = text[min([found[0][1], *(match.start() for match in _IMPORT.finditer(text))]) :]
    ends = [match.end() for match in re.finditer(r"^\S*\}.*$|^\S.*[;}]$", code, re.M)]
    return code[: ends[-1]] if ends else code


def _with_what_it_needs(code: str, earlier: list[str], language: Language) -> str:
    for block in reversed(earlier):
        theirs = set(dict(definitions(block, language)))
        ours, used = set(dict(definitions(code, language))), words(code)
        if theirs & used and not theirs & ours:
            code = f"{block}\n\n{code}"
        elif not theirs:
            imports = [line for line in _IMPORT.findall(block) if line not in code]
            code = "\n".join([*imports, code])
    return code


def asserts(text: str) -> Iterator[str]:
    """The assertions whose brackets close, each as one statement."""
    for start in _STARTS_ASSERT.finditer(text):
        rest = text[start.start(1) : start.start(1) + 2000]
        ends = (match.end() for match in re.finditer(r"\)(?=[;`\s]*(?://.*)?$)", rest, re.M))
        if end := next((end for end in ends if not depth(rest[:end], "()")), None):
            yield f"{rest[:end]};"
