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
_SHARED = ("judge.j2", "judge_again.j2", "distil.j2", "compact.j2")


def fenced(code: str, language: str = "") -> str:
    longest = max(map(len, re.findall(r"`{3,}", code)), default=2)
    fence = "`" * (longest + 1)
    body = code.strip("\n").rstrip()
    return f"{fence}{language}\n{body}\n{fence}"


def read_folder(folder: Path | str) -> dict[str, str]:
    files = sorted(Path(folder).glob("*.j2"))
    return {each.name: each.read_text(encoding="utf-8-sig") for each in files}


class Templates:
    """The user's outrank a kind's own, which outrank ours."""

    def __init__(self, users: Mapping[str, str], kinds_folder: Path | str | None = None) -> None:
        self.sources = read_folder(Path(__file__).parent)
        self._added = (read_folder(kinds_folder) if kinds_folder else {}) | dict(users)
        self.sources |= self._added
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
        """The kind's own, those that kinds share, and all that these include."""
        used = [name for name in self.sources if name.startswith(f"{prefix}_")]
        used += ["reflect.j2"] * (f"{prefix}_reflect.j2" not in used)
        used += [name for name in (*_SHARED, *self._added) if name not in used]
        for name in used:
            quoted = re.findall(r"""["']([\w.-]+\.j2)["']""", self.sources[name])
            used += [each for each in quoted if each in self.sources and each not in used]
        return {name: self.sources[name] for name in sorted(used)}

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
