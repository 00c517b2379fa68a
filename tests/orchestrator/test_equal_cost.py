import csv
import json
import shutil
from xml.etree import ElementTree

import pytest

from mulligan.orchestrator.commands.compare import compare
from mulligan.orchestrator.errors import InputError
from mulligan.orchestrator.exports.comparison import write_for_a_paper
from mulligan.orchestrator.report import chart, tables
from mulligan.orchestrator.report.words import describe, small_print, verdict
from mulligan.orchestrator.scores.comparison import Comparison
from mulligan.orchestrator.scores.equal_cost import Spend
from mulligan.orchestrator.scores.side import Side
from mulligan.workers.records import Usage
from support.interface import FIXTURES
from support.made_runs import ended, trial, write_run

RELEASED = FIXTURES / "format-1/finished"


@pytest.fixture
def side(tmp_path):
    def make(name, results, **settings):
        path = tmp_path / str(len(list(tmp_path.iterdir())))
        return Side(write_run(path, results, **settings), name)

    return make


def solving(number, of=40, **spending):
    return [ended(task, trial(task < number, **spending)) for task in range(of)]


def points(found, run=0):
    return [(it.trials, it.solved_share, it.tokens) for it in found.curves[run].points]


def test_a_point_is_what_was_chosen_without_the_grade_and_errors_are_paid_and_unsolved(side):
    results = [
        ended("at once", trial(True, 100)),
        ended("passed over", trial(False), trial(True, 200), trial(False, 400), chosen=[1, 1, 1]),
        ended("spoilt", trial(True), trial(True, 200), trial(False, 400), chosen=[1, 2, 3]),
        ended("error", trial(None), trial(None, 200)),
    ]
    sides = [side("a", results), side("b", [ended(it.id, trial(False)) for it in results])]

    found = Comparison(sides, Spend.parse("9999tokens")).equal_cost

    assert points(found) == [(1, 0.5, 100), (2, 0.5, 250), (3, 0.25, 450)]
    assert [it.cost for it in found.curves[0].points] == [0.0001, 0.00025, 0.00045]
    assert found.ranking[0].point.trials == 3  # the last within the spend, and not the highest
    assert "count here as paid for and unsolved: 1 task in a." in found.notes[0]


def test_a_rivals_errors_make_no_run_clearly_best(side):
    def against(rest):
        rival = [*solving(20, of=20), *(ended(n, trial(rest)) for n in range(20, 40))]
        return Comparison([side("a", solving(35)), side("b", rival)]).equal_cost

    failed, unlucky = against(False), against(None)

    assert verdict(failed) == "At $0.0001 for each task, a is clearly best. It solves 87.5%."
    assert (unlucky.best, unlucky.clear) == ("a", False)
    assert unlucky.ranking[1].against_best.difference == -15 / 40
    assert unlucky.ranking[1].against_best.interval[1] > 5 / 40


@pytest.mark.parametrize(
    ("settings", "usage", "said"),
    [
        ({"memory": "frozen"}, {}, "to learn the lessons that b read is not counted"),
        ({"search": "tavily"}, {}, "web searches of b cost is not counted"),
        ({}, {"cached_tokens": 1}, "Some input of b was cached"),
        ({}, {"cost": 0}, "The price given for b is $0"),
    ],
)
def test_a_cost_that_the_figures_leave_out_is_named(side, settings, usage, said):
    paid = Usage(**{"calls": 1, "input_tokens": 100, "cost": 1e-4} | usage)
    sides = [
        side("a", solving(0, of=1)),
        side("b", [ended(0, trial(True), usage=paid)], **settings),
    ]

    (note,) = Comparison(sides).equal_cost.notes

    assert said in note


def test_calls_whose_replies_were_lost_are_warned_of(side):
    a, b = side("a", solving(1)), side("b", solving(2))
    record = json.loads((b.path / "run.json").read_text())
    (b.path / "run.json").write_text(json.dumps(record | {"spent": {"calls": 43}}))

    (warning,) = Comparison([a, Side(b.path, "b")]).warnings

    assert warning.startswith("b also paid for 3 calls whose replies were lost.")


def test_a_run_whose_tasks_taught_each_other_is_not_cut_short(side):
    results = [ended(0, trial(False), trial(True), trial(True))]

    found = Comparison([side("a", results), side("b", results, memory="shared")]).equal_cost

    assert (len(points(found)), points(found, 1)) == (3, [(3, 1, 300)])


