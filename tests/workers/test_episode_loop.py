from hypothesis import given
from hypothesis import strategies as st

from mulligan.workers.loop import handed_in, next_stage, recall
from mulligan.workers.records import Attempt, Episode, Evaluation, Grade, Trial
from mulligan.workers.settings import Settings

SETTINGS = st.builds(
    Settings,
    strategy=st.sampled_from(["reflexion", "single", "retry", "last-attempt"]),
    max_trials=st.integers(1, 6),
    window=st.integers(1, 3),
)


@given(SETTINGS, st.lists(st.sampled_from([0.0, 0.5, 1.0]), min_size=6, max_size=6))
def test_the_loop_stops_at_a_pass_and_reflects_only_between_trials(settings, scores):
    episode = Episode(task_id="t", sample=0, steered_by="", graded_by="", tests=None)
    stages = []
    while stage := next_stage(episode, settings):
        stages.append(stage)
        n = len(episode.trials)
        if stage == "tests":
            episode = episode.model_copy(update={"tests": ("assert 1",)})
        elif stage == "act":
            written = [str(each + 1) for each in range(stages.count("reflect"))]
            assert list(recall(episode, settings).reflections) == written[-settings.window :]
            episode = episode.with_trials(*episode.trials, Trial(attempt=Attempt(answer=str(n))))
        else:
            episode = episode.with_last_trial(
                **{
                    "evaluate": {
                        "evaluation": Evaluation(passed=scores[n - 1] == 1, score=scores[n - 1])
                    },
                    "reflect": {"reflection": str(n)},
                    "grade": {"grade": Grade(correct=False)},
                }[stage]
            )

    trials = min(settings.trial_limit, [*scores, 1].index(1) + 1)
    failed_trial = ["act", "evaluate", *["reflect"] * (settings.strategy == "reflexion")]
    assert stages == ["tests", *failed_trial * (trials - 1), "act", "evaluate", "grade"]
    assert handed_in(episode) == scores.index(max(scores[:trials]))


def test_code_that_runs_beats_no_code_at_the_same_score():
    def trial(reason, defect=None):
        verdict = Evaluation(passed=False, score=0, reason=reason)
        return Trial(attempt=Attempt(answer="", defect=defect), evaluation=verdict)

    trials = trial("no_code", "no_code"), trial("compile"), trial("wrong")
    assert (
        handed_in(Episode(task_id="t", sample=0, steered_by="", graded_by="", trials=trials)) == 2
    )
