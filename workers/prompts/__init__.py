"""Prompt templates. Each defines a `system` and a `user` block, and may give a worked example."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined

from mulligan.workers.records import Message

_ROLES = {"system": "system", "example": "user", "example_reply": "assistant", "user": "user"}


def _fenced(code: str, language: str) -> str:
    longest = max(map(len, re.findall(r"`{3,}", code)), default=2)
    fence = "`" * (longest + 1)
    body = code.strip("\n").rstrip()
    return f"{fence}{language}\n{body}\n{fence}"


_templates = Environment(
    loader=PackageLoader(__name__, ""),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters["fenced"] = _fenced


def render(name: str, **values: object) -> list[Message]:
    template = _templates.get_template(f"{name}.j2")
    context = template.new_context(values)
    return [
        {"role": role, "content": "".join(template.blocks[block](context)).strip()}
        for block, role in _ROLES.items()
        if block in template.blocks
    ]
