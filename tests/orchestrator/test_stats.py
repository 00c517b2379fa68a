import random
from math import comb

import pytest

from mulligan.orchestrator.scores.stats import interval


@pytest.mark.parametrize(
    ("solved", "tasks", "clopper_pearson"),
    [
        (0, 10, (0, 0.3085)),
        (7, 15, (0.2127, 0.7341)),
        (164, 164, (0.9778, 1)),
        (500, 1000, (0.4685, 0.5315)),
    ],
)
def test_a_share_gets_the_exact_interval(solved, tasks, clopper_pearson):
    found = interval([1] * solved + [0] * (tasks - solved), 0, 1)
    assert found == pytest.approx(clopper_pearson, abs=0.0001)


@pytest.mark.parametrize(("gained", "lost"), [(0, 0), (4, 0), (5, 0), (6, 0), (9, 1), (17, 29)])
def test_a_difference_is_clear_when_mcnemars_exact_test_says_so(gained, lost):
    changed = gained + lost
    chance = sum(comb(changed, n) for n in range(min(gained, lost) + 1)) / 2**changed

    low, high = interval([1] * gained + [-1] * lost + [0] * 50, -1, 1)

    assert (low > 0 or high < 0) == (chance < 0.025)


def test_many_distinct_shares_give_about_the_normal_interval():
    values = [round(random.Random(n).uniform(-1, 1), 2) for n in range(2000)]
    mean, margin = sum(values) / 2000, 1.96 / (3 * 2000) ** 0.5

    assert interval(values, -1, 1) == pytest.approx((mean - margin, mean + margin), abs=0.002)
