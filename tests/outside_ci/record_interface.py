"""For record_release.py: adds `interface.json` and the templates to a folder of recorded runs.

Only what is public goes in, so a member, argument or field must be named by its reference pages.
"""

import dataclasses
import enum
import inspect
import json
import pkgutil
import re
import shutil
import sys
import tempfile
from itertools import takewhile
from pathlib import Path

from jinja2 import meta

import mulligan
import mulligan.sandbox
from mulligan.workers.prompts import Templates
from support import interface, warm
from support.interface import STDOUT
from support.project import Project
from support.releases import load_redis, server_for
from support.services import RedisServer

REFERENCE = Path(__file__).parents[2] / "docs/reference"
PAGES = {"Result": "run-folder", "Run": "python", "RunStoppedError": "python"}
MADE_BY_US = ("Memory", "Outcome", "Report", "Result", "Run", "RunStoppedError", "Tools", "Trial")
# Their pages use these words for something else.
PRIVATE = {"Result": {"defect", "first_try"}, "Trial": {"model"}, "Grade": {"explanation"}}
RUN_JSON = {"format:number", "settings", "versions", "reported_models", "sandbox"}
IN_THE_DATA = {"Subdomain", "actor", "scripted"}  # keys under which there are public fields

MODEL = "--model scripted --seed 7 --api-base {model}"
# For each command, where it writes, and the pages that describe those fields.
OUTPUTS = {
    f"run original.jsonl {MODEL} --strategy best-of --by Subdomain --out new --json": {
        STDOUT: "run-folder running batches",
        "new/summary.json": "run-folder",
        "new/results.jsonl": "run-folder",
        "new/run.json": None,
    },
    "report new": {"new/results.csv": "results"},
    "status updated --json": {STDOUT: "run-folder running batches"},
    "status batch --json": {STDOUT: "run-folder running batches"},
    "status --json --redis {redis}": {STDOUT: "fleet run-folder batches"},
    "status nightly-vote --json --redis {redis}": {STDOUT: "fleet run-folder batches"},
    "check tree.jsonl --json": {STDOUT: "tasks"},
    "compare ablation --json": {STDOUT: "comparing"},
    "compare ablation/single ablation/best-of-3 --json": {STDOUT: "comparing"},
    "export updated --as samples": {STDOUT: "exports"},
    "export terminal --as predictions": {STDOUT: "exports"},
    "export terminal --as chat": {STDOUT: "exports"},
    "export terminal --as sft": {STDOUT: "exports"},
    "export ablation --as pairs": {STDOUT: "exports"},
    "export ablation --as rollouts": {STDOUT: "exports"},
}


def named_in(pages):
    text = "".join((REFERENCE / f"{each}.md").read_text() for each in pages.split())
    spans = re.findall(r"`([^`\n]+)`", text)
    return {word for each in spans if each[0] != "-" for word in re.findall(r"\w+", each)}


def public_names():
    """Each with the words of its pages."""
    for name in [*mulligan.__all__, "open"]:
        pages = PAGES.get(name, "python" if name.islower() else "extending strategies")
        yield f"mulligan:{name}", named_in(pages) - PRIVATE.get(name, set())
    for name in mulligan.sandbox.__all__:
        yield f"mulligan.sandbox:{name}", named_in("grading")


def signature_of(function, words):
    """After a private parameter, the public ones are promised only as keywords."""
    every = list(inspect.signature(function).parameters.values())

    def is_public(it):
        return it.default is it.empty or it.name in words

    leading = list(takewhile(is_public, every))
    rest = [it for it in every[len(leading) :] if is_public(it)]
    kept = leading + [it.replace(kind=max(it.kind, it.KEYWORD_ONLY)) for it in rest]
    bare = [
        it.replace(annotation=it.empty, default=it.empty if it.default is it.empty else ...)
        for it in kept
    ]
    return str(inspect.Signature(bare))[1:-1].replace("Ellipsis", "...")


def fields_of(found, words):
    if issubclass(found, enum.Enum):
        return list(found.__members__)
    if dataclasses.is_dataclass(found):
        return [each.name for each in dataclasses.fields(found) if each.name in words]
    declared = getattr(found, "model_fields", {})
    return [name for name, each in declared.items() if name in words or each.is_required()]


def python():
    names, signatures, fields = {}, {}, {}
    for name, words in public_names():
        names[name], found = "", pkgutil.resolve_name(name)
        if not inspect.isclass(found):
            signatures[name] = signature_of(found, words)
            continue
        if issubclass(found, mulligan.Record):
            found.model_rebuild()
        earlier = " ".join(each.get(name, "") for each in interface.released("fields").values())
        if own := fields_of(found, words | set(earlier.split())):
            fields[name] = " ".join(own)
        is_made = "__init__" in vars(found) or (own and not issubclass(found, enum.Enum))
        if is_made and found.__name__ not in MADE_BY_US and found is not mulligan.Strategy:
            signatures[name] = signature_of(found, words)
        for member, value in vars(found).items():
            if member in words and member not in own and not member.startswith("_"):
                names[f"{name}.{member}"] = ""
                if inspect.isfunction(value):
                    signatures[f"{name}.{member}"] = signature_of(value, words)
    return {"python": names, "signatures": signatures, "fields": fields}


def templates(folder):
    ours, variables = Templates({}), {}
    (folder / "prompts").mkdir()
    for name, text in ours.sources.items():
        (folder / "prompts" / name).write_text(text)
        tree = ours._environment.parse(text)
        variables[name] = " ".join(sorted(meta.find_undeclared_variables(tree)))
    return variables


def promised(fields, pages):
    """A field stands for those above it, and one with a type for the same without."""
    if pages is None:
        return " ".join(sorted(fields & RUN_JSON))
    words = named_in(pages) | IN_THE_DATA | {"format"}
    kept = {it for it in fields if set(it.partition(":")[0].split(".")) <= words}
    leaves = [it for it in kept if not any(re.match(f"{it}[.:]", other) for other in kept)]
    assert leaves
    return " ".join(sorted(leaves))


def outputs(folder, scratch):
    """The commands run on a copy, since some of them write."""
    project = Project(shutil.copytree(folder, scratch / "copy"))
    redis, found = RedisServer(scratch / "redis"), {}
    try:
        load_redis(redis.client, folder)
        with warm.forking(), server_for("") as server:
            for command, places in OUTPUTS.items():
                addresses = {"model": server.url, "redis": redis.url}
                written = interface.fields_from(project, command, places, **addresses)
                found[command] = {it: promised(written[it], places[it]) for it in places}
        return {"outputs": found, "metrics": interface.metrics(redis.url)}
    finally:
        redis.kill()


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        found = {
            "commands": {name: " ".join(each) for name, each in interface.flags().items()},
            "choices": {name: " ".join(each) for name, each in interface.choices().items()},
            **python(),
            "template_variables": templates(folder),
            **outputs(folder, Path(scratch)),
        }
    (folder / "interface.json").write_text(json.dumps(found, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
