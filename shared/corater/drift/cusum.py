"""Page's CUSUM, with the distribution under "no drift" taken from a baseline sample.

Each observation adds its log likelihood ratio of "shifted" against "as in the baseline" to
S = max(0, S + ratio), and the test signals when S reaches the limit L (Page 1954). With a known
baseline, the mean run length between false signals is at least e^L. The baseline is estimated from
n essays, so L / n is subtracted from each ratio; for a normal estimation error, that restores the
bound on average over baselines.

S is stored divided by L, and called the test's level, or evidence: a test signals at 1.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self

import numpy as np

from corater.schema.record import Floats

_MAX_Z = 3.5
"""Observations are clipped to this many stds, so that a few mistyped ratings cannot signal."""


class DriftKind(StrEnum):
    """The kind of drift that a test detects."""

    BIAS = "bias"
    """The mean difference between machine and human scores has shifted."""
    AGREEMENT = "agreement"
    """The machine scores are further from the human scores."""
    SUBGROUP = "subgroup"
    """One group of students has a bias that the others do not."""
    POPULATION = "population"
    """The essays differ from the training essays. This needs no ratings."""


class DriftSignal(NamedTuple):
    """The event that a test has reached its limit."""

    kind: DriftKind
    row: int
    """The index of the first new observation at which a test of this kind was at its limit."""
    detail: str
    """The message of the test with the highest level at `row`."""


class CusumTest(NamedTuple):
    """A one-sided test. It adds slope * z - offset, where z = (x - mean) / std, clipped."""

    message: str
    mean: float
    std: float
    slope: float
    offset: float


def build_mean_test(
    message: str, sample: Floats, shift: float, limit: float, sample_size: float
) -> CusumTest:
    """Build a test for a shift in the mean.

    The alternative is the sample's distribution tilted exponentially, so it need not be normal:
    the log likelihood ratio is t * z - log(mean(exp(t * z))). The tilt t is the shift, or
    sqrt(2 * limit / sample_size) if that is larger: the smallest shift that the sample resolves.

    Args:
        message: The sentence to report when the test signals.
        sample: The baseline observations.
        shift: The shift to detect, in stds of `sample`. Its sign is the direction.
        limit: The log likelihood ratio at which the test signals.
        sample_size: The effective number of essays in the baseline.
    """
    tilt = math.copysign(max(abs(shift), math.sqrt(2 * limit / sample_size)), shift)
    mean, std = float(sample.mean()), float(sample.std()) or 1.0
    z_scores = np.clip((sample - mean) / std, -_MAX_Z, _MAX_Z)
    offset = math.log(np.exp(tilt * z_scores).mean()) + limit / sample_size
    return CusumTest(message, mean, std, tilt / limit, offset / limit)


def build_rate_test(message: str, base_rate: float, shifted_rate: float, limit: float) -> CusumTest:
    """Build the Bernoulli CUSUM for a rate that rises from `base_rate` to `shifted_rate`.

    `message` and `limit` are as in `build_mean_test`.
    """
    offset = math.log((1 - base_rate) / (1 - shifted_rate))
    slope = math.log(shifted_rate / base_rate) + offset
    return CusumTest(message, 0, 1, slope / limit, offset / limit)


@dataclass(frozen=True)
class CusumSet:
    """Several tests, vectorized to run together."""

    messages: tuple[str, ...]
    parameters: Floats
    """Shape (4, test_count): the means, stds, slopes and offsets."""

    @classmethod
    def from_tests(cls, tests: Sequence[CusumTest]) -> Self:
        """Stack the parameters of `tests`, in order."""
        messages = tuple(test.message for test in tests)
        return cls(messages, np.array([test[1:] for test in tests]).T)

    def compute_increments(self, observations: Floats) -> Floats:
        """Return what each of `observations` adds to each test's level. A NaN adds 0.

        The last axis of `observations` has one entry per test, or a single entry for all of them.
        """
        mean, std, slope, offset = self.parameters
        increments = slope * np.clip((observations - mean) / std, -_MAX_Z, _MAX_Z) - offset
        finite_increments: Floats = np.where(np.isnan(increments), 0, increments)
        return finite_increments


def accumulate_levels(initial_levels: Sequence[float] | Floats, increments: Floats) -> Floats:
    """Run S = max(0, S + increment) down the rows of `increments`, from `initial_levels`.

    The recursion is computed in closed form.

    >>> accumulate_levels([1], np.array([[-3.0], [2.0], [-0.5]])).ravel().tolist()
    [0.0, 2.0, 1.5]
    """
    totals = np.asarray(initial_levels) + np.cumsum(increments, axis=0)
    levels: Floats = totals - np.minimum(np.minimum.accumulate(totals, axis=0), 0)
    return levels


def find_first_signal(
    kind: DriftKind, levels: Floats, messages: Sequence[str]
) -> list[DriftSignal]:
    """Return a list of the first signal, or an empty list if no test reaches its limit.

    Args:
        kind: The kind of drift that the tests detect.
        levels: Shape (observation_count, test_count).
        messages: Each test's message. The signal takes that of the test with the highest level.
    """
    rows = np.flatnonzero((levels >= 1).any(axis=1))
    return [DriftSignal(kind, int(row), messages[levels[row].argmax()]) for row in rows[:1]]