def test_the_printed_spend_gives_the_same_ranking(side):
    sides = [side("a", solving(5, tokens=1)), side("b", solving(30, tokens=1231))]

    usual = Comparison(sides).equal_cost

    assert (str(usual.spend), usual.best) == ("$0.00124", "b")
    assert Comparison(sides, Spend.parse("0.00124usd")).equal_cost == usual


def test_the_best_depends_on_the_spend_and_a_run_beyond_it_is_named(side):
    patient = [ended(n, trial(n < 10), *[trial(n < 30)] * (n >= 10)) for n in range(40)]
    sides = [
        side("once", solving(10)),
        side("twice", patient),
        side("big", solving(40, price=10), model="big"),
    ]

    def at(spend):
        return Comparison(sides, spend and Spend.parse(spend)).equal_cost

    assert (
        verdict(at("0.00001usd"))
        == "At $0.00001 for each task, no run can pay for its first trial."
    )
    assert "once and twice tie at 25.0%" in verdict(at("0.0001usd"))
    assert "Cut short to fit the spend: twice." in small_print(at("0.0001usd"))[1]
    middling = at("0.0005usd")
    assert (middling.best, middling.clear, middling.over_spend) == ("twice", True, ["big"])
    assert small_print(middling)[0] == "big has no point within that spend: its first costs $0.001."
    assert "over half of the spend unused: twice." in small_print(at("0.0005usd"))[1]
    assert (at(None).spend.amount, at(None).best, at(None).notes) == (0.001, "big", [])
    assert "Tokens of different models are not comparable" in at("100tokens").notes[0]


def test_a_lead_that_is_clear_between_two_is_not_clear_among_five(side):
    sides = [side("lucky", solving(26)), *(side(name, solving(20)) for name in "abcd")]

    two, five = (Comparison(each).equal_cost for each in (sides[:2], sides))

    assert (two.clear, five.clear) == (True, False)
    assert verdict(five).endswith(
        "no run is clearly best. lucky solves the most, 65.0%, but a, b, c or d may be as good."
    )
    assert "flatters" in small_print(five)[0]


def test_samples_of_one_task_do_not_narrow_an_interval_or_multiply_the_spend(side):
    def found(samples):
        runs = (
            [ended(n, trial(n < it), sample=k) for n in range(9) for k in range(samples)]
            for it in (2, 6)
        )
        return Comparison(
            [side(name, each) for name, each in zip("ab", runs, strict=True)]
        ).equal_cost

    assert found(8) == found(1)


def test_an_unknown_price_leaves_tokens_and_a_gold_steered_curve_is_flagged(side):
    steered = [ended(0, trial(False), trial(True, price=None), steered_by="gold_answer")]
    sides = [side("a", solving(0, of=1)), side("b", steered)]

    found = Comparison(sides).equal_cost

    assert (found.units, found.spend) == (["tokens"], Spend(amount=200, unit="tokens"))
    assert found.notes[0] == "Spending is in tokens only, since the price of b is unknown."
    assert found.notes[1].startswith("In b the gold answer told the loop when to stop.")
    assert verdict(found).endswith("The gold answer steered b.")
    assert "Steered by gold answer: b" in describe(Comparison(sides))
    with pytest.raises(InputError, match="the price of b is unknown"):
        describe(Comparison(sides, Spend.parse("1usd")))


@pytest.mark.parametrize(
    "text", ["", "5", "0usd", "-1usd", "nanusd", "1e999tokens", "$3", "2 euros"]
)
def test_a_spend_needs_an_amount_and_a_unit(text):
    with pytest.raises(InputError, match="--spend: expected"):
        Spend.parse(text)


def test_a_released_run_gets_its_curve_from_its_transcripts_or_else_only_its_end(tmp_path):
    whole = shutil.copytree(RELEASED, tmp_path / "whole")
    record = json.loads((whole / "run.json").read_text())
    record["settings"]["memory"] = "task"
    (whole / "run.json").write_text(json.dumps(record))
    bare = shutil.copytree(whole, tmp_path / "bare")
    (bare / "transcripts.jsonl").unlink()
    results = [json.loads(line) for line in (bare / "results.jsonl").read_text().splitlines()]
    tokens = sum(it["usage"]["input_tokens"] + it["usage"]["output_tokens"] for it in results)

    found = Comparison([Side(whole), Side(bare)]).equal_cost

    first, *_, last = points(found)
    assert first[2] == 110 < last[2] == tokens / len(results)
    assert [each[1:] for each in points(found, 1)] == [last[1:]]


