"""Finds a program that reads its input and prints, among the blocks of a reply."""

import ast
import builtins
import re

from mulligan.sandbox.languages.base import Language
from mulligan.workers.kinds.code import python_answer, syntax
from mulligan.workers.replies import Block

_PRINTS = re.compile(r"\b(?:print(?:ln)?!?|write\w*!?|console\.log)\(")
_READS = re.compile(r"\binput\(|stdin|\b(?:open|read\w{0,8})\(0")
_ALWAYS_THERE = {*dir(builtins), "__file__", "exit", "quit"}
_MOST_BLOCKS = 30


def find(fenced: list[Block], text: str, language: Language) -> str:
    """The last block that prints: others show sample input and output, or how to run it."""
    labelled = [each.text for each in fenced if each.language in language.labels]
    blocks = (labelled or [each.text for each in fenced if not each.language])[-_MOST_BLOCKS:]
    if not blocks:
        return text.strip() if prints(text) else ""
    printing = [at for at, each in enumerate(blocks) if prints(each)]
    whole = [at for at in printing if not any(_quotes(blocks[at], blocks[it]) for it in printing)]
    chosen = (whole or [len(blocks) - 1])[-1]
    return _with_earlier_parts(blocks[chosen], blocks[:chosen], language).strip()


def prints(code: str) -> bool:
    return bool(_PRINTS.search(code))


def _quotes(block: str, program: str) -> bool:
    """Whether it only repeats some lines of the program, as an explanation does.

    A correction may also just leave lines out, but then most of them stay, and so does the reading.
    """
    ours, theirs = _lines(block), _lines(program)
    if len(ours) >= len(theirs) or not set(ours) <= {*theirs, "..."}:
        return False
    stopped_reading = _READS.search(program) and not _READS.search(block)
    return bool(stopped_reading) or 2 * len(ours) <= len(theirs) or "..." in ours


def _lines(code: str) -> list[str]:
    bare = (re.split(r"(?:^| )(?:#|//)", line)[0].strip() for line in code.split("\n"))
    return [line for line in bare if line]


def _with_earlier_parts(code: str, earlier: list[str], language: Language) -> str:
    """A reply may build its program step by step, and print only in the last step."""
    if language.name == "python":
        return _with_earlier_python(code, earlier)
    definition = re.compile(language.definition.replace("NAME", r"([\w$]+)"), re.M)

    def defined(block: str) -> set[str]:
        return {each[each.lastindex or 0] for each in definition.finditer(block)}

    for block in reversed(earlier):
        theirs = defined(block)
        if theirs & set(re.findall(r"[\w$]+", code)) and not theirs & defined(code):
            code = f"{block}\n\n{code}"
    return code


def _with_earlier_python(code: str, earlier: list[str]) -> str:
    steps = [each for each in earlier if syntax.try_parse(each) and not prints(each)]
    if missing := _missing(code):
        # From the step that supplies a name, with all after it, since they may change its value.
        for start in reversed(range(len(steps))):
            if not _missing(joined := "\n\n".join([*steps[start:], code])):
                return joined
    return python_answer.with_what_it_needs(code, earlier[::-1]) if missing else code


def _missing(code: str) -> set[str]:
    tree = syntax.try_parse(code)
    if tree is None:
        return set()
    statements = (each for each in ast.walk(tree) if isinstance(each, ast.stmt))
    defined = set[str]().union(*map(syntax.names_defined, statements))
    return syntax.free_names(tree) - defined - _ALWAYS_THERE
