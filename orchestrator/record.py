"""A run's record, as `run.json` holds it."""

import platform
import uuid
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from mulligan import __version__
from mulligan.orchestrator.plan import Plan

_LIBRARIES = ("litellm", "celery", "redis", "docker")


def new_id() -> str:
    """Begins with a letter, so that nothing takes it for a number."""
    return f"r{uuid.uuid4().hex[:11]}"


def record_of(plan: Plan, earlier: dict[str, Any] | None = None) -> dict[str, Any]:
    tasks = plan.tasks
    history = earlier or {
        "run": new_id(),
        "mark": new_id(),
        "left_on": None,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "reported_models": {},
        "estimated_tokens": False,
        "sandbox": None,
        "other_sandboxes": [],
        "set_by_workers": [],
    }
    return history | {
        "command": plan.command,
        "settings": plan.settings.model_dump(mode="json"),
        "tasks": {
            "file": tasks.path.name,
            "sha256": tasks.sha256,
            "digest": tasks.digest,
            "count": tasks.count,
        },
        "samples": plan.origin,
        "corpus": plan.corpus and plan.corpus.digest,
        "size": asdict(plan.size),
        "languages": plan.languages,
        "unanswered": plan.unanswered,
        "merged_from": None,
        "versions": {
            "mulligan": __version__,
            "python": platform.python_version(),
            **{name: version(name) for name in _LIBRARIES},
        },
        "prompts": plan.templates.used_by(tasks.kind.template_prefix) if plan.calls_models else {},
    }
