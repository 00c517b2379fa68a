"""Decides whether a command continues the run in a folder, and keeps that run's record."""

import json
import platform
import re
import uuid
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from mulligan import __version__
from mulligan.orchestrator import folder as files
from mulligan.orchestrator.errors import InputError
from mulligan.orchestrator.folder import LockedFolder
from mulligan.orchestrator.options import flag_of
from mulligan.orchestrator.plan import Plan
from mulligan.orchestrator.results import FORMAT
from mulligan.orchestrator.terminal import some_of
from mulligan.workers.settings import ROLES, ModelSettings, Settings

_CHANGES_NO_ANSWER = {
    "api_base",
    "price",
    "concurrency",
    "request_timeout",
    "wait_for_model",
    "sandbox_reuse",
}
_MAY_GROW = {"limit", "samples"}
_MINOR_VERSION = re.compile(r" \d+\.\d+")
_LIBRARIES = ("litellm", "celery", "redis", "docker")


def begin_or_resume(folder: LockedFolder, plan: Plan, sandbox: dict[str, str]) -> dict[str, Any]:
    """Write and return the run's record. Raises InputError if the folder holds another run."""
    tasks, settings = plan.tasks, plan.settings
    record = folder.run_record()
    last_summary = folder.read_json(files.SUMMARY) or {}
    if record and (differences := _differences(folder, record, plan, sandbox, last_summary)):
        # A mistyped model name should not cost the user their folder.
        if last_summary.get("usage", {}).get("calls") != 0 or record["command"] != "run":
            raise InputError(
                "\n  ".join([f"{folder.path} holds a different run:", *differences])
                + "\nRepeat its command to resume it, or name another folder with --out."
            )
        folder.remove(files.LEDGER, files.RESULTS, files.TRANSCRIPTS)
        record = None
    record = record or {
        "run": uuid.uuid4().hex[:12],
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "reported_models": {},
    }
    earlier = [*record.get("earlier_sandboxes", []), record.get("sandbox")]
    record |= {
        "command": plan.command,
        "samples": plan.origin,
        "settings": settings.model_dump(mode="json"),
        "tasks": {"file": tasks.path.name, "sha256": tasks.sha256, "count": len(tasks.lines)},
        "versions": {
            "mulligan": __version__,
            "python": platform.python_version(),
            **{name: version(name) for name in _LIBRARIES},
        },
        "sandbox": sandbox,
        "earlier_sandboxes": [each for each in earlier if each and each != sandbox],
    }
    folder.write_run_record(record)
    folder.write_json(
        files.TASK_DIGESTS, {"format": FORMAT, "tasks": tasks.digests, "samples": plan.digests}
    )
    folder.remove(files.SUMMARY)  # from here on it would be out of date
    return record


def _differences(
    folder: LockedFolder,
    record: dict[str, Any],
    plan: Plan,
    sandbox: dict[str, str],
    last_summary: dict[str, Any],
) -> list[str]:
    tasks, settings = plan.tasks, plan.settings
    if record["command"] != plan.command:
        return [f"it was made by `mulligan {record['command']}`"]
    refused_stage = (last_summary.get("stopped") or {}).get("never_answered")
    if refused_stage in record["reported_models"]:  # it answered before this run last ended
        refused_stage = None
    found = setting_differences(
        Settings.model_validate(record["settings"]), settings, refused_stage
    )
    stored = folder.read_json(files.TASK_DIGESTS) or {}
    if tasks.sha256 != record["tasks"]["sha256"]:
        found += _file_differences(
            f"the task file {tasks.path}", stored.get("tasks", {}), tasks.digests
        )
    if plan.origin != record["samples"]:
        before = dict(sorted(stored.get("samples", {}).items()))
        found += _file_differences("the samples file", before, dict(sorted(plan.digests.items())))
    return found + _sandbox_differences(record["sandbox"], sandbox)


def setting_differences(old: Settings, new: Settings, free_stage: str | None = None) -> list[str]:
    """`free_stage` names a stage whose model has never answered, and so may be corrected."""
    found = []
    for name in Settings.model_fields:
        was, now = getattr(old, name), getattr(new, name)
        if name in _MAY_GROW:
            if (now or float("inf")) < (was or float("inf")):
                found.append(f"{_changed(flag_of(name), was, now)}; it may only grow")
        elif name == "ids":
            if set(was or ()) != set(now or ()):
                found.append(_changed("--ids", was, now))
        elif name in _CHANGES_NO_ANSWER or name == "stages":
            continue
        elif name in ModelSettings.model_fields:
            found += _model_differences(name, old, new, free_stage)
        elif was != now:
            found.append(_changed(flag_of(name), was, now))
    return found


def _model_differences(name: str, old: Settings, new: Settings, free: str | None) -> list[str]:
    found: dict[str, None] = {}
    for role in ROLES:
        was, now = getattr(old.model_for(role), name), getattr(new.model_for(role), name)
        if was != now and role != free:
            general = (was, now) == (getattr(old, name), getattr(new, name))
            own = f"--{role}-model" if name == "model" and role != "actor" else f"{role} {name}"
            found[_changed(flag_of(name) if general else own, was, now)] = None
    return list(found)


def _file_differences(file: str, stored: dict[str, str], now: dict[str, str]) -> list[str]:
    groups = {
        "changed": [each for each in now if stored.get(each, now[each]) != now[each]],
        "added": [each for each in now if each not in stored],
        "removed": [each for each in stored if each not in now],
    }
    found = [f"{how} {some_of(ids)}" for how, ids in groups.items() if ids]
    if not found and list(stored) != list(now):
        found = ["its tasks are in another order"]
    return [f"{file} differs: {'; '.join(found)}"] if found else []


def _sandbox_differences(old: dict[str, str], new: dict[str, str]) -> list[str]:
    """Only what answers can tell apart: a patch release or another engine is just recorded."""
    if _MINOR_VERSION.findall(old["interpreter"]) != _MINOR_VERSION.findall(new["interpreter"]):
        return [_changed("the sandbox's interpreter", old["interpreter"], new["interpreter"])]
    if "image" in old and "image" in new and old["image"] != new["image"]:
        return [_changed("the sandbox's image", old["image"], new["image"])]
    return []


def _changed(what: str, was: object, now: object) -> str:
    def shown(value: object) -> str:
        return "not set" if value is None else json.dumps(value, ensure_ascii=False)

    return f"{what} was {shown(was)}, and is now {shown(now)}"
