"""Checks the user's prompt templates, before anything is spent."""

import difflib
from collections.abc import Mapping

from jinja2 import TemplateSyntaxError

from mulligan.orchestrator.errors import InputError
from mulligan.workers.kinds.base import Kind
from mulligan.workers.prompts import Templates


def check_templates(users: Mapping[str, str], kind: Kind) -> None:
    known, templates = Templates({}, kind.template_folder).sources, Templates(users)
    for name in users:
        if name not in known and not any(name in text for text in users.values()):
            (closest,) = difflib.get_close_matches(name, known, 1, 0.0)
            raise InputError(f"--prompts: nothing would use {name}; did you mean {closest}?")
        try:
            templates.compile(name)
        except TemplateSyntaxError as error:
            raise InputError(f"--prompts: {name}:{error.lineno}: {error.message}") from error
