"""Finds the answer in a reply."""

import ast
import re
import textwrap

from mulligan.workers import replies
from mulligan.workers.kinds.code import syntax
from mulligan.workers.kinds.code.task import CodeTask

_PYTHON_LABELS = ("", "python", "python3", "py", "py3")
_STARTS_CODE = re.compile(
    r"^(?:import \w|from [\w.]+ import |(?:async )?def \w|class \w|@\w)", re.M
)
_RETURNS = re.compile(r"^\s*(?:return|yield|raise|pass)\b|: *return\b", re.M)
_MOST_CUTS = 50


def answer(reply: str, task: CodeTask) -> str:
    """The code that the reply offers for the task; empty if it has none."""
    text = replies.final_text(reply)
    fenced = replies.fenced_blocks(text)
    blocks = [textwrap.dedent(block.text) for block in fenced]
    if (chosen := _last_definition(blocks, task.entry_point)) is not None:
        others = [*blocks[:chosen][::-1], *blocks[chosen + 1 :]]
        return _with_what_it_needs(_without_demo(blocks[chosen], task.entry_point), others)

    before_any_fence = text.partition("```")[0]
    for outside in (text, before_any_fence):
        bare = _bare_code(outside)
        if _last_definition([bare], task.entry_point) is not None:
            return _without_demo(bare, task.entry_point)

    python = [block.text for block in fenced if block.language in _PYTHON_LABELS]
    for body in (*python[::-1], before_any_fence):
        if completed := _complete(task.signature, body):
            return completed
    # Code under another name: the evaluator will say what is missing.
    named_wrongly = (code for code in (*python[::-1], _bare_code(text)) if "def " in code)
    return textwrap.dedent(next(named_wrongly, "")).strip()


def _last_definition(blocks: list[str], name: str) -> int | None:
    defines = re.compile(
        rf"^(?:(?:async +)?def +{name} *[(\[]|class +{name}\b|{name} *=[^=])", re.M
    )
    found = [at for at, block in enumerate(blocks) if defines.search(block)]
    real = [at for at in found if not _only_restates(blocks[at], name)]
    return max(real or found, default=None)


def _only_restates(block: str, name: str) -> bool:
    tree = syntax.try_parse(block)
    own = [each for each in tree.body if name in syntax.names_defined(each)] if tree else []
    return bool(own) and all(map(syntax.is_stub, own))


def _bare_code(text: str) -> str:
    """Unfenced code, without the prose around it."""
    text = textwrap.dedent(text).strip()
    if syntax.try_parse(text):
        return text
    start = _STARTS_CODE.search(text)
    return _without_trailing_prose(text[start.start() :]) if start else ""


def _without_trailing_prose(code: str) -> str:
    """Cut only where a line starts at the margin, so that no function is cut short."""
    if syntax.try_parse(code):
        return code.rstrip()
    cuts = [match.start() for match in re.finditer(r"\n(?=\S)", code)][:_MOST_CUTS]
    for cut in reversed(cuts):
        if not _STARTS_CODE.match(code, cut + 1) and syntax.try_parse(code[:cut]):
            return code[:cut].rstrip()
    return code.rstrip()


def _complete(signature: str, body: str) -> str | None:
    """The whole function, if `body` is the inside of it."""
    if not signature or not _RETURNS.search(body):
        return None
    body = re.sub(r"\A(?:[ \t]*\n)+", "", body).rstrip()
    if re.match(r"(?:async )?def |class ", body):
        return None
    inside = re.search(r"^[ \t]+(?=\S)", signature.rpartition(":\n")[2], re.M)
    indent = inside[0] if inside else "    "
    header = _unfinished(signature)
    variants = (
        textwrap.indent(textwrap.dedent(body), indent),
        indent + body,  # a server stripped the first line's indent
        body,  # a completion that runs on past the function
    )
    for trim in (str.rstrip, _without_trailing_prose):
        for variant in variants:
            code = trim(f"{header}\n{variant}")
            tree = syntax.try_parse(code)
            if tree and (tree.body[0].end_lineno or 0) > header.count("\n") + 1:
                return code
    return None


def _unfinished(signature: str) -> str:
    """The definition without the `pass` or `raise NotImplementedError` that held its place."""
    return re.sub(r"\n\s+(?:pass|\.\.\.|raise NotImplementedError.*)\s*\Z", "", signature)


def _without_demo(code: str, entry_point: str) -> str:
    """Drop top-level asserts and prints that try the answer out: they are no part of it."""
    tree = syntax.try_parse(code)
    lines = code.split("\n")
    for statement in reversed(tree.body if tree else []):
        match statement:
            case ast.Assert() | ast.Expr(value=ast.Call(func=ast.Name(id="print"))):
                if statement.col_offset == 0 and entry_point in syntax.names_used(statement):
                    del lines[statement.lineno - 1 : statement.end_lineno]
    return "\n".join(lines).strip()


def _with_what_it_needs(code: str, other_blocks: list[str]) -> str:
    """Put in front the imports and helpers that the code uses from other blocks, nearest first."""
    tree = syntax.try_parse(code)
    if tree is None:
        return code
    offered = [
        (statement, block)
        for block in other_blocks
        if (other := syntax.try_parse(block))
        for statement in reversed(other.body)
    ]
    have = set[str]().union(*map(syntax.names_defined, tree.body))
    wanted = syntax.free_names(tree) | {"*"}
    taken: set[int] = set()
    while missing := wanted - have:
        have |= missing
        for at, (statement, _) in enumerate(offered):
            if provided := missing & syntax.names_defined(statement):
                taken.add(at)
                missing -= provided - {"*"}
                wanted |= syntax.free_names(statement)
    chosen = [offered[at] for at in sorted(taken, reverse=True)]
    chosen.sort(key=lambda pair: not isinstance(pair[0], ast.Import | ast.ImportFrom))
    future = re.findall(r"^from __future__ import .*\n", code, re.M) if chosen else []
    for line in future:
        code = code.replace(line, "", 1)
    return "".join(future) + "\n\n".join([*(syntax.source_of(*pair) for pair in chosen), code])
