"""Prompt templates. A prompt has a `user` block, and may have a system block and an example."""

import re
from collections.abc import Mapping
from pathlib import Path

from jinja2 import DictLoader, StrictUndefined, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from mulligan.workers import trajectory
from mulligan.workers.errors import StopRunError
from mulligan.workers.records import Message

_ROLES = {"system": "system", "example": "user", "example_reply": "assistant", "user": "user"}
_KINDS = ("code_", "qa_", "env_", "research_", "plain_")


def fenced(code: str, language: str = "") -> str:
    longest = max(map(len, re.findall(r"`{3,}", code)), default=2)
    fence = "`" * (longest + 1)
    body = code.strip("\n").rstrip()
    return f"{fence}{language}\n{body}\n{fence}"


def read_folder(folder: Path) -> dict[str, str]:
    return {each.name: each.read_text(encoding="utf-8-sig") for each in sorted(folder.glob("*.j2"))}


class Templates:
    """The user's outrank a kind's own, which outrank ours."""

    def __init__(self, users: Mapping[str, str], kinds_folder: Path | None = None) -> None:
        self.sources = read_folder(Path(__file__).parent)
        self.sources |= read_folder(kinds_folder) if kinds_folder else {}
        self.sources |= users
        # Sandboxed, since whoever submits a run writes templates that others' workers render.
        self._environment = ImmutableSandboxedEnvironment(
            loader=DictLoader(self.sources),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._environment.filters |= {"fenced": fenced, "trajectory": trajectory.shortened}

    def used_by(self, prefix: str) -> dict[str, str]:
        """The kind's own, and those that kinds share."""
        others = tuple(each for each in _KINDS if each != f"{prefix}_")
        return {name: text for name, text in self.sources.items() if not name.startswith(others)}

    def compile(self, file_name: str) -> None:
        """Raises TemplateSyntaxError."""
        self._environment.get_template(file_name)

    def render(self, name: str, /, **values: object) -> list[Message]:
        try:
            template = self._environment.get_template(f"{name}.j2")
            context = template.new_context(values)
            parts = {
                block: "".join(template.blocks[block](context))
                for block in _ROLES
                if block in template.blocks
            } or {"user": template.render(values)}
        except TemplateError as error:
            cause = f"the template {name}.j2 cannot be used: {type(error).__name__}: {error}"
            raise StopRunError("prompts", cause, misconfigured=True) from error
        return [{"role": _ROLES[block], "content": text.strip()} for block, text in parts.items()]
