"""Estimation of the threshold that a given fraction of new essays would exceed."""

import numpy as np

from corater.schema.record import Floats

_MIN_APPLICABLE_PROBABILITY = 0.15
"""A floor on the fraction of new essays assumed to meet a rule's precondition."""


def estimate_conditional_threshold(
    values: Floats, probabilities: Floats, exceedance_rate: float
) -> float:
    """Estimate the upper threshold of a rule that applies to each case only with some probability.

    The fewer of the highest cases the rule applies to, the more of them may exceed the threshold.

    Args:
        values: The feature's value in each training case.
        probabilities: The probability that the rule applies to each case.
        exceedance_rate: The fraction of all new cases that should violate the rule.
    """
    tail_indices = np.argsort(-values, kind="stable")[: _choose_tail_size(values)]
    probability = max(float(probabilities[tail_indices].mean()), _MIN_APPLICABLE_PROBABILITY)
    return estimate_upper_threshold(values, exceedance_rate / probability)


def estimate_upper_threshold(values: Floats, exceedance_rate: float) -> float:
    """Estimate from `values` the threshold that `exceedance_rate` of new cases would exceed.

    A few hundred cases do not contain so rare a value, so it is extrapolated from an exponential
    tail fitted to the highest values. The estimate allows for the uncertainty of that fit: with
    fewer cases, the threshold is higher.
    """
    # The tail must hold the threshold, since the fit says nothing of lower values.
    tail_size = _choose_tail_size(values, min_fraction=exceedance_rate)
    tail_start, *tail_values = np.sort(values)[-tail_size - 1 :]
    total_excess = np.sum(tail_values) - tail_size * tail_start
    tail_probability = (tail_size + 1) / (len(values) + 1)
    multiplier = (tail_probability / exceedance_rate) ** (1 / tail_size) - 1
    return float(tail_start + total_excess * multiplier)


def _choose_tail_size(values: Floats, min_fraction: float = 0) -> int:
    """Return 4% of `len(values)`, raised to `min_fraction` and to 6, and below `len(values)`."""
    count = len(values)
    return min(max(count // 25, int(min_fraction * count), 6), count - 1)
