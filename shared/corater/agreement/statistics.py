"""Agreement statistics, as RSMTool defines them. `None` means "cannot be estimated".

Each function takes columns of scores of shape (row_count,). The optional `counts` is the number of
essays that each row represents, so that a confusion matrix or a resample need not be expanded.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from corater.schema.record import Floats

type Statistic = Callable[[ArrayLike, ArrayLike, ArrayLike | None], float | None]

_EPSILON = 1e-9


class Moments(NamedTuple):
    """The means of two columns, and their variances and covariance with the denominator n."""

    essay_count: float
    human_mean: float
    machine_mean: float
    human_variance: float
    machine_variance: float
    covariance: float

    @property
    def human_std(self) -> float | None:
        """The sample standard deviation of the human scores, with the denominator n - 1."""
        return self._to_sample_std(self.human_variance)

    @property
    def machine_std(self) -> float | None:
        """The sample standard deviation of the machine scores, with the denominator n - 1."""
        return self._to_sample_std(self.machine_variance)

    def _to_sample_std(self, variance: float) -> float | None:
        count = self.essay_count
        return math.sqrt(variance * count / (count - 1)) if count > 1 else None


def compute_moments(
    human_scores: ArrayLike, machine_scores: ArrayLike, counts: ArrayLike | None = None
) -> Moments:
    """Compute the moments of `human_scores` and `machine_scores`, weighted by `counts`."""
    human, machine, weights = _to_arrays(human_scores, machine_scores, counts)
    essay_count = float(weights.sum())
    fractions = weights / (essay_count or 1)
    human_mean, machine_mean = float(fractions @ human), float(fractions @ machine)
    human, machine = human - human_mean, machine - machine_mean
    products = human * human, machine * machine, human * machine
    second_moments = (float(fractions @ product) for product in products)
    return Moments(essay_count, human_mean, machine_mean, *second_moments)


def compute_qwk(
    human_scores: ArrayLike, machine_scores: ArrayLike, counts: ArrayLike | None = None
) -> float | None:
    """Compute quadratic weighted kappa of `human_scores` and `machine_scores`, with `counts`.

    QWK = 2 * covariance / (human variance + machine variance + (difference of means)²). On integer
    scores this equals Cohen's weighted kappa over the whole scale, including unused points.

    >>> round(compute_qwk([1, 2, 3, 4], [1, 2, 4, 4]), 3)
    0.917
    """
    sample = compute_moments(human_scores, machine_scores, counts)
    mean_difference = sample.machine_mean - sample.human_mean
    return _divide(
        2 * sample.covariance, sample.human_variance + sample.machine_variance + mean_difference**2
    )


def compute_pearson_r(
    human_scores: ArrayLike, machine_scores: ArrayLike, counts: ArrayLike | None = None
) -> float | None:
    """Compute Pearson's r of `human_scores` and `machine_scores`, weighted by `counts`."""
    sample = compute_moments(human_scores, machine_scores, counts)
    return _divide(sample.covariance, math.sqrt(sample.human_variance * sample.machine_variance))


def compute_exact_agreement(
    human_scores: ArrayLike, machine_scores: ArrayLike, counts: ArrayLike | None = None
) -> float | None:
    """Compute the fraction of essays, by `counts`, where `human_scores` equal `machine_scores`."""
    return compute_adjacent_agreement(human_scores, machine_scores, counts, step=0)


def compute_adjacent_agreement(
    human_scores: ArrayLike,
    machine_scores: ArrayLike,
    counts: ArrayLike | None = None,
    *,
    step: float = 1,
) -> float | None:
    """Compute exact-plus-adjacent agreement.

    The result is the fraction of essays, weighted by `counts`, where `human_scores` and
    `machine_scores` differ by at most `step`.
    """
    human, machine, weights = _to_arrays(human_scores, machine_scores, counts)
    return _divide(weights @ (np.abs(human - machine) <= step + _EPSILON), weights.sum())


