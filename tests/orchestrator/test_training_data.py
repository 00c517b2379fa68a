import json
import shutil

import pytest

import mulligan
from mulligan.orchestrator.commands.export import export
from mulligan.orchestrator.errors import InputError
from mulligan.orchestrator.storage.folder import RunFolder
from mulligan.workers.parsing import replies
from mulligan.workers.records import Grade
from mulligan.workers.retrieval.index import Index
from support import agents
from support.interface import FIXTURES
from support.made_runs import ended, trial, write_run
from support.training_runs import CAPITAL, PAGES, SECRET, run, save, says, write_all

RELEASED = FIXTURES / "format-1"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return write_all(tmp_path_factory.mktemp("runs"))


@pytest.fixture
def rows(tmp_path):
    def read(folder, form, reasoning=None):
        export(folder, form, tmp_path / "rows.jsonl", reasoning)
        return list(map(json.loads, (tmp_path / "rows.jsonl").read_text().splitlines()))

    return read


def places(lines, *more):
    return [tuple(it[name] for name in ("sample", "trial", *more)) for it in lines]


def said(line, name="completion"):
    return [each["content"] for each in line[name] if each["role"] == "assistant"]


@pytest.mark.parametrize(
    ("kind", "counts"),
    {
        "code": [3, 2, 9],
        "file": [1, 1, 2],
        "question": [2, 1, 3],
        "search": [5, 1, 3],
        "game": [3, 1, 3],
        "terminal": [5, 1, 3],
        "research": [1, 0, 2],
    }.items(),
)
def test_no_wrong_turn_is_a_target_and_no_hidden_test_is_in_a_row(runs, rows, kind, counts):
    sft, pairs, rollouts = found = [rows(runs / kind, it) for it in ("sft", "pairs", "rollouts")]

    assert list(map(len, found)) == counts
    assert "WRONG" not in json.dumps([it.get("chosen") or it["completion"] for it in sft + pairs])
    assert all("WRONG" in said(it, "rejected")[0] for it in pairs)
    assert "WRONG" in json.dumps([it["completion"] for it in rollouts])
    assert SECRET not in json.dumps(found)
    assert "Oslo" not in json.dumps([it["prompt"] for it in sft + pairs + rollouts])
    assert {(it["id"], it["model"], it["score"]) for it in sft + pairs} == {("t", "m", 1.0)}


def test_the_final_grade_decides_and_equal_attempts_are_one_row(runs, rows, capsys):
    sft, pairs, rollouts = (rows(runs / "code", it) for it in ("sft", "pairs", "rollouts"))

    assert places(sft) == [(0, 1), (3, 2), (5, 2)]
    assert "return x\n" in sft[1]["prompt"][-1]["content"]  # the attempt that it repaired
    assert places(pairs, "rejected_sample", "rejected_score") == [(0, 1, 2, 0.0), (0, 1, 3, 0.0)]
    assert pairs[0]["prompt"] == sft[0]["prompt"] == rollouts[1]["prompt"]
    assert places(rollouts, "reward", "reason", "count")[:6] == [
        (0, 1, 1.0, "", 2),
        (2, 1, 0.0, "wrong", 1),
        (3, 1, 0.0, "wrong", 1),
        (3, 2, 1.0, "", 1),
        (4, 1, 1.0, "", 1),
        (5, 1, 0.0, "truncated", 1),
    ]
    assert said(rollouts[5]) == ["<think>\nWRONG, and never en"]
    assert "Left out 2 attempts that passed the final grade but" in capsys.readouterr().err


def test_an_agents_rows_hold_its_tool_calls_and_what_they_returned(runs, rows):
    rollout, (pair,) = rows(runs / "terminal", "rollouts")[0], rows(runs / "terminal", "pairs")

    *_, both, first, second, last = rollout["completion"]
    assert rollout["valid_turns"] == [True, False, False, True, True]
    assert [it["id"] for it in both["tool_calls"]] == [it["tool_call_id"] for it in (first, second)]
    assert both["tool_calls"][1]["function"]["arguments"] == {"command": "ls cart.py"}
    assert (second["content"][-8:], last["content"]) == ("\ncart.py", agents.FINISH)
    assert [it["role"] for it in pair["prompt"]] == ["system", "user", "assistant", "tool"]
    assert pair["chosen"][0]["tool_calls"][0]["function"]["arguments"] == {"command": agents.FIX}
    assert pair["tools"][0]["function"]["name"] == "bash"


