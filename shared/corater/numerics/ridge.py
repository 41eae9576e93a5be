"""Kernel ridge regression, with leave-one-group-out predictions in closed form."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import inv

from corater.schema.record import Bools, Floats, Ints

MAX_BLOCK_ROWS = 2500
"""More rows than this are fitted in blocks whose fits are averaged, so that the time is linear in
the number of rows instead of cubic."""


class RidgeFit(NamedTuple):
    """Both arrays have shape (rows, targets)."""

    duals: Floats
    """The dual coefficients. A prediction is `kernel(rows, training_rows) @ duals`."""
    held_out: Floats
    """Each row's prediction by a fit that leaves out the row's whole group."""


def fit_kernel_ridge(
    kernel: Callable[[Ints, Ints], Floats],
    predict: Callable[[Ints, Floats], Floats],
    targets: Floats,
    groups: Ints,
    penalties: Sequence[float],
    is_fitted: Bools,
) -> RidgeFit:
    """Fit a kernel ridge regression for each column of `targets`.

    Args:
        kernel: Returns the kernel matrix between two arrays of row indices.
        predict: `predict(rows, duals)` returns the predictions for all rows by a fit to `rows`.
            It is called only if there are several blocks.
        targets: Centred values, of shape (rows, targets).
        groups: Each row's group index. The rows of one group are held out together.
        penalties: Candidate L2 penalties. All blocks use the penalty with the least held-out
            squared error for the first target in the first block.
        is_fitted: Whether each row is fitted, or only predicted. Every group needs a fitted row.
    """
    block_count = -(-int(is_fitted.sum()) // MAX_BLOCK_ROWS)  # ceiling division
    blocks = [groups % block_count == index for index in np.unique(groups % block_count)]
    duals, held_out = np.zeros(targets.shape), np.zeros(targets.shape)
    for in_block in blocks:
        rows = np.flatnonzero(in_block & is_fitted)
        unfitted_rows = np.flatnonzero(in_block & ~is_fitted)
        kernel_matrix = kernel(np.append(rows, unfitted_rows), rows)
        gram, cross_kernel = kernel_matrix[: len(rows)], kernel_matrix[len(rows) :]
        solutions = {
            penalty: _solve(gram, targets[rows], groups[rows], penalty) for penalty in penalties
        }
        best_penalty = min(solutions, key=lambda penalty: solutions[penalty].loss)
        penalties = [best_penalty]  # later blocks reuse the first block's choice
        inverse, block_duals, residuals = solutions[best_penalty]

        predictions = predict(rows, block_duals) if len(blocks) > 1 else np.zeros(targets.shape)
        predictions[rows] = targets[rows] - residuals
        # Leaving a group out is equivalent to subtracting its held-out residuals from its targets.
        is_same_group = groups[unfitted_rows, None] == groups[rows]
        predictions[unfitted_rows] = (
            cross_kernel @ block_duals - ((cross_kernel @ inverse) * is_same_group) @ residuals
        )
        block_weight = len(rows) / is_fitted.sum()
        duals[rows] = block_weight * block_duals
        held_out += block_weight * predictions
    return RidgeFit(duals, held_out)


class _RidgeSolution(NamedTuple):
    inverse: Floats
    """The inverse of the penalized Gram matrix."""
    duals: Floats
    residuals: Floats
    """The targets minus their held-out predictions."""

    @property
    def loss(self) -> float:
        """The held-out squared error for the first target."""
        return float(np.square(self.residuals)[:, 0].sum())


def _solve(gram: Floats, targets: Floats, groups: Ints, penalty: float) -> _RidgeSolution:
    inverse = inv(gram + penalty * np.eye(len(gram)), assume_a="pos")
    duals = inverse @ targets
    # The leave-one-out residuals, and then their block form for the groups of several rows.
    residuals = duals / inverse.diagonal()[:, None]
    for group in np.flatnonzero(np.bincount(groups) > 1):
        rows = np.flatnonzero(groups == group)
        residuals[rows] = np.linalg.solve(inverse[np.ix_(rows, rows)], duals[rows])
    return _RidgeSolution(inverse, duals, residuals)
