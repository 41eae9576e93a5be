"""The adjustments that are applied to the learner's predictions before calibration."""

import numpy as np
import pytest

from corater.stages.regression.adjustments import apply_adjustments, fit_adjustments
from corater.stages.regression.parameters import RegressionParameters

PARAMETERS = RegressionParameters(tree_weight=0.25, max_tuned_weight=0.7, stray_deduction=0.2)


def test_the_tree_score_has_a_fixed_weight_and_a_tuned_score_a_fitted_weight():
    predictions, human_scores = np.zeros((1, 2)), np.array([[2.0, 9.0]])
    features = {
        "tree_score": np.array([4.0]),
        "tuned_score": np.array([3.0]),
        "tuned_trait_1": np.array([10.0]),
    }
    adjustments = fit_adjustments(predictions, features, human_scores, PARAMETERS)
    assert [adjustment.weight for adjustment in adjustments] == pytest.approx([0.25, 0.5, 0.7])
    np.testing.assert_allclose(apply_adjustments(predictions, features, adjustments), [[2, 7]])


def test_a_tuned_score_with_a_larger_error_of_the_same_sign_gets_no_weight():
    predictions, human_scores = np.array([[3.0], [1.0]]), np.full((2, 1), 2.0)
    features = {"tuned_score": np.array([4.0, 0.0])}
    (adjustment,) = fit_adjustments(predictions, features, human_scores, PARAMETERS)
    assert adjustment.weight == 0


@pytest.mark.parametrize(("stray_rate", "deduction"), [(0.1, 0.02), (2.0, 0.1)])
def test_the_off_topic_deduction_is_a_capped_fraction_of_each_scores_std(stray_rate, deduction):
    human_scores = np.array([[1.0, 10.0], [3.0, 20.0]])
    features = {"stray_rate": np.array([0, stray_rate])}
    adjustments = fit_adjustments(human_scores, features, human_scores, PARAMETERS)
    adjusted_scores = apply_adjustments(human_scores, features, adjustments)
    np.testing.assert_allclose(adjusted_scores, [[1, 10], [3 - deduction, 20 - 5 * deduction]])
