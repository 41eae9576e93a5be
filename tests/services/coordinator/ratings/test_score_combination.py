"""Combining scores under the second-reader policy. Expected values are calculated by hand."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corater.schema.outcome import ConditionCode
from corater.schema.scale import Scale
from corater_services.coordinator.ratings.score_combination import ScoreOrCode, combine_scores
from corater_services.schemas.ratings import PolicyKind

SCALE = Scale(min=1, max=6)
OFF_TOPIC, COPIED = ConditionCode.OFF_TOPIC, ConditionCode.COPIED


def combine(machine_score, values, scale=SCALE, **options):
    """Return the combined score or code, or else the rater that it waits for."""
    machine_result = None if machine_score is None else ScoreOrCode(machine_score)
    ratings = [
        ScoreOrCode(None, value) if isinstance(value, ConditionCode) else ScoreOrCode(value)
        for value in values
    ]
    combination = combine_scores(
        PolicyKind.SECOND_READER, machine_result, ratings, scale, **options
    )
    return combination.waits_for or combination.result.code or combination.result.score


@pytest.mark.parametrize(
    ("machine_score", "values", "expected"),
    [
        (4, [], "reader"),
        (4, [5, 1], 4.5),
        (4, [2], "adjudicator"),
        (4, [2, 3], 2.5),
        (4, [2, 5], 5),
        (None, [2], "second_reader"),
        (None, [2, 3], 2.5),
        (None, [2, 5], "adjudicator"),
        (None, [2, 5, 6], 5.5),
        (None, [2, 4, 3], 3),
        (None, [OFF_TOPIC, OFF_TOPIC], OFF_TOPIC),
        (None, [OFF_TOPIC, COPIED], "adjudicator"),
        (None, [OFF_TOPIC, 1], "adjudicator"),
        (None, [OFF_TOPIC, 1, 2], 1.5),
        (None, [OFF_TOPIC, 1, COPIED], COPIED),
        (1, [OFF_TOPIC], "adjudicator"),
        (1, [OFF_TOPIC, OFF_TOPIC], OFF_TOPIC),
    ],
)
def test_scores_are_averaged_or_adjudicated(machine_score, values, expected):
    assert combine(machine_score, values) == expected


def test_the_adjudicator_decides_alone_if_both_earlier_raters_are_within_tolerance():
    assert combine(None, [1, 4, 2], tolerance=2) == 2


def test_the_tolerance_is_in_one_raters_points():
    summed_scale = Scale(min=2, max=12, readers_summed=2)
    half_point_scale = Scale(min=1, max=5, step=0.5)
    assert combine(8, [6], summed_scale) == 7
    assert combine(9, [6], summed_scale) == "adjudicator"
    assert combine(3, [4], half_point_scale) == 3.5
    assert combine(3, [4], half_point_scale, tolerance=0.5) == "adjudicator"


def test_the_default_tolerance_is_one_step_if_that_exceeds_one_point():
    assert combine(10, [20], Scale(min=0, max=50, step=10)) == 15


def test_a_tolerance_of_zero_requires_equal_scores():
    assert combine(3, [3], tolerance=0) == 3
    assert combine(3, [4], tolerance=0) == "adjudicator"


def test_rounding_error_does_not_exceed_the_tolerance():
    assert 0.4 - 0.3 > 0.1
    assert combine(0.3, [0.4], Scale(min=0, max=1, step=0.1), tolerance=0.1) == 0.35


def test_an_adjudicator_still_counts_once_the_first_two_agree():
    assert combine(None, [2, 2, 6]) == 2
    assert combine(None, [2, 2, 6], was_adjudicated=True) == 6


def test_two_agreeing_scores_need_no_adjudicator_even_if_the_essay_had_one():
    """A rescore can remove the machine score, which leaves the adjudicator as the second rater."""
    assert combine(None, [2, 3], was_adjudicated=True) == 2.5


def test_traits_are_averaged_over_the_ratings_that_counted():
    ratings = [
        ScoreOrCode(1, traits={"a": 1}),
        ScoreOrCode(5, traits={"a": 4, "b": 2}),
        ScoreOrCode(6, traits={"a": 3}),
    ]
    combination = combine_scores(PolicyKind.SECOND_READER, None, ratings, SCALE)
    assert combination.result.traits == {"a": 3.5, "b": 2}


@given(st.lists(st.sampled_from([1, 2, 3, 4, 5, 6, OFF_TOPIC, COPIED]), min_size=3, max_size=5))
def test_three_raters_always_decide_and_the_order_of_the_first_two_does_not_matter(values):
    result = combine(None, values)
    scores = [value for value in values[:3] if isinstance(value, int)]
    assert result in values[:3] or min(scores) <= result <= max(scores)
    assert result == combine(None, [values[1], values[0], *values[2:]])
