"""95% confidence intervals: Wilson's for a proportion, Wald's for a mean, and the jackknife."""

import math
from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

# The client imports this module for `Estimate`, and SciPy would add a third to its import time.
lazy from scipy.special import stdtrit

from corater.schema.record import Floats, Record

_Z = 1.959964
"""The standard normal's 97.5th percentile."""
_MAX_BLOCKS = 200
_MIN_BLOCKS = 5
_MAX_CORRELATION = 1 - 1e-9
"""Fisher's z diverges at 1, so a correlation beyond this gets a symmetric interval instead."""


class Estimate(Record):
    """A statistic and its 95% interval. Either is `None` where it cannot be estimated."""

    value: float | None = None
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        if self.low is None:
            return "n/a" if self.value is None else f"{self.value:z.3f}"
        return f"{self.value:z.3f} ({self.low:z.3f} to {self.high:z.3f})"


def compute_wald_interval(value: float, standard_error: float) -> Estimate:
    """Return `value` plus and minus 1.96 times `standard_error`."""
    return Estimate(value=value, low=value - _Z * standard_error, high=value + _Z * standard_error)


def compute_wilson_interval(proportion: float | None, trial_count: float) -> Estimate:
    """Return Wilson's (1927) score interval for a `proportion` of `trial_count` trials."""
    if proportion is None:
        return Estimate()
    success_count, denominator = trial_count * proportion, trial_count + _Z**2
    center = (success_count + _Z**2 / 2) / denominator
    half_width = _Z * math.sqrt(success_count * max(1 - proportion, 0) + _Z**2 / 4) / denominator
    return Estimate(
        value=proportion, low=max(center - half_width, 0), high=min(center + half_width, 1)
    )


class Jackknife:
    """Tukey's jackknife over columns of scores, for any statistic that takes `counts`.

    Equal rows give the same replicate, which is computed once, so the cost depends on the number of
    distinct rows. With more than `_MAX_BLOCKS` distinct rows, the essays are left out in that many
    random blocks.

    Attributes:
        columns: The distinct rows, shape (column_count, distinct_count).
        counts: The number of essays with each distinct row, shape (distinct_count,).
    """

    def __init__(self, *columns: ArrayLike, counts: ArrayLike | None = None) -> None:
        """Deduplicate the rows of `columns`, each of which represents `counts` essays, or one."""
        # Infinity represents a missing score, because NaNs do not compare equal.
        table = np.nan_to_num(np.array(columns, dtype=float), nan=np.inf)
        distinct_rows, row_indices = np.unique(table, axis=1, return_inverse=True)
        self.columns = np.where(np.isinf(distinct_rows), np.nan, distinct_rows)
        weights = None if counts is None else np.asarray(counts, dtype=float)
        self.counts: Floats = np.bincount(row_indices.ravel(), weights).astype(float)

    def estimate(
        self,
        statistic: Callable[..., float | None],
        kind: Literal["unbounded", "correlation", "positive"] = "unbounded",
        comparison_count: int = 1,
    ) -> Estimate:
        """Return a statistic plus and minus Student's t times its jackknife standard error.

        With g blocks, the standard error is sqrt((g - 1) * variance of the g replicates), and t has
        g - 1 degrees of freedom. There is no interval if the replicates are too few, undefined or
        all equal.

        Args:
            statistic: A function of the columns and then the counts.
            kind: The interval of a "correlation" is computed on Fisher's z, and that of a
                "positive" value on its logarithm.
            comparison_count: The number of simultaneous intervals, for Bonferroni's correction.
        """
        value = statistic(*self.columns, self.counts)
        pairs = [
            (statistic(*self.columns, counts), multiplicity)
            for counts, multiplicity in self._iter_subsamples()
        ]
        replicates, multiplicities = np.array(pairs, dtype=float).reshape(-1, 2).T
        block_count = multiplicities.sum()
        if (
            value is None
            or block_count < _MIN_BLOCKS
            or np.isnan(replicates).any()
            or np.ptp(replicates) < 1e-12
        ):
            return Estimate(value=value)
        variance = np.cov(replicates, aweights=multiplicities, ddof=0)
        standard_error = math.sqrt((block_count - 1) * variance)
        t_quantile = float(stdtrit(block_count - 1, 1 - 0.025 / comparison_count))
        half_width = t_quantile * standard_error
        if kind == "correlation" and abs(value) < _MAX_CORRELATION:
            z, z_width = math.atanh(value), half_width / (1 - value**2)
            return Estimate(value=value, low=math.tanh(z - z_width), high=math.tanh(z + z_width))
        if kind == "positive":
            factor = math.exp(half_width / value)
            return Estimate(value=value, low=value / factor, high=value * factor)
        return Estimate(value=value, low=value - half_width, high=value + half_width)

    def _iter_subsamples(self) -> Iterator[tuple[Floats, float]]:
        """Yield the counts with one block left out, and how many blocks give those counts."""
        rows = np.arange(len(self.counts))
        if len(rows) <= _MAX_BLOCKS:
            for row in rows:
                yield self.counts - (rows == row), self.counts[row]
            return
        essay_rows = np.random.default_rng(0).permutation(np.repeat(rows, self.counts.astype(int)))
        for block in np.array_split(essay_rows, _MAX_BLOCKS):
            yield self.counts - np.bincount(block, minlength=len(rows)), 1