def find_modal_score(scores: ArrayLike) -> float:
    """Return the most frequent of `scores`, or the lowest of those that tie."""
    values, counts = np.unique(np.asarray(scores, dtype=float), return_counts=True)
    return float(values[counts.argmax()])


def compute_kappa(
    human_scores: ArrayLike, machine_scores: ArrayLike, counts: ArrayLike | None = None
) -> float | None:
    """Compute Cohen's unweighted kappa of `human_scores` and `machine_scores`, with `counts`.

    Kappa = (observed - expected) / (1 - expected), in terms of exact agreement.
    """
    human, machine, weights = _to_arrays(human_scores, machine_scores, counts)
    observed = compute_exact_agreement(human, machine, weights)
    if observed is None:
        return None
    values, value_indices = np.unique(np.round([human, machine], 9), return_inverse=True)
    human_marginal, machine_marginal = (
        np.bincount(indices, weights / weights.sum(), len(values)) for indices in value_indices
    )
    expected = human_marginal @ machine_marginal
    return _divide(observed - expected, 1 - expected)


def compute_mse(
    human_scores: ArrayLike, machine_scores: ArrayLike, counts: ArrayLike | None = None
) -> float | None:
    """Compute the mean squared error of `machine_scores` from `human_scores`, with `counts`."""
    human, machine, weights = _to_arrays(human_scores, machine_scores, counts)
    return _divide(weights @ (machine - human) ** 2, weights.sum())


def compute_r2(
    human_scores: ArrayLike, machine_scores: ArrayLike, counts: ArrayLike | None = None
) -> float | None:
    """Compute R², 1 - MSE of `machine_scores` / variance of `human_scores`, with `counts`."""
    unexplained_fraction = _divide(
        compute_mse(human_scores, machine_scores, counts) or 0,
        compute_moments(human_scores, machine_scores, counts).human_variance,
    )
    return None if unexplained_fraction is None else 1 - unexplained_fraction


def compute_smd(
    human_scores: ArrayLike,
    machine_scores: ArrayLike,
    counts: ArrayLike | None = None,
    *,
    population: Moments | None = None,
    pooled: bool = False,
) -> float | None:
    """Compute the standardized mean difference, (machine mean - human mean) / human std.

    Args:
        human_scores: Shape (row_count,).
        machine_scores: Shape (row_count,).
        counts: The number of essays that each row represents. By default, one.
        population: For a subgroup, the moments of all the essays, whose std is used instead.
        pooled: Whether to divide by the root mean square of both columns' stds, as for two raters.
    """
    sample = compute_moments(human_scores, machine_scores, counts)
    population = population or sample
    human_std, machine_std = population.human_std, population.machine_std
    if not sample.essay_count or human_std is None or machine_std is None:
        return None
    std = math.hypot(human_std, machine_std) / math.sqrt(2) if pooled else human_std
    return _divide(sample.machine_mean - sample.human_mean, std)


def compute_dsm(
    human_scores: ArrayLike,
    machine_scores: ArrayLike,
    counts: ArrayLike | None = None,
    *,
    population: Moments,
) -> float | None:
    """Compute the difference of standardized means: a subgroup's mean machine z minus human z.

    Args:
        human_scores: The subgroup's human scores, shape (row_count,).
        machine_scores: The subgroup's machine scores, shape (row_count,).
        counts: The number of essays that each row represents. By default, one.
        population: The moments of all the essays, which give each column's mean and std.
    """
    sample = compute_moments(human_scores, machine_scores, counts)
    machine_z = _divide(sample.machine_mean - population.machine_mean, population.machine_std or 0)
    human_z = _divide(sample.human_mean - population.human_mean, population.human_std or 0)
    if not sample.essay_count or machine_z is None or human_z is None:
        return None
    return machine_z - human_z


