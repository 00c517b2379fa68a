import pytest
from hypothesis import given
from hypothesis import strategies as st

from mulligan.workers.kinds.qa.matching import f1, matches


@pytest.mark.parametrize(
    ("answer", "gold"),
    [
        ("$1,000", "1000"),
        ("1000.0", "1,000"),
        ("The Oslo.", "oslo"),
        ("-$3", "-3"),
        ("A", "a"),
        ("B52", "B-52"),
        ("$1,234.5 million", "1234.5 million"),
        ("**-5** C", "-5 C"),
        ("No.5", "No5"),
        ("2.5 KM.", "2.5 km"),
    ],
)
def test_equal_answers(answer, gold):
    assert matches(answer, gold)


@pytest.mark.parametrize(
    ("answer", "gold"),
    [
        ("-3", "3"),
        ("1.5", "15"),
        ("1/2", "12"),
        ("(-3)", "3"),
        ("1,5", "15"),
        ("the", "A"),
        ("1.5 million", "15 million"),
        ("-1/2", "1/2"),
        ("-$5 million", "$5 million"),
        (".5 inch", "5 inch"),
        ("x=-3", "x=3"),
        ("it was -5 C", "It was 5 C"),
    ],
)
def test_different_answers(answer, gold):
    assert not matches(answer, gold)


@given(st.integers(-(10**20), 10**20), st.integers(-3, 3))
def test_a_number_matches_only_itself_however_it_is_grouped(number, off_by):
    assert matches(f"{number:,}", str(number + off_by)) == (off_by == 0)


@pytest.mark.parametrize(
    ("answer", "gold", "score"),
    [("the river Gaula", "Gaula", 2 / 3), ("no way", "no", 0), ("1.5", "15", 0), ("x", "y", 0)],
)
def test_f1(answer, gold, score):
    assert f1(answer, gold) == pytest.approx(score)