def test_a_malformed_tool_call_that_the_run_forgave_is_no_target(rows, tmp_path):
    calls = [
        ("search", {"query": "north"}),
        ("Search", {"q": "Norway"}),
        ("Search", {"query": ["fjord"]}),
        ("Lookup", '{"a": {"word": "fjord"}'),
        ("Finish", {"answer": "Oslo"}),
    ]
    replies, services = [says("", it) for it in calls], {"corpus": Index.build(PAGES)}
    folder = run(tmp_path / "run", "qa", CAPITAL, replies, services=services)

    assert rows(folder, "rollouts")[0]["valid_turns"] == [False, False, False, False, True]


def test_a_reply_keeps_the_indentation_of_its_first_line(rows, tmp_path):
    folder = run(tmp_path / "run", "qa", CAPITAL, ["\n \n    north()\n    Answer: Oslo\n"])

    assert said(rows(folder, "sft")[0]) == ["    north()\n    Answer: Oslo"]


def test_an_answer_that_breaks_a_rule_is_no_target_though_nothing_steered(rows, tmp_path):
    row = CAPITAL | {"choices": ["Oslo", "Bergen"], "answer": "A"}
    folder = run(tmp_path / "run", "qa", row, ["Answer: Oslo"], ["Answer: A"], answer_pattern="^.$")

    assert [it["reward"] for it in rows(folder, "rollouts")] == [1.0, 1.0]
    assert places(rows(folder, "sft")) == [(1, 1)]


def test_reasoning_goes_where_the_chat_template_wants_it(runs, rows):
    def reply(reasoning):
        return rows(runs / "question", "sft", reasoning)[1]["completion"][0]

    plain = {"role": "assistant", "content": "Answer: Oslo"}
    assert reply(None)["content"] == "<think>\nOn a fjord.\n</think>\n\nAnswer: Oslo"
    assert reply("reasoning_content") == plain | {"reasoning_content": "On a fjord."}
    assert reply("none") == plain


@pytest.mark.parametrize(
    "reply",
    [
        "<think>\r\nWhy.\r\n</think>So.",
        "Why.</think>So.",
        "[THINK]Why.[/THINK]So.",
        "<|channel|>analysis<|message|>Why.<|end|><|start|>assistant<|channel|>final<|message|>So.",
        "<think>Why.",
    ],
)
def test_thinking_is_read_without_its_markers(reply):
    assert (replies.thinking(reply), replies.thinking("Write `</think>` last.")) == ("Why.", "")


@pytest.mark.parametrize(("kind", "at"), [("question", 0), ("game", 1)])
def test_a_reply_that_was_paid_for_and_not_used_is_in_no_row(runs, rows, tmp_path, kind, at):
    played = [(it.episode, it.calls) for it in RunFolder(runs / kind).transcripts()]
    for _, calls in played[:2] if kind == "question" else played[:1]:
        changes = {"id": calls[at].id[::-1], "reply": says("LATE.\nAction: wait\nAnswer: Oslo")}
        calls.insert(at, calls[at].model_copy(update=changes))
    late = save(tmp_path / "late", RunFolder(runs / kind).run_record().settings.kind, played)

    for form in ("sft", "rollouts"):
        assert rows(late, form) == rows(runs / kind, form)


def test_a_first_attempt_that_arms_share_is_counted_once(rows, tmp_path):
    folder = tmp_path / "ablation"
    single = run(
        folder / "single", "qa", CAPITAL, ["Answer: Oslo"], ["Answer: Bergen"], max_trials=1
    )
    shutil.copytree(single, folder / "retry")
    run(folder / "best-of", "qa", CAPITAL, ["Answer: Oslo"], ["Answer: Bodø"], max_trials=1)
    arms = {"format": 1, "arms": ["single", "retry", "best-of"]}
    (folder / "ablation.json").write_text(json.dumps(arms))

    assert places(rows(folder, "sft"), "arm") == [(0, 1, "single")]
    assert [it["rejected_arm"] for it in rows(folder, "pairs")] == ["single", "best-of"]
    assert [it["count"] for it in rows(folder, "rollouts")] == [2, 1, 1]
    with pytest.raises(InputError, match="is a part of the run"):
        export(folder, "sft", single / "transcripts.jsonl", None)


