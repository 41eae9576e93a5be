"""Population drift: changes in the scores, indicators and advisory rates of all scored essays."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from corater.drift.cusum import (
    CusumSet,
    CusumTest,
    DriftKind,
    DriftSignal,
    accumulate_levels,
    build_mean_test,
    build_rate_test,
    find_first_signal,
)
from corater.drift.reference import DriftReference
from corater.schema.outcome import Advisory
from corater.schema.record import Floats, Record
from corater.serialization.manifest import Baseline

# Essays are plentiful and arrive in clusters, such as a class, so the limit and shift are large.
CUSUM_LIMIT = 30.0
SHIFT_STDS = 0.6
_POOLED_SAMPLE_SIZE = 60
"""The effective sample size of a baseline made of all a pooled model's prompts."""


class PopulationState(Record):
    """The stored state of one prompt's population tests."""

    essay_count: int = Field(default=0, alias="essays")
    """The number of essays observed."""
    levels: dict[str, float] = Field(default_factory=dict)
    """Each non-zero level, by its test's message."""

    @property
    def evidence(self) -> float:
        """The highest level of any test."""
        return max(self.levels.values(), default=0)

    def with_reset_levels(self) -> PopulationState:
        """Return a copy with every level at zero."""
        return PopulationState(essay_count=self.essay_count)


class PopulationTests:
    """CUSUM tests of the scores' mean and dispersion, of each indicator, and of each advisory."""

    def __init__(self, baseline: Baseline, reference: DriftReference) -> None:
        """Fit the tests to the rows of a model's `baseline` that `reference` selects."""
        self._indicator_names = list(baseline.indicators)
        self._mean_score = float(reference.scores.machine.mean())
        rows = reference.rows
        sample = self.build_observations(
            reference.scores.machine,
            np.array([*baseline.indicators.values()]).reshape(-1, len(baseline.human)).T[rows],
            [baseline.advisories[row] if baseline.advisories else () for row in rows],
        )
        sample_size = _POOLED_SAMPLE_SIZE if reference.is_pooled else len(rows)
        labels = ["The mean score", "The spread of scores", *self._indicator_names]
        tests: list[tuple[int, CusumTest]] = []
        for column, label in enumerate(labels):
            values = sample[:, column]
            if not np.ptp(values):
                continue
            for direction, shift in (("risen", SHIFT_STDS), ("fallen", -SHIFT_STDS)):
                message = f"{label} has {direction}."
                test = build_mean_test(message, values, shift, CUSUM_LIMIT, sample_size)
                tests.append((column, test))
        tests += [
            (column, _build_advisory_test(advisory, float(sample[:, column].mean()), sample_size))
            for column, advisory in enumerate(Advisory, start=len(labels))
            if advisory is not Advisory.UNVALIDATED  # it describes the model, not the essays
        ]
        self._test_columns = [column for column, _ in tests]
        self._tests = CusumSet.from_tests([test for _, test in tests])

    def build_observations(
        self,
        machine_scores: Sequence[float | None] | Floats,
        indicators: Sequence[dict[str, float]] | Floats,
        advisories: Sequence[Sequence[Advisory]],
    ) -> Floats:
        """Build the observations that `update` takes.

        Args:
            machine_scores: Each essay's score, or None.
            indicators: Each essay's indicators by name, or an array in the baseline's order.
            advisories: Each essay's advisories.

        Returns:
            A row for each essay: its score, that score's distance from the baseline mean, its
            indicators, and 0 or 1 for each advisory. A missing value is NaN.
        """
        scores = np.array(machine_scores, dtype=float)
        if not isinstance(indicators, np.ndarray):
            indicators = np.array(
                [[values.get(name) for name in self._indicator_names] for values in indicators],
                dtype=float,
            )
        flags = np.zeros((len(scores), len(Advisory)))
        for row, essay_advisories in enumerate(advisories):
            if essay_advisories:
                flags[row] = [advisory in essay_advisories for advisory in Advisory]
        return np.column_stack([scores, np.abs(scores - self._mean_score), indicators, flags])

    def update(
        self, state: PopulationState, observations: Floats
    ) -> tuple[PopulationState, list[DriftSignal]]:
        """Return `state` advanced by `observations`, oldest first, and the first signal if any."""
        messages = self._tests.messages
        levels = accumulate_levels(
            [state.levels.get(message, 0) for message in messages],
            self._tests.compute_increments(observations[:, self._test_columns]),
        )
        final_levels = {
            message: level
            for message, level in zip(messages, levels[-1].tolist(), strict=True)
            if level
        }
        new_state = PopulationState(
            essay_count=state.essay_count + len(observations), levels=final_levels
        )
        return new_state, find_first_signal(DriftKind.POPULATION, levels, messages)


def _build_advisory_test(advisory: Advisory, rate: float, sample_size: int) -> CusumTest:
    """Build a test for a doubling of the odds, from an upper confidence limit of `rate`."""
    # Add two Poisson standard errors, and the rule of three's bound for a rate of 0 (at least 1%).
    # The cap of 0.9 keeps `shifted_rate`, with its margin of 0.02, below 1.
    base_rate = min(rate + 2 * math.sqrt(rate / sample_size) + max(3 / sample_size, 0.01), 0.9)
    shifted_rate = 2 * base_rate / (1 + base_rate) + 0.02
    message = f"More essays have the advisory {advisory}."
    return build_rate_test(message, base_rate, shifted_rate, CUSUM_LIMIT)