def test_two_runs_keep_their_json_and_more_are_set_against_the_first(side, capsys):
    a, b, c = (side("", solving(n), top_p=n / 100, price=[n, 1]).path for n in (5, 15, 25))

    compare([a, b], None, True, None, None)
    compare([a, b, c], None, True, None, None)

    two, three = map(json.loads, capsys.readouterr().out.splitlines())
    assert set(two) == {
        *("format", "tasks", "difference", "interval", "verdict", "gained", "lost", "left_out"),
        *("a", "b", "warnings"),
    }
    assert two["b"]["options"] == three["arms"][1]["options"] == {"top_p": 0.15, "price": [15, 1]}
    against = [
        {name: it["difference"] for name, it in run["against"].items()} for run in three["arms"]
    ]
    assert against == [{}, {str(a): 0.25}, {str(a): 0.5}]
    assert three["equal_cost"]["best"] == str(c)
    with pytest.raises(InputError, match="more than once"):
        compare([a, b, a], None, True, None, None)


def test_settings_are_told_apart_by_what_each_role_sends(side):
    every_role = {role: {"top_p": 0.5} for role in ("actor", "reflector", "tests")}
    warm = {"actor": {"temperature": 0.8}, "judge": {"model": "j"}}
    sides = [
        side("general", solving(1), top_p=0.5, temperature=0.2),
        side("by role", solving(1), stages=every_role, temperature=0.2),
        side("warm", solving(1), top_p=0.5, stages=warm, strategy="single", temperature=0.2),
    ]

    assert tables.settings(Comparison(sides)).as_text() == [
        [
            "",
            "--strategy",
            "--max-trials",
            "stages.actor.temperature",
            "--judge-model",
            "Steered by",
        ],
        ["general", "reflexion", "3", "0.2", "-", "given tests"],
        ["by role", "reflexion", "3", "0.2", "-", "given tests"],
        ["warm", "single", "1", "0.8", "j", "given tests"],
    ]


def test_a_name_stays_text_in_csv_latex_and_svg(side, tmp_path):
    name = "=1+1 </text><script>&\\input{x}_%$#^~[*--\n\x1b\uffff"
    sides = [side(name, solving(5), model=name), side("b", solving(30, tokens=9000))]

    write_for_a_paper(out := tmp_path / "paper", Comparison(sides))

    with (out / "ranking.csv").open(encoding="utf-8-sig", newline="") as file:
        best, other = csv.DictReader(file)
    assert (best["name"], best["difference_low"], best["cost_per_task"]) == ("b", "", "0.009")
    assert (other["name"][:5], other["difference"]) == ("'=1+1", "-0.625")
    assert (out / "settings.tex").read_text().split("\n")[4].split(" & ")[1] == (
        r"=1+1 \textless{}/text\textgreater{}\textless{}script\textgreater{}\&\textbackslash{}input"
        r"\{x\}\_\%\$\#\textasciicircum{}\textasciitilde{}{[}{*}{-}{-}"
        r"\textbackslash{}n\textbackslash{}x1b\textbackslash{}uffff"
    )
    assert (out / "ranking.tex").read_text().partition("\\begin")[0].count("\n") == 1
    texts = [it.text for it in ElementTree.parse(out / "usd.svg").iterfind(".//{*}text")]
    assert name[:-3] + r"\n\x1b\uffff" in texts
    assert "Dollars for each task, on a logarithmic scale" in texts
    assert "& $-$62.5 & $-$" in (out / "ranking.tex").read_text()

    write_for_a_paper(out, Comparison([sides[1], side("unpriced", solving(5, price=None))]))

    assert [each.name for each in out.glob("*.svg")] == ["tokens.svg"]


@pytest.mark.parametrize("tokens", [(0, 0), (1, 1), (7, 139), (100, 3000), (1, 10**9)])
def test_every_mark_lies_within_the_axes(side, tokens):
    sides = [side(str(n), solving(40 * n, tokens=it)) for n, it in enumerate(tokens)]

    drawn = ElementTree.fromstring(chart.draw(Comparison(sides).equal_cost, "tokens"))

    marks = [it.get("points").strip().split(",") for it in drawn.iterfind(".//{*}polyline")]
    (left, low), (right, high) = ([float(it) for it in mark] for mark in marks)
    assert (62 <= left <= right <= 610, low, high) == (True, 316, 26)
