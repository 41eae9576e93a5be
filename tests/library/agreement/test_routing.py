"""Routing uncertain essays to raters: the agreement of released scores, and acceptance."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

import corater
from corater.agreement.acceptance import evaluate_model_acceptance
from corater.agreement.routing_simulation import impute_second_ratings
from corater.agreement.scores import PairedScores
from tests.support.input_files import write_csv
from tests.support.ratings import SIX_POINT_SCALE, build_routed_model, simulate_short_answer_scores

FIRST_RATINGS, SECOND_RATINGS, MACHINE_SCORES, CONFIDENCE = simulate_short_answer_scores(1000)


def evaluate_routing(machine_scores=MACHINE_SCORES, second_ratings=SECOND_RATINGS):
    evaluation = corater.evaluate(
        FIRST_RATINGS, machine_scores, scores2=second_ratings, confidence=CONFIDENCE
    )
    return evaluation.prompts[0].routing


def test_least_confident_essays_release_the_second_rating():
    for point in evaluate_routing().curve:
        is_routed = np.argsort(np.argsort(CONFIDENCE)) < round(1000 * point.review_share)
        released_scores = np.where(is_routed, SECOND_RATINGS, MACHINE_SCORES)
        assert point.to_readers == pytest.approx(point.review_share)
        expected = cohen_kappa_score(FIRST_RATINGS, released_scores, weights="quadratic")
        assert point.qwk.value == pytest.approx(expected)


def test_smallest_review_fraction_passes_and_one_percentage_point_less_fails():
    def is_accepted(review_fraction):
        is_routed = np.quantile(CONFIDENCE, review_fraction) > CONFIDENCE
        released_scores = np.where(is_routed, SECOND_RATINGS, MACHINE_SCORES)
        return corater.evaluate(FIRST_RATINGS, released_scores, scores2=SECOND_RATINGS).passed

    min_fraction = evaluate_routing().smallest.review_share
    assert is_accepted(min_fraction) and not is_accepted(min_fraction - 0.01)


def test_random_machine_scores_fail_at_every_review_fraction():
    analysis = evaluate_routing(np.random.default_rng(1).permutation(FIRST_RATINGS))
    assert analysis.smallest is None
    assert analysis.curve[-1].qwk.value > 0.6


@pytest.mark.parametrize(
    "second_ratings", [None, FIRST_RATINGS, [*SECOND_RATINGS[:29], *[None] * 971]]
)
def test_routing_requires_enough_independent_second_ratings(second_ratings):
    assert evaluate_routing(second_ratings=second_ratings) is None


def test_second_ratings_on_a_fifth_of_essays_give_nearly_the_same_curve():
    sparse_ratings = np.where(np.arange(1000) % 5, np.nan, SECOND_RATINGS)
    expected = evaluate_routing().curve[-1]
    estimated = evaluate_routing(second_ratings=sparse_ratings).curve[-1]
    assert estimated.qwk.value == pytest.approx(expected.qwk.value, abs=0.02)


@given(st.integers(0, 1000), st.floats(0.2, 1))
def test_second_rating_is_imputed_from_an_essay_with_the_same_first_rating(
    seed, double_rated_fraction
):
    first_ratings, second_ratings, machine_scores, _ = simulate_short_answer_scores(300, seed)
    is_double_rated = np.arange(300) < 300 * double_rated_fraction
    scores = PairedScores(
        first_ratings,
        machine_scores,
        machine_scores,
        np.where(is_double_rated, second_ratings, np.nan),
        ("p",) * 300,
    )
    imputed_ratings = impute_second_ratings(scores)
    assert (imputed_ratings == second_ratings)[is_double_rated].all()
    observed_pairs = {
        *zip(first_ratings[is_double_rated], second_ratings[is_double_rated], strict=True)
    }
    for first_rating, imputed_rating, machine_score in zip(
        first_ratings, imputed_ratings, machine_scores, strict=True
    ):
        assert (first_rating, imputed_rating) in observed_pairs or (
            first_rating not in first_ratings[is_double_rated] and imputed_rating == machine_score
        )
    assert SIX_POINT_SCALE.contains(imputed_ratings).all()


def test_model_passes_with_routing_only_if_it_holds_enough_essays():
    assert not evaluate_model_acceptance(build_routed_model(0.02).manifest).passed
    acceptance = evaluate_model_acceptance(build_routed_model(0.5).manifest)
    assert str(acceptance) == "passes acceptance, with readers scoring 50% of essays"


def test_evaluate_command_suggests_the_review_share_to_train_with(cli, tmp_path):
    path = write_csv(
        tmp_path / "a.csv",
        score=FIRST_RATINGS,
        score2=SECOND_RATINGS,
        m=MACHINE_SCORES,
        p_exact=CONFIDENCE,
    )
    result = cli("evaluate", path, "--machine-column", "m")
    assert result.exit_code == 1
    evaluation = json.loads(cli("evaluate", path, "--machine-column", "m", "--json").stdout)
    review_fraction = evaluation["prompts"][0]["routing"]["smallest"]["review_share"]
    assert f"train with --review-share {review_fraction}." in result.stdout
