import ast
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mulligan.orchestrator.running.plan import Plan
from mulligan.orchestrator.tasks.taskset import TaskSet
from mulligan.sandbox import Sandbox, SandboxError, SandboxOptions, imports
from mulligan.workers.settings import Settings
from support.tasks import adder


def needs_of(language, *tasks):
    needs = imports.Needs()
    for number, source in enumerate(tasks):
        needs.add(f"t{number}", language, language, [source])
    return needs.listed()


def found_in(language, *tasks):
    return {f"{each.module} {each.name}".strip() for each in needs_of(language, *tasks)}


PYTHON = {
    "import a as b, c.d": {"a", "c", "c.d"},
    "from a import (\n b,\n c)\nfrom d import *": {"a", "a b", "a c", "d"},
    "x = 1; import a": {"a"},
    "def check(f):\n    import a": {"a"},
    "if __name__ == '__main__':\n    import a": {"a"},
    "x = __import__('a').y + importlib.import_module('b').y": {"a", "b"},
    "try:\n    import a\nexcept ValueError:\n    pass": {"a"},
    "try:\n    import a\nexcept Exception:\n    assert False": {"a"},
    "try:\n    import a\nexcept ImportError:\n    sys.exit(1)": {"a"},
    "try:\n    import a\nexcept (OSError, ImportError):\n    import b\nfinally:\n    import c": {
        "c"
    },
    "try:\n    import a\nexcept:\n    a = None\nif a:\n    import a.b": set(),
    "with contextlib.suppress(ImportError):\n    import a": set(),
    "if TYPE_CHECKING:\n    import a": set(),
    "'''\nimport a\n'''\n# import b": set(),
    "from solution import f\nfrom . import g\nfrom __future__ import annotations": set(),
    "sys.modules['a'] = Mock()\nimport a, b": {"b"},
    "open('/tmp/a.py', 'w').write('x = 1')\nimport a, b": {"b"},
    "sys.path.insert(0, '/opt/ours')\nimport a": set(),
    "sys.path.insert(0, '.')\nimport a": {"a"},
    "import a b": set(),
}
OTHERS = [
    ("javascript", "const a = require('a'), b = require( \"@s/b/c\" );", {"a", "@s/b/c"}),
    ("javascript", "import a, { x } from 'a';\nimport {\n y\n} from 'b'\nimport 'c'", set("abc")),
    (
        "javascript",
        "try { if (x) { require('a') } } catch (e) { require('b') }\nrequire('c')",
        {"c"},
    ),
    (
        "javascript",
        "// require('a')\n/* require('b') */ f(\"require('c')\", `require('d')`)",
        set(),
    ),
    ("javascript", "require('node:assert'); require('./solution'); require('a' + x)", set()),
    ("rust", "use rand::Rng;\nextern crate md5;\nuse std::fmt;\nuse Colour::*;", {"rand", "md5"}),
    ("rust", "mod a {}\nuse a::b;\nuse std::{cmp, fmt};\nuse cmp::max;", set()),
]


@pytest.mark.parametrize(
    ("language", "source", "needed"), [*(("python", *each) for each in PYTHON.items()), *OTHERS]
)
def test_only_what_a_test_cannot_do_without_is_needed(language, source, needed):
    assert found_in(language, source) == needed


LINES = ["import a", "import a.b as c", "import a, d", "from a import e, f", "from a import e"]


@given(st.lists(st.lists(st.sampled_from([*LINES, "import a; import g"])).map("\n".join)))
def test_what_earlier_tasks_import_hides_no_need_of_a_later_one(tasks):
    assert found_in("python", *tasks) == set().union(*(found_in("python", it) for it in tasks))


def test_tasks_that_import_the_same_things_are_parsed_once(monkeypatch):
    parsed, parse = [], ast.parse
    with monkeypatch.context() as patch:
        patch.setattr(ast, "parse", lambda *given: parsed.append(given) or parse(*given))
        tasks = (f"import math\nfrom typing import List\nassert f({n})" for n in range(1000))
        needs = needs_of("python", *tasks)

    assert (len(parsed), len(needs), {each.task for each in needs}) == (1, 3, {"t0"})


def test_a_plan_needs_what_will_run_of_the_chosen_tasks(tmp_path):
    program = {"id": "p", "prompt": "Echo.", "language": "javascript"}
    rows = [
        adder(1)
        | {"tests": ["import a\nassert add1(a)"], "hidden_tests": ["import b\nassert add1(b)"]},
        {"id": 2, "prompt": "import c\ndef f():", "imports": "import d", "tests": ["assert f()"]},
        program
        | {"hidden_tests": [{"input": "1", "output": "1"}]}
        | {"checker": "import e\ndef check(input, expected, output): return True"},
        adder(4) | {"tests": ["import unchosen\nassert add4(1)"]},
    ]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))

    with TaskSet(tmp_path / "t.jsonl") as tasks:
        usual, own_tests = (
            {each.module: (each.task, each.box) for each in Plan(tasks, settings).modules}
            for settings in (Settings(limit=3), Settings(limit=3, tests="generated"))
        )

    first, second = ("add1", "python"), ("2", "python")
    assert usual == {"a": first, "b": first, "c": second, "d": second, "e": ("p", "javascript")}
    assert usual.keys() - own_tests.keys() == {"a"}


def test_each_missing_import_is_named_with_a_task_and_its_cure():
    present = [
        *needs_of("python", "import json.decoder\nfrom os import path"),
        *needs_of("javascript", "require('zlib')"),
    ]
    missing = [
        *needs_of("python", "import absent_one.part", "from itertools import absent"),
        *needs_of("javascript", "require('absent-pad')"),
        *needs_of("rust", "use absent_crate::Thing;"),
        ["javascript", "python", "absent_two", "", "checked"],
    ]

    with Sandbox(SandboxOptions("bubblewrap", reuse=99)) as sandbox:
        imports.require(sandbox, present)
        with pytest.raises(SandboxError) as refusal:
            imports.require(sandbox, present + missing)

    lines = str(refusal.value).splitlines()
    assert [each.split(" needs (")[0] for each in lines if each.startswith(" ")] == [
        "  absent_one, which task 't0'",
        "  absent from itertools, which task 't1'",
        "  absent-pad, which task 't0'",
        "  absent_crate, which task 't0'",
        "  absent_two, which task 'checked'",
    ]
    assert lines[6].endswith("add --sandbox-packages absent-one,absent-two")
    assert lines[8:] == [
        "Choose a Python that has it with --sandbox-python PATH.",
        "Name an image that has absent-pad with --sandbox-image NAME.",
        "Name an image that has absent_crate with --sandbox-image NAME.",
    ]
