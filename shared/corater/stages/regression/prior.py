"""Condenses a base model into a small learner, which a new model stores and builds on.

The learner uses only features that every model computes alike, so the new model runs none of the
base model's stages.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from corater.numerics.token_batch import divide_or_zero
from corater.schema.record import Floats
from corater.stages.regression.feature_sets import is_transferable
from corater.stages.regression.kernel import (
    KernelRidge,
    Prior,
    compute_gaussian_linear_kernel,
    compute_relevance,
)
from corater.stages.regression.parameters import KernelParameters

_MAX_LANDMARKS = 200
_JITTER = 1e-6
"""Keeps the normal equations solvable if two landmarks are equal."""


@dataclass(frozen=True)
class BaseEssays:
    """The training essays of a base model."""

    features: dict[str, Floats]
    scores: Floats


def fit_prior(essays: BaseEssays, names: Sequence[str], parameters: KernelParameters) -> Prior:
    """Fit a kernel ridge regression to `essays`, in the span of a few of them (Nyström's method).

    Args:
        essays: The features and human scores to fit.
        names: The columns of the learner that will build on the result.
        parameters: The form of the kernel, and the penalties.

    Returns:
        A prior whose learner predicts in standard deviations of the scores of `essays`.
    """
    zeros = np.zeros(len(essays.scores))
    matrix = np.column_stack(
        [essays.features.get(name, zeros) if is_transferable(name) else zeros for name in names]
    )
    means, stds = matrix.mean(axis=0), np.round(matrix.std(axis=0), 6)
    inverse_stds = divide_or_zero(np.ones(len(names)), stds)
    z_scores = (matrix - means) * inverse_stds
    scores = (essays.scores - essays.scores.mean()) / max(float(essays.scores.std()), 1e-9)
    correlations = scores @ z_scores / len(scores)
    relevance = compute_relevance(correlations[:, None], stds > 0, names, parameters)
    weighted_matrix = z_scores * relevance

    rows = np.linspace(0, len(scores) - 1, min(len(scores), _MAX_LANDMARKS)).astype(int)
    landmarks = weighted_matrix[rows].astype(np.float32)
    kernel = compute_gaussian_linear_kernel(
        weighted_matrix, landmarks.astype(float), parameters.linear_weight
    )
    kernel_means = kernel.mean(axis=0)
    centered_kernel = kernel - kernel_means
    penalty = max(parameters.penalties) * kernel[rows] + _JITTER * np.eye(len(rows))
    duals = np.linalg.solve(centered_kernel.T @ centered_kernel + penalty, scores @ centered_kernel)
    learner = KernelRidge(
        # Counts may fall to 0, so that essays shorter than any of these are still ranked.
        lower_bounds=matrix.min(axis=0, initial=0),
        upper_bounds=matrix.max(axis=0),
        means=means,
        weights=inverse_stds * relevance,
        training_matrix=landmarks,
        duals=duals[:, None],
        intercepts=np.array([-kernel_means @ duals]),
        linear_weight=parameters.linear_weight,
    )
    return Prior(learner, correlations)
