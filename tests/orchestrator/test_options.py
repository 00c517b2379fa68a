"""What follows from an option's one declaration."""

import json

import pytest

from mulligan.orchestrator import config, grammar, help_pages, options
from mulligan.orchestrator.commands.completion import completion
from mulligan.orchestrator.errors import InputError
from mulligan.orchestrator.running.resume import setting_differences
from mulligan.workers.options import OPTIONS
from mulligan.workers.settings import Settings
from support.interface import FIXTURES

RELEASED = list(FIXTURES.glob("*/*/run.json"))
WITH_CHOICES = [each for each in OPTIONS.values() if each.choices]


def loaded(*words, environment=None):
    words = ["run", "tasks.jsonl", *map(str, words)]
    return config.load(vars(grammar.parser(words).parse_args(words)), environment or {})


def test_every_setting_is_a_flag_of_run_and_every_group_has_a_command():
    flags = vars(grammar.parser().parse_args(["run", "tasks.jsonl"]))
    taken = {title for each in grammar._COMMANDS for title in each.groups.split()}

    assert Settings.model_fields.keys() - flags.keys() == {"stages"}
    assert taken == {each.group for each in options.ALL}
    assert sorted(taken) == sorted(" ".join(help_pages.HEADINGS.values()).split())


def test_every_example_in_the_help_is_a_valid_command_line():
    pages = [help_pages.OVERVIEW, *help_pages.PAGES.values()]
    parser, examples = grammar.parser(), [it for page in pages for it in page.examples]

    assert all(parser.parse_args(each.split()).command for each in examples)


def test_every_released_setting_keeps_its_name():
    stored = {name for each in RELEASED for name in json.loads(each.read_text())["settings"]}

    assert {"window", "round_size"} <= stored <= Settings.model_fields.keys()


def test_the_default_that_help_shows_is_the_one_that_a_run_gets():
    shown = [each for each in OPTIONS.values() if each.default and each.name != "kind"]

    for option in shown:
        value = option.help.rpartition("(default: ")[2].removesuffix(")")
        given = Settings.model_validate({option.name: value})
        assert getattr(given, option.name) == getattr(Settings(), option.name)
    assert {"sandbox_memory", "max_trials", "strategy"} <= {each.name for each in shown}


@pytest.mark.parametrize("option", WITH_CHOICES, ids=lambda option: option.name)
def test_a_flag_a_variable_and_a_key_set_the_same_and_a_resume_notices(option, tmp_path):
    # A vote needs a strategy too.
    value = next(it for it in reversed(option.choices) if it not in ("vote", option.default))
    (path := tmp_path / "c.toml").write_text(f"{option.name} = {value!r}")

    by_flag = loaded(option.flag, value).settings

    assert getattr(by_flag, option.name) == value
    assert by_flag == loaded(environment={option.variable: value}).settings
    assert by_flag == loaded("--config", path).settings
    noticed = any(option.flag in each for each in setting_differences(Settings(), by_flag))
    assert noticed == (option.name not in ("client", "layout"))


def test_completion_offers_an_options_choices(capsys):
    completion("bash")

    (line,) = (it for it in capsys.readouterr().out.splitlines() if "run___memory_choices=" in it)
    assert line.partition("=")[2].replace("'", "") == "(task shared frozen)"


def test_a_named_model_has_its_own_table_which_no_run_stores(tmp_path):
    path = tmp_path / "c.toml"
    path.write_text('[models."a/b.1"]\nprice = [1, 2]\n[models.c]\napi-base = "http://c/v1"')

    found = loaded("--config", path)

    assert (found.models["a/b.1"].price, found.models["c"].api_base) == ((1, 2), "http://c/v1")
    assert found.settings == Settings()
    path.write_text('top_p = 1\n[models."a/b.1"]\ntop_p = 2')
    with pytest.raises(InputError, match=r"c\.toml:3: top_p: should be less"):
        loaded("--config", path)


def test_a_flag_that_repeats_adds_up_and_any_other_takes_its_last_value():
    settings = loaded("--field", "id=A", "--field", "prompt=B", "--limit", 1, "--limit", 2).settings

    assert (settings.field, settings.limit) == ({"id": "A", "prompt": "B"}, 2)
