"""What today's code offers to programs, in the forms of a release's `interface.json`."""

import argparse
import csv
import json
import urllib.request
from pathlib import Path
from typing import Literal, get_args, get_origin

from prometheus_client.parser import text_string_to_metric_families

from mulligan.orchestrator import grammar
from mulligan.orchestrator.options import OutputFields, WorkerFields
from mulligan.orchestrator.services.fleets import Fleet
from mulligan.orchestrator.services.metrics import Metrics
from mulligan.workers import kinds
from mulligan.workers.options import ModelFields, RunFields, values
from mulligan.workers.options.option import flag_of
from support.services import free_port

FIXTURES = Path(__file__).parents[1] / "fixtures"
STDOUT = "-"


def released(part):
    """That part of each release's interface, by the name of its folder."""
    found = {it.parent.name: json.loads(it.read_text()) for it in FIXTURES.glob("*/interface.json")}
    return {name: found[name][part] for name in sorted(found) if part in found[name]}


def _actions(parser, words=()):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, command in action.choices.items():
                yield from _actions(command, (*words, word))
        else:
            yield " ".join(words), action


def flags():
    found = {}
    for command, action in _actions(grammar.parser()):
        found.setdefault(command, []).extend(action.option_strings)
    return found


def choices():
    found = {
        flag_of(name): get_args(each)
        for fields in (ModelFields, RunFields, OutputFields, WorkerFields)
        for name, annotation in fields.__annotations__.items()
        for each in (annotation, *get_args(annotation))
        if get_origin(each) is Literal
    }
    for command, action in _actions(grammar.parser()):
        if action.choices:
            found[" ".join([command, *action.option_strings])] = action.choices
    return found | {"--strategy": values.STRATEGIES, "--kind": kinds.OURS}


def metrics(redis_url):
    """A run's metrics have their labels only if the Redis holds such a run."""
    port = free_port()
    call = {"role": "actor", "seconds": 1, "cost": 1, "input_tokens": 1, "output_tokens": 1}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with Fleet(redis_url) as fleet:
        served = Metrics(fleet, "127.0.0.1", port)
        for outcome in ("done", "retried", "reply"):
            served.observe({"outcome": outcome, "stage": "act", "service": "actor", **call})
        with direct.open(f"http://127.0.0.1:{port}/metrics") as page:
            families = list(text_string_to_metric_families(page.read().decode()))
    return {
        each.name: {
            "type": each.type,
            "labels": " ".join(sorted({it for row in each.samples for it in row.labels} - {"le"})),
        }
        for each in families
        if not each.name.endswith("_created")  # the client library's own
    }


def fields_from(project, command, places, **addresses):
    """Runs the command. For each of the files, or STDOUT, it gives the fields that are there."""
    printed = project.mulligan(*command.format(**addresses).split()).stdout
    found = {}
    for place in places:
        text = printed if place == STDOUT else (project.folder / place).read_text()
        if place.endswith(".csv"):
            rows = csv.DictReader(text.splitlines(keepends=True))
        else:
            rows = map(json.loads, [text] if place.endswith(".json") else text.splitlines())
        found[place] = {field for row in rows for field in _fields(row)}
    return found


def _fields(value, path=""):
    """Such as `trials.usage.calls:number`. A field that is null has no type."""
    if path:
        yield path
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _fields(each, f"{path}.{name}" if path else name)
    elif isinstance(value, list):
        yield f"{path}:list"
        for each in value:
            yield from _fields(each, path) if isinstance(each, dict) else ()
    elif value is not None:
        yield f"{path}:{ {str: 'text', bool: 'boolean'}.get(type(value), 'number') }"