def compute_degradation(
    statistic: Statistic,
    human_scores: ArrayLike,
    second_ratings: ArrayLike,
    machine_scores: ArrayLike,
    counts: ArrayLike | None = None,
) -> float | None:
    """Compute how far human-machine agreement falls below human-human agreement.

    The result is `statistic(human_scores, second_ratings, counts)` minus
    `statistic(human_scores, machine_scores, counts)`.
    """
    human_human = statistic(human_scores, second_ratings, counts)
    human_machine = statistic(human_scores, machine_scores, counts)
    return None if human_human is None or human_machine is None else human_human - human_machine


class TrueScores(NamedTuple):
    """Classical test theory's estimates, in terms of each essay's unobserved true score."""

    error_variance: float
    """The variance of one rater's score about the true score."""
    variance: float
    """The variance of the true scores."""
    mse: float
    """The mean squared error of the machine score from the true score."""


def estimate_true_scores(
    human_scores: ArrayLike,
    second_ratings: ArrayLike,
    machine_scores: ArrayLike,
    counts: ArrayLike | None = None,
) -> TrueScores | None:
    """Estimate the true-score statistics of Loukina et al. (2020).

    Args:
        human_scores: The first ratings, shape (row_count,).
        second_ratings: Shape (row_count,), with NaN where there is none.
        machine_scores: Shape (row_count,).
        counts: The number of essays that each row represents. By default, one.

    Returns:
        None if there is no second rating, or there are fewer than two essays.
    """
    human, machine, weights = _to_arrays(human_scores, machine_scores, counts)
    human2 = np.asarray(second_ratings, dtype=float)
    is_double_scored = ~np.isnan(human2)
    rater_mse = compute_mse(
        human[is_double_scored], human2[is_double_scored], weights[is_double_scored]
    )
    essay_count = weights.sum()
    if rater_mse is None or essay_count < 2:
        return None
    error_variance = rater_mse / 2
    ratings_per_essay = 1 + is_double_scored
    rating_counts: Floats = weights * ratings_per_essay
    total_ratings = rating_counts.sum()
    mean_ratings: Floats = np.where(is_double_scored, (human + human2) / 2, human)
    grand_mean = rating_counts @ mean_ratings / total_ratings
    between_essay_ss = rating_counts @ (mean_ratings - grand_mean) ** 2
    effective_count = total_ratings - rating_counts @ ratings_per_essay / total_ratings
    true_variance = (between_essay_ss - (essay_count - 1) * error_variance) / effective_count
    machine_ss = rating_counts @ (mean_ratings - machine) ** 2
    true_mse = (machine_ss - essay_count * error_variance) / total_ratings
    return TrueScores(error_variance, float(true_variance), float(true_mse))


def compute_prmse(
    human_scores: ArrayLike,
    second_ratings: ArrayLike,
    machine_scores: ArrayLike,
    counts: ArrayLike | None = None,
) -> float | None:
    """Compute the proportional reduction in mean squared error: 1 - true MSE / true variance.

    `human_scores`, `second_ratings`, `machine_scores` and `counts` are as in
    `estimate_true_scores`.
    """
    estimates = estimate_true_scores(human_scores, second_ratings, machine_scores, counts)
    unexplained_fraction = None if estimates is None else _divide(estimates.mse, estimates.variance)
    return None if unexplained_fraction is None else 1 - unexplained_fraction


def _to_arrays(
    human_scores: ArrayLike, machine_scores: ArrayLike, counts: ArrayLike | None
) -> tuple[Floats, Floats, Floats]:
    human, machine = np.asarray(human_scores, dtype=float), np.asarray(machine_scores, dtype=float)
    if human.shape != machine.shape:
        raise ValueError(
            f"machine_scores has shape {machine.shape}; expected {human.shape}, as human_scores has"
        )
    weights = np.ones(len(human)) if counts is None else np.asarray(counts, dtype=float)
    return human, machine, weights


def _divide(numerator: float | Floats, denominator: float | np.floating) -> float | None:
    """Return the quotient, or None unless `denominator` exceeds `_EPSILON`."""
    return float(numerator / denominator) if denominator > _EPSILON else None
