"""Linear adjustments to the learner's predictions, applied before calibration.

Predictions are averaged with the scores of earlier stages: the boosted trees' for short answers,
and a fine-tuned encoder's. A neural model then deducts for off-topic sentences.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import Field

from corater.features.encoder_names import STRAY_RATE, get_tuned_feature_names
from corater.numerics.token_batch import divide_or_zero
from corater.schema.record import Floats, Record
from corater.stages.regression.feature_sets import TREE_SCORE
from corater.stages.regression.parameters import RegressionParameters


class Adjustment(Record):
    """Replaces a prediction by `prediction_weight` times itself plus `weight` times a feature."""

    column: int = Field(ge=0)
    """The column of the predictions: 0 for the holistic score, then one for each trait."""
    feature: str = Field(alias="variable")
    weight: float
    prediction_weight: float = Field(default=1, alias="kept")


def fit_adjustments(
    held_out_predictions: Floats,
    features: Mapping[str, Floats],
    human_scores: Floats,
    parameters: RegressionParameters,
) -> tuple[Adjustment, ...]:
    """Fit each average in turn by bounded least squares, then add the off-topic deductions.

    Args:
        held_out_predictions: The learner's predictions, of shape (essays, scores).
        features: The learner's inputs by name. An adjustment is skipped if its feature is absent.
        human_scores: The targets, of shape (essays, scores).
        parameters: The bounds on the weights.
    """
    averages = [(0, TREE_SCORE, (parameters.tree_weight,) * 2)] + [
        (column, name, (0, parameters.max_tuned_weight))
        for column, name in enumerate(get_tuned_feature_names(human_scores.shape[1]))
    ]
    adjustments: list[Adjustment] = []
    for column, name, weight_bounds in averages:
        if name in features:
            predictions = apply_adjustments(held_out_predictions, features, adjustments)[:, column]
            differences = features[name] - predictions
            residuals = human_scores[:, column] - predictions
            slope = divide_or_zero(
                np.array(differences @ residuals), np.array(differences @ differences)
            )
            weight = np.clip(slope, *weight_bounds)
            adjustments.append(
                Adjustment(column=column, feature=name, weight=weight, prediction_weight=1 - weight)
            )
    if STRAY_RATE in features:
        rate_std = float(features[STRAY_RATE].std())
        max_deduction = parameters.max_deduction_std / max(rate_std, 1e-9)
        deduction = min(parameters.stray_deduction, max_deduction)
        for column, weight in enumerate(-deduction * human_scores.std(axis=0)):
            adjustments.append(Adjustment(column=column, feature=STRAY_RATE, weight=weight))
    return tuple(adjustments)


def apply_adjustments(
    predictions: Floats, features: Mapping[str, Floats], adjustments: Sequence[Adjustment]
) -> Floats:
    """Apply `adjustments` in order to a copy of `predictions`, with values from `features`."""
    result = predictions.copy()
    for adjustment in adjustments:
        result[:, adjustment.column] *= adjustment.prediction_weight
        result[:, adjustment.column] += adjustment.weight * features[adjustment.feature]
    return result