def test_arms_that_disagree_on_a_shared_attempt_give_one_row_and_no_target(rows, tmp_path, capsys):
    single = run(tmp_path / "single", "qa", CAPITAL, ["Answer: Oslo"], [says("", filtered=True)])
    first, blocked = ((it.episode, it.calls) for it in RunFolder(single).transcripts())
    for arm, grade in {"retry": Grade(correct=False), "best-of": None}.items():
        episode = first[0].with_trial(first[0].trial(1), grade=grade)
        save(tmp_path / arm, "qa", [(episode, first[1]), blocked])
    arms = {"format": 1, "arms": ["single", "retry", "best-of"]}
    (tmp_path / "ablation.json").write_text(json.dumps(arms))

    assert places(rows(tmp_path, "rollouts"), "arm", "count") == [(0, 1, "single", 1)]
    assert capsys.readouterr().err.splitlines() == [
        "Exported 1 rollout.",
        "Left out 1 attempt that a content filter blocked.",
    ]
    assert rows(tmp_path, "sft") == []


def test_a_stopped_run_and_a_grade_by_citations_get_a_warning(runs, rows, capsys):
    assert len(rows(RELEASED / "stopped", "rollouts")) == len(rows(runs / "research", "sft")) == 1

    warnings = capsys.readouterr().err
    assert "the run is unfinished, so 2 episodes could not be exported" in warnings
    assert "1 episode had only a judge, the model's own tests or a check of citations" in warnings


def test_predictions_name_both_models_of_an_escalation(rows, tmp_path):
    settings = {"kind": "terminal", "stages": {"escalation": {"model": "big"}}}
    folder = write_run(tmp_path / "run", [ended("t", trial(True))], **settings)

    assert rows(folder, "predictions")[0]["model_name_or_path"] == "m+big"


def test_a_retry_that_saw_the_hidden_tests_output_is_left_out(rows, tmp_path, capsys):
    replies = [agents.FINISH, agents.bash(agents.FIX), agents.FINISH]
    folder = run(tmp_path / "run", "terminal", agents.SHOP, replies, steer="output", max_trials=2)

    found = [rows(folder, form) for form in ("sft", "rollouts", "chat")]

    assert "test_hidden" in (folder / "results.jsonl").read_text()
    assert list(map(len, found)) == [0, 1, 0]
    assert "test_hidden" not in json.dumps(found)
    assert capsys.readouterr().err.count("Left out 1 attempt whose prompt may quote") == 3


def test_chat_gives_no_weight_to_an_example_or_a_wrong_attempt(runs, rows):
    (repair,) = rows(runs / "question", "chat")

    turns = [it for it in repair["messages"] if it["role"] == "assistant"]
    assert [it.get("weight", 1) for it in turns] == [0, 0, 1, 1]
    assert ["WRONG" in it["content"] for it in turns] == [True, True, False, False]


def test_a_released_folder_is_exported_from_python(rows, tmp_path):
    out = mulligan.export(RELEASED / "finished", "sft", out=tmp_path / "sft", reasoning="none")

    first, *others = map(json.loads, out.read_text().splitlines())
    assert (first["id"], first["trial"], first["model"], len(others)) == (
        "median",
        2,
        "scripted",
        2,
    )
    assert [it["reward"] for it in rows(RELEASED / "ablation", "rollouts")[:2]] == [1.0, 0.0]


def test_a_folder_with_no_replies_is_refused_and_the_old_export_stays(tmp_path):
    (out := tmp_path / "old.jsonl").write_text("kept")
    shutil.copytree(RELEASED / "finished", bare := tmp_path / "bare")
    (bare / "transcripts.jsonl").unlink()
    shutil.copytree(RELEASED / "finished", damaged := tmp_path / "damaged")
    with (damaged / "transcripts.jsonl").open("a") as file:
        file.write("{}\n")

    causes = {bare: "is missing", damaged: r"jsonl:\d: damaged", RELEASED / "graded": "no prompts"}
    for folder, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            export(folder, "sft", out, None)
    assert out.read_text() == "kept"
