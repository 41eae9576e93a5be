"""Advisory rules, their thresholds and the condition codes, on hand-written features."""

import numpy as np
import pytest

from corater.advisories.conditions import propose_condition_codes
from corater.advisories.rules import Rule, evaluate_advisories
from corater.advisories.thresholds import estimate_upper_threshold, fit_rules
from corater.features.registry import list_features
from corater.schema.outcome import Advisory
from corater.schema.scale import Scale

RULES = [
    Rule(advisory=Advisory.NOT_ENGLISH, feature="foreign_share", threshold=0.2),
    Rule(advisory=Advisory.COPIED, feature="copied_share", threshold=0.2),
    Rule(advisory=Advisory.GIBBERISH, feature="gibberish_share", threshold=0.2),
    Rule(advisory=Advisory.OFF_TOPIC, feature="digression_share", threshold=0.2),
    Rule(advisory=Advisory.STUFFING, feature="stuffed_share", threshold=0.2),
]
SCALE = Scale(min=1, max=6)


def build_features(essay_count=1, **values_by_name):
    """Return columns for essays of 160 credited words. Other features default to 0."""
    defaults = {feature.name: 0 for feature in list_features()}
    defaults |= {"words": 160, "credited_words": 160}
    return {
        name: np.full(essay_count, values, dtype=float)
        for name, values in (defaults | values_by_name).items()
    }


def list_advisories(**values_by_name):
    masks = evaluate_advisories(build_features(**values_by_name), RULES)
    return [advisory for advisory, mask in masks.items() if mask[0]]


@pytest.mark.parametrize(
    ("is_lower_bound", "expected"), [(False, [False, False, True]), (True, [True, False, False])]
)
def test_a_value_equal_to_the_threshold_does_not_violate_a_rule(is_lower_bound, expected):
    rule = Rule(advisory="unusual", feature="words", threshold=5, is_lower_bound=is_lower_bound)
    assert rule.is_violated({"words": np.array([4.0, 5, 6])}).tolist() == expected


def test_a_rule_applies_only_strictly_above_its_precondition():
    rule = Rule(advisory="copied", feature="words", threshold=5, preconditions={"lowered": 0})
    features = {"words": np.array([6.0, 6]), "lowered": np.array([0.0, 1])}
    assert rule.is_violated(features).tolist() == [False, True]


@pytest.mark.parametrize(
    ("feature_name", "advisory"),
    [
        ("gibberish_share", "gibberish"),
        ("digression_share", "off_topic"),
        ("stuffed_share", "stuffing"),
    ],
)
def test_not_english_suppresses_the_advisories_that_it_causes(feature_name, advisory):
    assert list_advisories(**{feature_name: 0.3}) == [advisory]
    assert list_advisories(**{feature_name: 0.3}, foreign_share=0.3) == ["not_english"]


@pytest.mark.parametrize(
    ("values_by_name", "expected_code"),
    [
        ({"copied_share": 0.5}, None),
        ({"copied_share": 0.51}, "copied"),
        ({"copied_share": 0.3, "credited_words": 0}, "copied"),
    ],
)
def test_a_condition_code_requires_a_majority_of_the_words_or_an_unscorable_response(
    values_by_name, expected_code
):
    features = build_features(**values_by_name)
    masks = evaluate_advisories(features, RULES)
    assert masks[Advisory.COPIED].all()
    assert propose_condition_codes(features, RULES, masks) == [expected_code]


def test_the_condition_code_with_the_highest_precedence_is_proposed():
    features = build_features(
        4,
        foreign_share=[0.6, 0, 0, 0],
        copied_share=[0.6, 0.6, 0, 0],
        gibberish_share=[0.6, 0.6, 0.6, 0],
        digression_share=0.6,
    )
    codes = propose_condition_codes(features, RULES, evaluate_advisories(features, RULES))
    assert codes == ["not_english", "copied", "unreadable", "off_topic"]


def test_the_upper_threshold_extrapolates_an_exponential_tail():
    # By hand: the six highest of 0 to 9 exceed 3 by 21 in total, and a new value exceeds 3 with
    # probability 7/11. A rate 64 times lower adds 21 * (64 ** (1/6) - 1) = 21.
    assert estimate_upper_threshold(np.arange(10.0), 7 / 11 / 64) == pytest.approx(3 + 21)


def test_the_lowest_scoring_fifth_of_essays_is_exempt_from_unusual():
    features = build_features(101, unrounded_score=np.linspace(1, 6, 101))
    rule = fit_rules(features, SCALE, review_share=0)["outlier_distance"]
    assert rule.preconditions == {"unrounded_score": pytest.approx(2)}


@pytest.mark.parametrize(
    ("min_word_count", "expected_thresholds"),
    [(160, [160 / 16, 160 / 8]), (15, [160 / 16, 0.8 * 15]), (5, [0.8 * 5, 0.8 * 5])],
)
def test_brevity_thresholds_are_fractions_of_the_median_capped_by_the_shortest_essays(
    min_word_count, expected_thresholds
):
    features = build_features(100, words=[min_word_count] * 10 + [160] * 90)
    rules = fit_rules(features, SCALE, review_share=0)
    thresholds = [rules[name].threshold for name in ("fewest_words", "few_words")]
    assert thresholds == pytest.approx(expected_thresholds)
