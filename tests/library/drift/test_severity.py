"""Finding harsh, lenient and erratic raters from comparisons of scores."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corater.drift.severity import Comparison, Scorer, ScorerKind, assess_raters

ENGINE, NEW_ENGINE = Scorer(ScorerKind.ENGINE, "1"), Scorer(ScorerKind.ENGINE, "2")
HELD_ENGINE, AGREED = Scorer(ScorerKind.HELD_ENGINE), Scorer(ScorerKind.AGREED)


def compare(rater, other, mean_gap, count=100, std=0.6):
    """Return a comparison whose gaps have exactly this mean and standard deviation."""
    other = Scorer(ScorerKind.RATER, other) if isinstance(other, str) else other
    return Comparison(rater, other, count, count * mean_gap, count * (mean_gap**2 + std**2))


def get_findings(*comparisons):
    assessments = assess_raters(comparisons, 1, 1 / 6)
    return " ".join(assessments[rater].finding for rater in sorted(assessments))


@pytest.mark.parametrize(
    ("gaps", "expected"),
    [
        ((0, 1), "in_line harsh"),
        ((-0.4, -0.4, 1), "in_line in_line harsh"),
        ((0, 1, 1), "in_line harsh harsh"),
        ((0, 0, -1, 1), "in_line in_line lenient harsh"),
        ((1, 1, 1), "in_line in_line in_line"),
        ((1,), "harsh"),
    ],
)
def test_raters_are_judged_against_those_who_agree_with_the_majority(gaps, expected):
    comparisons = [compare(str(index), ENGINE, gap) for index, gap in enumerate(gaps)]
    assert get_findings(*comparisons) == expected


@pytest.mark.parametrize(
    ("comparisons", "expected"),
    [
        ([compare("a", ENGINE, 0), compare("a", NEW_ENGINE, 1)], "in_line"),
        ([compare("a", HELD_ENGINE, 2)], "too_few_reads"),
        ([compare("a", ENGINE, 1, count=9), compare("b", ENGINE, 0)], "too_few_reads in_line"),
        ([compare("a", "b", 1)], "unclear unclear"),
        (
            [compare("a", "b", -2, count=9), compare("a", "c", 0, count=9)],
            "in_line too_few_reads too_few_reads",
        ),
        ([compare("a", "b", 1), compare("b", AGREED, 0, count=20)], "harsh in_line"),
        ([compare("a", "b", 0), compare("c", "d", 0)], "in_line in_line in_line in_line"),
        ([compare("a", "b", 0, count=2000), compare("a", AGREED, 1, count=20)], "harsh harsh"),
        ([compare("a", ENGINE, 0, std=1.3), compare("b", ENGINE, 0)], "erratic in_line"),
    ],
)
def test_a_finding_needs_a_scorer_that_can_support_it(comparisons, expected):
    assert get_findings(*comparisons) == expected


def test_severity_through_the_engine_is_the_difference_of_two_mean_gaps():
    assessment = assess_raters([compare("a", ENGINE, 1.2), compare("b", ENGINE, 0.2)], 1, 0)["a"]
    assert assessment.severity.value == pytest.approx(1)
    assert assessment.severity.high == pytest.approx(1 + 1.96 * 0.6 * (2 / 100) ** 0.5, abs=0.002)
    assert assessment.spread == pytest.approx(0.6 * (100 / 99) ** 0.5)


@given(
    st.dictionaries(
        st.tuples(st.sampled_from("abc"), st.sampled_from(["d", "e", ENGINE, HELD_ENGINE, AGREED])),
        st.tuples(st.floats(-3, 3), st.integers(0, 500), st.floats(0, 2)),
    )
)
def test_any_comparisons_give_finite_estimates(values_by_pair):
    comparisons = [compare(*pair, *values) for pair, values in values_by_pair.items()]
    for assessment in assess_raters(comparisons, 1, 1 / 6).values():
        numbers = *vars(assessment.severity).values(), assessment.spread
        assert np.isfinite([number for number in numbers if number is not None]).all()
        assert assessment.comparison_count >= 10 or assessment.finding == "too_few_reads"
