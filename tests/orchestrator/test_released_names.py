"""The commands, Python names, fields and metrics that any release had are still there."""

import dataclasses
import enum
import inspect
import pkgutil

import pytest

from support import interface
from support.releases import load_redis


def of_each_release(part):
    found = interface.released(part)
    return pytest.mark.parametrize(("release", part), found.items(), ids=list(found))


def missing(released, now):
    return [(it, word) for it in released for word in released[it].split() if word not in now[it]]


@of_each_release("commands")
def test_every_command_keeps_its_flags(release, commands):
    assert missing(commands, interface.flags()) == []


@of_each_release("choices")
def test_every_option_keeps_its_choices(release, choices):
    assert missing(choices, interface.choices()) == []


@of_each_release("python")
def test_every_python_name_is_still_there(release, python):
    for name, arguments in python.items():
        found = pkgutil.resolve_name(name)
        if arguments:  # in the same order, since they may be given by position
            assert f"{' '.join(inspect.signature(found).parameters)} ".startswith(f"{arguments} ")


@of_each_release("signatures")
def test_every_call_that_was_valid_still_is(release, signatures):
    for name, parameters in signatures.items():
        found = pkgutil.resolve_name(name)
        if hasattr(found, "model_rebuild"):  # a record has no signature before its first use
            found.model_rebuild()
        now = inspect.signature(found).parameters
        before = inspect.signature(eval(f"lambda {parameters}: None")).parameters
        for at, old in enumerate(before.values()):
            new, where = now.get(old.name), f"{name}: {old}"
            assert new, where
            assert new.kind in (old.kind, new.POSITIONAL_OR_KEYWORD), where
            assert old.kind > old.POSITIONAL_OR_KEYWORD or list(now)[at] == old.name, where
            assert old.default is old.empty or new.default is not new.empty, where
        for new in (now[each] for each in now.keys() - before.keys()):
            takes_any = new.kind in (new.VAR_POSITIONAL, new.VAR_KEYWORD)
            assert takes_any or new.default is not new.empty, f"{name} now needs {new.name}"


@pytest.mark.parametrize(
    ("name", "fields"),
    sorted({each for found in interface.released("fields").values() for each in found.items()}),
)
def test_a_public_class_keeps_its_fields(name, fields):
    found, released = pkgutil.resolve_name(name), fields.split()
    if issubclass(found, enum.Enum):
        assert {each: found[each].value for each in released} == {it: it.lower() for it in released}
    elif dataclasses.is_dataclass(found):
        now = dataclasses.fields(found)
        assert set(released) <= {each.name for each in now}
        by_position = [each.name for each in now if not each.kw_only]
        kept = [each for each in released if each in by_position]
        assert by_position[: len(kept)] == kept
    else:
        assert set(released) <= found.model_fields.keys()
        required = {name for name, each in found.model_fields.items() if each.is_required()}
        assert required <= set(released)


@of_each_release("metrics")
def test_the_metrics_keep_their_names_types_and_labels(start_redis, release, metrics):
    redis = start_redis()
    load_redis(redis.client, interface.FIXTURES / release)

    served = interface.metrics(redis.url)

    assert {name: served.get(name) for name in metrics} == metrics
