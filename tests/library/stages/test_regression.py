"""The regression stage's learners and calibration, and the numeric routines that they use."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats
from scipy.spatial.distance import cdist

from corater.advisories.thresholds import estimate_upper_threshold
from corater.explanation.shapley import compute_shapley_values
from corater.features.encoder_names import get_embedding_feature_names
from corater.numerics import ridge
from corater.numerics.cross_validation import TrainingTargets, assign_folds
from corater.schema.scale import Scale
from corater.serialization.manifest import Method
from corater.stages.regression.calibration import Calibration, Confidence, Rescaling
from corater.stages.regression.feature_sets import select_feature_families
from corater.stages.regression.kernel import KernelRidge
from corater.stages.regression.parameters import KernelParameters, RegressionParameters
from corater.stages.regression.stepwise import LinearLearner, select_stepwise

STEPWISE_PARAMETERS = RegressionParameters().stepwise
SEEDS = st.integers(0, 2**16)


def build_targets(scores):
    """Return targets with one group for each of `scores`."""
    group_names = list(map(str, range(len(scores))))
    return TrainingTargets.from_scores(scores[:, None], scores.argsort(), group_names, 0)


def compute_partial_f_p_value(matrix, scores, columns, tested_column):
    """Test `tested_column` among `columns`, from two ordinary least-squares fits."""

    def compute_rss(used_columns):
        design = np.column_stack([np.ones(len(scores)), matrix[:, used_columns]])
        return np.square(scores - design @ np.linalg.lstsq(design, scores)[0]).sum()

    degrees_of_freedom = len(scores) - len(columns) - 1
    full_rss = compute_rss(columns)
    reduced_rss = compute_rss([column for column in columns if column != tested_column])
    f_statistic = (reduced_rss - full_rss) / full_rss * degrees_of_freedom
    return stats.f.sf(f_statistic, 1, degrees_of_freedom)


def test_stepwise_selection_removes_a_feature_that_later_features_make_redundant():
    x1, x2, proxy_noise, score_noise = np.random.default_rng(0).normal(size=(4, 200))
    proxy, scores = x1 + x2 + 0.5 * proxy_noise, x1 + x2 + 0.3 * score_noise
    matrix = np.column_stack([proxy, x1, x2])
    assert np.corrcoef(matrix.T, scores)[-1, :-1].argmax() == 0  # so the proxy enters first
    assert sorted(select_stepwise(matrix, scores, STEPWISE_PARAMETERS)) == [1, 2]


@given(SEEDS)
def test_stepwise_selection_stops_when_no_feature_can_enter_or_leave(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(60, 7)) @ rng.normal(size=(7, 7))
    scores = matrix[:, :2].sum(axis=1) + 3 * rng.normal(size=60)
    selected_columns = select_stepwise(matrix, scores, STEPWISE_PARAMETERS)
    for column in selected_columns:
        assert compute_partial_f_p_value(matrix, scores, selected_columns, column) <= 0.10
    for column in set(range(7)) - set(selected_columns):
        extended_columns = [*selected_columns, column]
        assert compute_partial_f_p_value(matrix, scores, extended_columns, column) >= 0.05


def test_constant_and_duplicate_features_get_zero_weight():
    x = np.arange(30.0)
    matrix = np.column_stack([np.ones(30), x, x])
    learner, held_out_predictions = LinearLearner.fit(
        matrix, build_targets(2 * x + 1), selection=STEPWISE_PARAMETERS
    )
    assert learner.weights[:, 0] == pytest.approx([0, 2, 0])
    assert held_out_predictions[:, 0] == pytest.approx(2 * x + 1)


@given(SEEDS)
def test_held_out_predictions_equal_a_refit_without_the_group(seed):
    rng = np.random.default_rng(seed)
    points, targets = rng.normal(size=(18, 3)), rng.normal(size=(18, 2))
    kernel, groups, is_fitted = points @ points.T, rng.integers(0, 9, 18), np.arange(18) < 14
    groups[14:] = groups[:4]
    solution = ridge.fit_kernel_ridge(
        lambda *rows: kernel[np.ix_(*rows)], None, targets, groups, [0.5], is_fitted
    )
    for group in groups:
        is_test, is_train = groups == group, (groups != group) & is_fitted
        penalized_kernel = kernel[is_train][:, is_train] + 0.5 * np.eye(is_train.sum())
        duals = np.linalg.solve(penalized_kernel, targets[is_train])
        assert solution.held_out[is_test] == pytest.approx(kernel[is_test][:, is_train] @ duals)


@pytest.mark.parametrize(("family_count", "embedding_size"), [(1, 0), (4, 0), (5, 3)])
def test_predict_coalitions_equals_a_separate_prediction_for_each_subset(
    family_count, embedding_size
):
    matrix = np.random.default_rng(0).normal(size=(40, 9))
    names = [*"abcdefghi"[embedding_size:], *get_embedding_feature_names(embedding_size)]
    learner, _ = KernelRidge.fit(matrix, build_targets(matrix.sum(1)), names, KernelParameters())
    values, baseline_values = 2 * matrix[0], matrix[1]
    family_indices = np.arange(9) * family_count // 9
    rows = [
        np.where(subset_bits >> family_indices & 1, values, baseline_values)
        for subset_bits in range(2**family_count)
    ]
    expected = learner.predict(np.array(rows))[:, 0]
    predictions = learner.predict_coalitions(values, baseline_values, family_indices)
    assert predictions == pytest.approx(expected)


def test_kernel_ridge_matches_a_direct_implementation_of_its_formula():
    rng = np.random.default_rng(0)
    matrix, new_matrix = rng.normal(size=(30, 3)), 5 * rng.normal(size=(8, 3))
    scores = np.exp(matrix[:, 0] - matrix[:, 1])  # skewed, with one negative correlation
    parameters = KernelParameters(penalties=(0.5,), clip_quantiles=(0, 1))
    learner, _ = KernelRidge.fit(matrix, build_targets(scores), ["a", "b", "c"], parameters)

    relevance = (np.abs(np.corrcoef(matrix.T, scores)[-1, :-1]) + 0.1) ** 1.5
    weights = np.sqrt(0.2) * relevance / np.linalg.norm(relevance) / matrix.std(axis=0)

    def compute_training_kernel(rows):
        clipped_rows = np.clip(rows, matrix.min(axis=0), matrix.max(axis=0))
        left, right = (
            (values - matrix.mean(axis=0)) * weights for values in (clipped_rows, matrix)
        )
        return np.exp(-cdist(left, right, "sqeuclidean")) + 0.5 * left @ right.T

    penalized_kernel = compute_training_kernel(matrix) + 0.5 * np.eye(30)
    duals = np.linalg.solve(penalized_kernel, scores - scores.mean())
    expected = compute_training_kernel(new_matrix) @ duals + scores.mean()
    assert learner.predict(new_matrix)[:, 0] == pytest.approx(expected, abs=1e-4)


def test_on_a_small_set_a_held_out_prediction_does_not_depend_on_the_essays_score():
    matrix = np.random.default_rng(0).normal(size=(30, 3))
    targets = build_targets(matrix.sum(axis=1))
    corrupted_scores = targets.scores + 20 * (np.arange(30) == 7)[:, None]
    (_, predictions), (_, corrupted_predictions) = (
        KernelRidge.fit(matrix, replace(targets, scores=scores), "abc", KernelParameters())
        for scores in (targets.scores, corrupted_scores)
    )
    assert corrupted_predictions[7] == pytest.approx(predictions[7])


def test_an_augmented_copy_is_fitted_to_score_the_margin_below_its_original():
    rng = np.random.default_rng(0)
    genuine_matrix = rng.normal(size=(20, 5))
    augmented_matrix = genuine_matrix[:3] + rng.normal(size=(3, 5))
    scores = genuine_matrix.sum(axis=1)
    targets = build_targets(scores).with_copies(np.arange(3), is_augmented=True)
    parameters = KernelParameters(augmented_margin=0.2, penalties=(1e-6,), total_variance=5)
    matrix = np.vstack([genuine_matrix, augmented_matrix])
    learner, _ = KernelRidge.fit(matrix, targets, list("abcde"), parameters)
    differences = learner.predict(augmented_matrix) - learner.predict(genuine_matrix[:3])
    assert differences[:, 0] == pytest.approx([-0.2 * scores.std()] * 3, abs=1e-3)


def test_augmented_copies_remove_the_gain_from_padding():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=200)
    genuine_matrix = np.column_stack([scores, scores]) + 0.3 * rng.normal(size=(200, 2))
    padded_matrix = genuine_matrix + np.array([1, 0])  # padding raises only the first feature
    targets, names = build_targets(scores), ("words", "keyness")
    augmented_targets = targets.with_copies(np.arange(200), is_augmented=True)
    parameters = KernelParameters(augmented_weight=4, augmented_margin=0)
    baseline_learner, _ = KernelRidge.fit(genuine_matrix, targets, names, parameters)
    augmented_learner, held_out_predictions = KernelRidge.fit(
        np.vstack([genuine_matrix, padded_matrix]), augmented_targets, names, parameters
    )
    baseline_gain, augmented_gain = (
        np.mean(learner.predict(padded_matrix) - learner.predict(genuine_matrix))
        for learner in (baseline_learner, augmented_learner)
    )
    assert baseline_gain > 0.3
    assert abs(augmented_gain) < 0.1
    assert np.corrcoef(held_out_predictions[:200, 0], scores)[0, 1] > 0.93


def test_a_blockwise_fit_does_not_leak_a_target_into_its_held_out_prediction(monkeypatch):
    monkeypatch.setattr(ridge, "MAX_BLOCK_ROWS", 40)
    points = np.random.default_rng(0).normal(size=(100, 2))
    kernel, targets = points @ points.T, points @ [[1.0], [-2.0]]

    def fit_targets(targets):
        return ridge.fit_kernel_ridge(
            lambda *rows: kernel[np.ix_(*rows)],
            lambda rows, duals: kernel[:, rows] @ duals,
            targets,
            np.arange(100),
            [0.01],
            np.ones(100, bool),
        )

    solution = fit_targets(targets)
    assert kernel @ solution.duals == pytest.approx(targets, abs=0.01)
    corrupted_targets = targets + 100 * (np.arange(100) == 7)[:, None]
    assert fit_targets(corrupted_targets).held_out[7] == pytest.approx(solution.held_out[7])


def test_rescaling_matches_the_human_mean_and_std():
    human_scores = np.array([1.0, 2, 3, 3, 4, 4, 5, 6])
    predictions = 3 + 0.6 * (human_scores[::-1] - 3)
    rescaling = Rescaling.fit(
        predictions, human_scores, Scale(min=1, max=6), RegressionParameters()
    )
    scores = rescaling.rescale(predictions)
    assert (scores.mean(), scores.std()) == pytest.approx((3.5, human_scores.std()), abs=1e-3)


def test_rescaling_caps_the_slope_and_still_matches_the_human_mean():
    # By hand: the ratio of the standard deviations is 2 / 0.1 = 20, and both means are 3.
    predictions, human_scores = np.array([2.9, 3.1]), np.array([1.0, 5])
    parameters = RegressionParameters(max_slope=2.5)
    rescaling = Rescaling.fit(predictions, human_scores, Scale(min=1, max=6), parameters)
    assert rescaling.rescale(predictions) == pytest.approx([2.75, 3.25])


def test_each_trait_is_rescaled_to_its_own_human_scores():
    human_scores = np.array([[1.0, 30], [3, 20], [5, 10]])
    predictions = human_scores / 2 + 1
    trait_scales = {"style": Scale(min=0, max=40)}
    calibration = Calibration.fit(
        predictions, human_scores, Scale(min=1, max=6), trait_scales, RegressionParameters()
    )
    scores = calibration.calibrate(predictions)
    assert scores.holistic.tolist() == [1, 3, 5]
    assert scores.traits["style"].tolist() == [30, 20, 10]


def test_the_confidence_model_matches_a_fit_with_numerical_gradients():
    scale, rng = Scale(min=-1, max=1, step=0.5), np.random.default_rng(0)
    unrounded_scores = rng.uniform(-1, 1, 30)
    human_scores = scale.round_to_point(unrounded_scores + rng.normal(0, 0.3, 30))
    powers = 10 * scale.points[:, None] ** [1, 2, 3]

    def compute_log_probabilities(coefficients, scores):
        """Return the log probability of the point nearest to each of `scores`."""
        parabola, offsets, cubic = np.split(coefficients, [2, 7])
        logits = powers[:, :2] @ parabola + offsets + np.outer(unrounded_scores, powers @ cubic)
        return special.log_softmax(logits, axis=1)[np.arange(30), scale.to_index(scores)]

    def compute_loss(coefficients):
        penalty = np.dot([0.01, 0.01, 1, 1, 1, 1, 1, 0.01, 1, 1], coefficients**2) / 2
        return penalty - compute_log_probabilities(coefficients, human_scores).sum()

    solution = optimize.minimize(compute_loss, np.zeros(10), method="BFGS")
    expected = np.exp(compute_log_probabilities(solution.x, unrounded_scores))
    confidence = Confidence.fit(unrounded_scores, human_scores, scale)
    assert confidence.predict_p_exact(unrounded_scores, scale) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    "scale", [Scale(min=0, max=3), Scale(min=0, max=60), Scale(min=1, max=5, step=0.5)]
)
def test_p_exact_matches_the_observed_exact_agreement(scale):
    rng, score_std = np.random.default_rng(0), (scale.max - scale.min) / 5
    unrounded_scores = rng.normal((scale.min + scale.max) / 2, score_std, 24_000)
    human_scores = scale.round_to_point(unrounded_scores + rng.normal(0, score_std / 2, 24_000))
    confidence = Confidence.fit(unrounded_scores[:2000], human_scores[:2000], scale)
    p_exact = confidence.predict_p_exact(unrounded_scores[2000:], scale)
    is_exact = (scale.round_to_point(unrounded_scores) == human_scores)[2000:]
    for tercile in np.array_split(np.argsort(p_exact), 3):
        assert p_exact[tercile].mean() == pytest.approx(is_exact[tercile].mean(), abs=0.03)


def test_a_threshold_from_100_samples_has_the_requested_exceedance_rate():
    rng = np.random.default_rng(0)
    thresholds = [estimate_upper_threshold(rng.exponential(size=100), 0.005) for _ in range(2000)]
    # An exponential value exceeds x with probability exp(-x).
    assert np.exp(-np.array(thresholds)).mean() == pytest.approx(0.005, rel=0.15)


@given(st.lists(st.floats(-5, 5), min_size=8, max_size=8))
def test_shapley_values_sum_to_the_full_coalition_minus_the_empty_one(coalition_values):
    expected = coalition_values[-1] - coalition_values[0]
    shapley_values = compute_shapley_values(np.array(coalition_values))
    assert sum(shapley_values) == pytest.approx(expected, abs=1e-9)


@given(st.lists(st.sampled_from("abcdefghij"), min_size=1), SEEDS)
def test_a_group_is_never_split_between_folds(group_names, seed):
    folds = assign_folds(group_names, np.arange(len(group_names)) % 4, seed)
    group_count = len(set(group_names))
    assert len(set(zip(group_names, folds, strict=True))) == group_count
    assert len(set(folds)) == min(group_count, 5)


def test_the_classic_method_has_52_features_and_no_method_uses_a_word_count():
    def collect_feature_names(method):
        families = select_feature_families(method, pooled=False, trait_count=0)
        return {name for names in families.values() for name in names}

    assert len(collect_feature_names(Method.CLASSIC)) == 52
    for method in Method:
        assert not {"words", "credited_words"} & collect_feature_names(method)
