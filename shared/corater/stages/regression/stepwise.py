"""The linear learner: least squares, with optional stepwise selection of its features."""

from typing import Literal, Self

import numpy as np
from pydantic import Field
lazy from scipy.special import fdtrc

from corater.numerics.cross_validation import TrainingTargets
from corater.schema.record import Floats, Record
from corater.stages.regression.parameters import StepwiseParameters

_COLLINEARITY_TOLERANCE = 1e-6
_MIN_DEGREES_OF_FREEDOM = 3
"""No feature enters once the residual has fewer degrees of freedom."""
_MAX_STEPS_PER_FEATURE = 4


class LinearLearner(Record):
    """One linear regression for each score."""

    kind: Literal["linear"] = "linear"
    weights: Floats
    """Of shape (features, scores). 0 where a feature was not selected."""
    intercepts: Floats
    training_matrix: Floats | None = Field(default=None, alias="essays")
    """The training essays' features, which explanations compare with. None if not stored."""

    @classmethod
    def fit(
        cls, matrix: Floats, targets: TrainingTargets, *, selection: StepwiseParameters | None
    ) -> tuple[Self, Floats]:
        """Fit the learner to the genuine essays.

        Args:
            matrix: The features, of shape (rows, features).
            targets: The scores and folds of the rows.
            selection: The parameters of stepwise selection, or None to use every feature.

        Returns:
            The learner, and out-of-fold predictions of shape (rows, scores). Selection is repeated
            within each fold.
        """
        held_out_predictions, scores = np.zeros(targets.scores.shape), targets.scores
        for train_indices, test_indices in targets.iter_splits():
            fold_learner = cls._fit_once(matrix[train_indices], scores[train_indices], selection)
            held_out_predictions[test_indices] = fold_learner.predict(matrix[test_indices])
        is_genuine = targets.is_genuine
        learner = cls._fit_once(matrix[is_genuine], scores[is_genuine], selection)
        training_matrix = matrix[is_genuine].astype(np.float32)
        return learner.model_copy(update={"training_matrix": training_matrix}), held_out_predictions

    def get_training_features(self) -> Floats:
        """Return the training essays' features, with no rows if they were not stored."""
        if self.training_matrix is None:
            return np.zeros((0, len(self.weights)))
        return self.training_matrix.astype(float)

    def predict(self, matrix: Floats) -> Floats:
        """Map `matrix`, of shape (essays, features), to predictions of shape (essays, scores)."""
        predictions: Floats = matrix @ self.weights + self.intercepts
        return predictions

    @classmethod
    def _fit_once(
        cls, matrix: Floats, scores: Floats, selection: StepwiseParameters | None
    ) -> Self:
        means = matrix.mean(axis=0)
        weights = np.zeros((len(means), scores.shape[1]))
        for score_index, target in enumerate(scores.T):
            columns = (
                select_stepwise(matrix, target, selection) if selection else list(range(len(means)))
            )
            design = (matrix - means)[:, columns]
            weights[columns, score_index] = np.linalg.lstsq(design, target - target.mean())[0]
        return cls(weights=weights, intercepts=scores.mean(axis=0) - means @ weights)


def select_stepwise(matrix: Floats, scores: Floats, parameters: StepwiseParameters) -> list[int]:
    """Select features by Efroymson's procedure, and return their columns in order of entry.

    Each step removes a feature whose partial F statistic is no longer significant, or else adds the
    most significant feature, until neither applies. A step is one sweep of the correlation matrix.

    Args:
        matrix: The features, of shape (essays, features).
        scores: The target, of shape (essays,).
        parameters: The p values at which a feature enters and leaves.
    """
    essay_count, feature_count = matrix.shape
    unit_columns = np.column_stack([matrix, scores])
    unit_columns -= unit_columns.mean(axis=0)
    unit_columns /= np.maximum(np.linalg.norm(unit_columns, axis=0), 1e-9)
    swept_matrix = unit_columns.T @ unit_columns
    columns: list[int] = []
    # The bound guards against cycles, which the gap between the two p values makes unlikely.
    for _ in range(_MAX_STEPS_PER_FEATURE * feature_count):
        rss = max(swept_matrix[-1, -1], 1e-12)  # the residual sum of squares
        pivots = np.abs(swept_matrix.diagonal()[:-1])
        rss_changes = np.where(
            pivots > _COLLINEARITY_TOLERANCE,
            swept_matrix[-1, :-1] ** 2 / np.maximum(pivots, 1e-12),
            0,
        )
        degrees_of_freedom = essay_count - len(columns) - 1
        if columns:
            weakest_column = min(columns, key=lambda column: rss_changes[column])
            f_to_remove = rss_changes[weakest_column] / rss * degrees_of_freedom
            if fdtrc(1, degrees_of_freedom, f_to_remove) > parameters.p_to_remove:
                columns.remove(weakest_column)
                swept_matrix = _apply_sweep(swept_matrix, weakest_column)
                continue
        rss_changes[columns] = 0
        best_column = int(rss_changes.argmax())
        rss_reduction = rss_changes[best_column]
        f_to_enter = rss_reduction / max(rss - rss_reduction, 1e-12) * (degrees_of_freedom - 1)
        if degrees_of_freedom < _MIN_DEGREES_OF_FREEDOM:
            break
        if not fdtrc(1, degrees_of_freedom - 1, f_to_enter) < parameters.p_to_enter:
            break
        columns.append(best_column)
        swept_matrix = _apply_sweep(swept_matrix, best_column)
    return columns


def _apply_sweep(matrix: Floats, index: int) -> Floats:
    """Apply Goodnight's sweep operator, which is its own inverse, to the pivot at `index`."""
    pivot = matrix[index, index]
    result: Floats = matrix - np.outer(matrix[:, index], matrix[index]) / pivot
    result[index] = matrix[index] / pivot
    result[:, index] = -matrix[:, index] / pivot
    result[index, index] = 1 / pivot
    return result
