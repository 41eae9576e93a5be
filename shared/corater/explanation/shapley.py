"""Attributes a score to feature families by exact Shapley values, and then to their features."""

from math import comb
from typing import NamedTuple

import numpy as np

from corater.numerics.token_batch import divide_or_zero
from corater.schema.record import Floats, Ints
from corater.stages import regression
from corater.stages.regression.adjustments import apply_adjustments
from corater.stages.regression.kernel import KernelRidge


class Attributions(NamedTuple):
    """An essay's unrounded score, as `typical_score` plus the sum of `points`."""

    typical_score: float
    """The unrounded score of an essay that is average in every feature."""
    family_indices: Ints
    """For each feature, the index of its family in the model."""
    points: Floats
    """For each feature, what it adds to the typical score."""


def compute_attributions(
    values: Floats, regression_model: regression.RegressionModel
) -> Attributions:
    """Attribute the score that `regression_model` gives to `values`, one essay's features.

    The points of each family's features sum to the family's Shapley value.
    """
    family_sizes = [len(names) for names in regression_model.feature_set.families.values()]
    family_count = len(family_sizes)
    family_indices = np.repeat(np.arange(family_count), family_sizes)
    coalition_scores = regression_model.calibration.holistic.rescale(
        _predict_coalitions(values, regression_model, family_indices)
    )

    # The difference between a family's Shapley value and the sum of its features' marginal effects
    # is distributed in proportion to the sizes of those effects.
    effects = _compute_marginal_effects(values, regression_model)
    # 1e-9 gives a weight to a feature that differs from its mean but has no marginal effect.
    weights = np.abs(effects) + 1e-9 * (values != regression_model.feature_set.means)
    family_effects = np.bincount(family_indices, effects, family_count)
    residuals = compute_shapley_values(coalition_scores) - family_effects
    residuals_per_weight = divide_or_zero(
        residuals, np.bincount(family_indices, weights, family_count)
    )
    points = effects + residuals_per_weight[family_indices] * weights
    return Attributions(float(coalition_scores[0]), family_indices, points)


def _compute_marginal_effects(
    values: Floats, regression_model: regression.RegressionModel
) -> Floats:
    """Return the change in score when each feature moves from its mean to its value.

    Every other feature is fixed halfway between its mean and its value. The dimensions of an
    embedding move together, and the first dimension receives their joint effect.
    """
    feature_set = regression_model.feature_set
    is_interpretable = feature_set.is_interpretable
    group_by_column = np.where(is_interpretable, np.arange(len(values)), is_interpretable.argmin())
    groups = np.unique(group_by_column)
    is_in_group = groups[:, None] == group_by_column
    midpoints = (values + feature_set.means) / 2
    predictions_at_value, predictions_at_mean = (
        regression_model.predict(np.where(is_in_group, endpoint, midpoints))[:, 0]
        for endpoint in (values, feature_set.means)
    )
    effects = np.zeros(len(values))
    slope = regression_model.calibration.holistic.slope
    effects[groups] = slope * (predictions_at_value - predictions_at_mean)
    return effects


def _predict_coalitions(
    values: Floats, regression_model: regression.RegressionModel, family_indices: Ints
) -> Floats:
    """Return the holistic prediction for every subset of the families.

    Entry n uses `values` for the families whose bits are set in n, and the means for the rest.
    """
    learner, feature_set = regression_model.learner, regression_model.feature_set
    means, names = feature_set.means, feature_set.names
    coalitions = np.arange(2 ** len(feature_set.families))
    if not isinstance(learner, KernelRidge):
        matrix = np.where(coalitions[:, None] >> family_indices & 1, values, means)
        return regression_model.predict(matrix)[:, 0]
    holistic_adjustments = [
        adjustment for adjustment in regression_model.adjustments if adjustment.column == 0
    ]
    columns = (names.index(adjustment.feature) for adjustment in holistic_adjustments)
    features = {
        names[column]: np.where(
            coalitions >> family_indices[column] & 1, values[column], means[column]
        )
        for column in columns
    }
    predictions = learner.predict_coalitions(values, means, family_indices)
    return apply_adjustments(predictions[:, None], features, holistic_adjustments)[:, 0]


def compute_shapley_values(coalition_values: Floats) -> list[float]:
    """Return each player's marginal contribution, averaged over all orders of joining.

    Args:
        coalition_values: Entry n is the value of the coalition of players whose bits are set in n.

    >>> compute_shapley_values(np.array([0.0, 1.0, 2.0, 5.0]))
    [2.0, 3.0]
    """
    player_count = len(coalition_values).bit_length() - 1
    coalitions = np.arange(len(coalition_values))
    weights_by_size = np.array(
        [1 / player_count / comb(player_count - 1, size) for size in range(player_count)]
    )
    shapley_values = []
    for player in range(player_count):
        without_player = coalitions[coalitions >> player & 1 == 0]
        gains = coalition_values[without_player | 1 << player] - coalition_values[without_player]
        shapley_values.append(float(gains @ weights_by_size[np.bitwise_count(without_player)]))
    return shapley_values
