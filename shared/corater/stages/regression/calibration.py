"""Converts predictions to scores on the scale, and to the probability that a rater agrees."""

from typing import NamedTuple, Self

import numpy as np
lazy from scipy.optimize import minimize

from corater.numerics.probabilities import softmax
from corater.schema.record import Floats, Ints, Record
from corater.schema.scale import Scale
from corater.stages.regression.parameters import RegressionParameters

_MAX_STEPS_BEYOND_SCALE = 0.4998
"""Just under half a step, so that a score with four decimals still rounds onto the scale."""
_POLYNOMIAL_SCALE = 10
"""Multiplies the polynomial terms of `Confidence`, which weakens their coefficients' penalty."""


class Rescaling(Record):
    """A linear map that gives held-out predictions the human mean and standard deviation.

    Without rescaling, regression towards the mean would score the best essays too low.
    """

    scale: Scale
    slope: float
    intercept: float

    @classmethod
    def fit(
        cls,
        held_out_predictions: Floats,
        human_scores: Floats,
        scale: Scale,
        parameters: RegressionParameters,
    ) -> Self:
        """Fit the map from `held_out_predictions` to `human_scores`, which lie on `scale`.

        `parameters` caps the slope, or disables rescaling.
        """
        if not parameters.rescale:
            return cls(scale=scale, slope=1, intercept=0)
        std_ratio = float(human_scores.std()) / max(float(held_out_predictions.std()), 1e-9)
        slope = min(std_ratio, parameters.max_slope)
        intercept = human_scores.mean() - slope * held_out_predictions.mean()
        return cls(scale=scale, slope=slope, intercept=intercept)

    def rescale(self, predictions: Floats) -> Floats:
        """Convert `predictions` to unrounded scores, clipped so that they round onto the scale."""
        margin = _MAX_STEPS_BEYOND_SCALE * self.scale.step
        scores = self.slope * predictions + self.intercept
        return np.round(np.clip(scores, self.scale.min - margin, self.scale.max + margin), 4)


class Confidence(Record):
    """The distribution of the human score, given the unrounded machine score.

    It is a multinomial logit whose slopes are a cubic function of the score point. Each point has
    its own intercept, because raters favour some points, such as even sums.
    """

    intercepts: Floats
    slopes: Floats

    @classmethod
    def fit(cls, unrounded_scores: Floats, human_scores: Floats, scale: Scale) -> Confidence:
        """Fit `human_scores`, on `scale`, to `unrounded_scores` by penalized maximum likelihood."""
        inputs = _normalize_scores(unrounded_scores, scale)
        observed_cells = np.arange(len(human_scores)), scale.to_index(human_scores)
        powers = _normalize_scores(scale.points, scale)[:, None] ** np.arange(1, 4)
        # The intercepts are a parabola, as under a normal model, plus an offset for each point.
        intercept_basis = np.column_stack([powers[:, :2] * _POLYNOMIAL_SCALE, np.eye(scale.size)])
        # L2 penalties: one for each column of `intercept_basis`, then three for the slopes.
        penalties = np.concatenate([[0.01] * 2, [1.0] * scale.size, [0.01, 1.0, 1.0]])

        def build_model(coefficients: Floats) -> Confidence:
            return cls(
                intercepts=intercept_basis @ coefficients[:-3],
                slopes=_POLYNOMIAL_SCALE * powers @ coefficients[-3:],
            )

        def compute_loss_and_gradient(coefficients: Floats) -> tuple[float, Floats]:
            probabilities = build_model(coefficients)._predict_probabilities(inputs)
            log_loss = -np.log(probabilities[observed_cells] + 1e-300).sum()
            probabilities[observed_cells] -= 1  # now the gradient with respect to the logits
            gradient = np.concatenate(
                [
                    probabilities.sum(axis=0) @ intercept_basis,
                    _POLYNOMIAL_SCALE * inputs @ probabilities @ powers,
                ]
            )
            return log_loss + penalties @ coefficients**2 / 2, gradient + penalties * coefficients

        solution = minimize(
            compute_loss_and_gradient, np.zeros(len(penalties)), jac=True, method="L-BFGS-B"
        )
        return build_model(solution.x)

    def predict_p_exact(self, unrounded_scores: Floats, scale: Scale) -> Floats:
        """Return the probability that a rater gives `unrounded_scores` rounded onto `scale`."""
        point_indices: Ints = scale.to_index(unrounded_scores)
        probabilities = self._predict_probabilities(_normalize_scores(unrounded_scores, scale))
        return np.round(probabilities[np.arange(len(point_indices)), point_indices], 3)

    def _predict_probabilities(self, normalized_scores: Floats) -> Floats:
        logits = self.intercepts + np.outer(normalized_scores, self.slopes)
        probabilities: Floats = softmax(logits, axis=1)
        return probabilities


class CalibratedScores(NamedTuple):
    """The scores of a batch. Each array has one row for each essay or variant."""

    holistic: Floats
    unrounded: Floats
    p_exact: Floats
    traits: dict[str, Floats]
    unrounded_steps: Floats
    """Each unrounded score divided by its scale's step: the holistic score, then each trait."""


class Calibration(Record):
    """The rescaling of each score, and the confidence model of the holistic score."""

    holistic: Rescaling
    traits: dict[str, Rescaling]
    confidence: Confidence

    @classmethod
    def fit(
        cls,
        held_out_predictions: Floats,
        human_scores: Floats,
        scale: Scale,
        trait_scales: dict[str, Scale],
        parameters: RegressionParameters,
    ) -> Self:
        """Fit the calibration.

        Args:
            held_out_predictions: Of shape (essays, scores): the holistic score, then each trait.
            human_scores: The targets, of the same shape.
            scale: The scale of the holistic score.
            trait_scales: The scale of each trait, in column order.
            parameters: Passed to `Rescaling.fit`.
        """
        holistic_rescaling, *trait_rescalings = (
            Rescaling.fit(
                held_out_predictions[:, column], human_scores[:, column], column_scale, parameters
            )
            for column, column_scale in enumerate([scale, *trait_scales.values()])
        )
        unrounded_scores = holistic_rescaling.rescale(held_out_predictions[:, 0])
        return cls(
            holistic=holistic_rescaling,
            traits=dict(zip(trait_scales, trait_rescalings, strict=True)),
            confidence=Confidence.fit(unrounded_scores, human_scores[:, 0], scale),
        )

    def calibrate(self, predictions: Floats) -> CalibratedScores:
        """Convert `predictions`, of shape (essays, scores), to scores on their scales."""
        rescalings = [self.holistic, *self.traits.values()]
        scales = [rescaling.scale for rescaling in rescalings]
        unrounded_scores = [
            rescaling.rescale(predictions[:, column]) for column, rescaling in enumerate(rescalings)
        ]
        holistic_scores, *trait_scores = map(
            Scale.round_to_point, scales, unrounded_scores, strict=True
        )
        return CalibratedScores(
            holistic_scores,
            unrounded_scores[0],
            self.confidence.predict_p_exact(unrounded_scores[0], self.holistic.scale),
            dict(zip(self.traits, trait_scores, strict=True)),
            np.column_stack(unrounded_scores) / np.array([scale.step for scale in scales], float),
        )


def _normalize_scores(scores: Floats, scale: Scale) -> Floats:
    """Map the lowest point of `scale` to -1 and the highest to 1."""
    return 2 * (scores - scale.min) / (scale.max - scale.min) - 1
