"""Converts feature values to display units, and compares them with the training essays' values."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from corater.explanation.records import FeatureComparison
from corater.features.registry import Unit, get_feature
from corater.numerics.token_batch import divide_or_zero
from corater.schema.record import Floats
from corater.schema.stage import Stage
from corater.serialization.model_file import ModelFile
from corater.stages import regression

PERCENTILE = "percentile"
"""The display unit of a unitless feature."""


class _DisplayUnit(NamedTuple):
    label: str
    convert: Callable[[Floats], Floats]
    """Maps the learner's values to this unit."""


_DISPLAY_UNITS: frozendict[Unit, _DisplayUnit] = frozendict(
    {
        Unit.COUNT: _DisplayUnit("", np.asarray),
        Unit.ROOT_COUNT: _DisplayUnit("", np.square),
        Unit.RATE: _DisplayUnit("in 100 words", lambda values: 100 * values),
        Unit.ROOT_RATE: _DisplayUnit("in 100 words", lambda values: 100 * values**2),
        Unit.FRACTION: _DisplayUnit("%", lambda values: 100 * values),
        Unit.ROOT_FRACTION: _DisplayUnit("%", lambda values: 100 * values**2),
        Unit.PER_SENTENCE: _DisplayUnit("per sentence", np.asarray),
        Unit.ROOT_PER_SENTENCE: _DisplayUnit("per sentence", np.square),
        Unit.LETTERS: _DisplayUnit("letters", np.asarray),
        Unit.WORDS: _DisplayUnit("words", np.asarray),
        Unit.LOG_WORDS: _DisplayUnit("words", np.exp),
    }
)
_MAX_SAMPLED_ESSAYS = 1500
_MIN_ESSAYS_PER_SCORE = 5
"""No typical value is reported for a score with fewer training essays."""
_SCORE_TOLERANCE_FRACTION = 0.04
"""Scores within this fraction of the scale's range are grouped, which matters on a long scale."""


class FeatureBaselines:
    """The distribution of each feature in the training essays of `model_file`.

    Essays are grouped by machine score, since a learner stores their features but not their scores.
    """

    def __init__(self, model_file: ModelFile) -> None:
        regression_model = model_file.load_part(Stage.REGRESSION, regression.RegressionModel)
        self._feature_set, self._scale = regression_model.feature_set, model_file.manifest.scale
        matrix = regression_model.learner.get_training_features()[: model_file.manifest.essays]
        self._matrix = matrix = matrix[:: 1 + len(matrix) // _MAX_SAMPLED_ESSAYS]
        self._sorted_columns = np.sort(matrix.T)
        self._names = self._feature_set.names
        self._mean_cache: dict[tuple[int, float], float | None] = {}
        self._scores: Floats = np.zeros(0)
        self.score_correlations: Floats = np.zeros(len(self._feature_set.means))
        """Each feature's correlation with the unrounded score."""
        if len(matrix):
            predictions = regression_model.predict(matrix)[:, 0]
            scores = regression_model.calibration.holistic.rescale(predictions)
            self._scores = self._scale.round_to_point(scores)
            deviations = matrix - matrix.mean(axis=0)
            denominators = deviations.std(axis=0) * scores.std() * len(deviations)
            self.score_correlations = divide_or_zero(
                (scores - scores.mean()) @ deviations, denominators
            )

    def compare_value(
        self, column: int, value: float, score: float, next_score: float | None
    ) -> FeatureComparison:
        """Compare one feature of an essay with its means in the training essays, in display units.

        Args:
            column: The feature's index among the learner's inputs.
            value: The essay's value, as the learner receives it.
            score: The essay's machine score.
            next_score: The next higher point of the scale, if there is one.
        """
        feature = get_feature(self._names[column])
        unit = feature.unit
        unit_label = PERCENTILE if unit is Unit.UNITLESS else _DISPLAY_UNITS[unit].label
        (display_value,) = self._to_display_unit(column, np.array([value]))
        return FeatureComparison(
            label=feature.label,
            unit=unit_label,
            value=_round_for_display(display_value, unit_label),
            average=_round_for_display(self._compute_display_mean(column), unit_label),
            at_score=self._compute_mean_at_score(column, score, unit_label),
            at_next_score=(
                None
                if next_score is None
                else self._compute_mean_at_score(column, next_score, unit_label)
            ),
        )

    def _compute_display_mean(self, column: int) -> float:
        unit = get_feature(self._names[column]).unit
        if unit is Unit.UNITLESS:
            return 50  # the median's percentile
        mean, std = self._feature_set.means[column], self._feature_set.stds[column]
        # The mean of a square is the square of the mean, plus the variance.
        value = np.hypot(mean, std) if unit.startswith("root_") else mean
        return float(_DISPLAY_UNITS[unit].convert(value))

    def _compute_mean_at_score(self, column: int, score: float, unit_label: str) -> float | None:
        if (column, score) not in self._mean_cache:
            tolerance = _SCORE_TOLERANCE_FRACTION * (self._scale.max - self._scale.min)
            has_score = np.abs(self._scores - score) <= tolerance
            values = self._to_display_unit(column, self._matrix[has_score, column])
            self._mean_cache[column, score] = (
                _round_for_display(float(values.mean()), unit_label)
                if len(values) >= _MIN_ESSAYS_PER_SCORE
                else None
            )
        return self._mean_cache[column, score]

    def _to_display_unit(self, column: int, values: Floats) -> Floats:
        unit = get_feature(self._names[column]).unit
        if unit is Unit.UNITLESS:
            return self._to_percentiles(column, values)
        return _DISPLAY_UNITS[unit].convert(values)

    def _to_percentiles(self, column: int, values: Floats) -> Floats:
        mean, std = self._feature_set.means[column], self._feature_set.stds[column]
        if len(self._matrix):
            sorted_values = self._sorted_columns[column]
            tolerance = 1e-4 * std  # the training features are stored as float32
            first_ranks = np.searchsorted(sorted_values, values - tolerance)
            last_ranks = np.searchsorted(sorted_values, values + tolerance)
            fractions = (first_ranks + last_ranks) / 2 / len(sorted_values)
        else:  # the learner stores no training features, so assume a normal distribution
            fractions = ndtr((values - mean) / std)
        percentiles: Floats = np.clip(100 * fractions, 1, 99)
        return percentiles


def _round_for_display(value: float, unit_label: str) -> float:
    """Round to an integer for a percentile or from 20, to one decimal from 1, else to two."""
    magnitude = abs(value)
    if unit_label == PERCENTILE or magnitude >= 20:
        return round(float(value), 0)
    return round(float(value), 1 if magnitude >= 1 else 2)


def format_value(value: float | None, comparison: FeatureComparison) -> str:
    """Format `value` in the unit of `comparison`, as in "12.5%" or "71st". None gives a dash."""
    if value is None:
        return "\N{EN DASH}"
    if comparison.unit == PERCENTILE:
        is_teen = value // 10 == 1
        suffix = "th" if is_teen else {1: "st", 2: "nd", 3: "rd"}.get(int(value) % 10, "th")
        return f"{value:g}{suffix}"
    return f"{value:,g}%" if comparison.unit == "%" else f"{value:,g}"
