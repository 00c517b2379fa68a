from itertools import combinations
from statistics import mean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mulligan.orchestrator.scores.stats import pass_at_k
from mulligan.orchestrator.terminal import inert


@given(st.lists(st.booleans(), min_size=1, max_size=8), st.integers(1, 8))
def test_pass_at_k_is_the_share_of_draws_with_a_right_sample(samples, k):
    k = min(k, len(samples))

    expected = mean(map(any, combinations(samples, k)))
    assert pass_at_k(len(samples), sum(samples), k) == pytest.approx(expected)


def test_escape_codes_are_shown_and_not_obeyed():
    assert inert("a\x1b[2Jb\rc\n\té") == "a\\x1b[2Jb\\rc\n\té"
