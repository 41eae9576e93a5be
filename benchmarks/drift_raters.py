"""How many ratings it takes to name one harsh rater of five, with and without validity essays.

A rating is one of an essay's two real ratings. The other is its second rating, or its agreed score
if it is a validity essay. A panel's agreed scores would be more precise than that.
"""

from typing import NamedTuple

import numpy as np

from benchmarks.drift_replay import DriftSimulator
from corater.drift.severity import (
    UNFLAGGED_FINDINGS,
    Comparison,
    Scorer,
    ScorerKind,
    assess_raters,
)
from corater.schema.record import Floats
from corater_services.coordinator.monitoring.rater_statistics import ROUNDING_VARIANCE
from corater_services.coordinator.ratings.score_service import DEFAULT_DOUBLE_RATE

RATER_COUNT = 5
MAX_RATINGS = 600
"""For each rater."""
_RATINGS_PER_CHECK = 5
_HARSH_RATER = 0
_SCORERS = (
    *(Scorer(ScorerKind.RATER, str(rater)) for rater in range(RATER_COUNT)),
    Scorer(ScorerKind.ENGINE),
    Scorer(ScorerKind.AGREED),
)
_ENGINE, _AGREED = RATER_COUNT, RATER_COUNT + 1


class RaterScenario(NamedTuple):
    """One rater is harsh from the start, by `shift` standard deviations of a rater's scores."""

    shift: float
    has_model: bool
    """If false, a rating is compared only if its essay is rated twice or is a validity essay."""
    validity_rate: float


def measure_naming_delay(simulator: DriftSimulator, scenario: RaterScenario) -> tuple[float, bool]:
    """Run `scenario` once on `simulator`, whose essays must have two ratings.

    Returns:
        How many ratings the harsh rater has given when they are found harsh, or infinity, and
        whether another rater has been flagged by then.
    """
    scale = simulator.rater_scale
    score_std = max(float(np.std(simulator.data.rating_pairs)), scale.step)
    sums, has_false_finding = np.zeros((RATER_COUNT, len(_SCORERS), 3)), False
    rating_counts = np.zeros(RATER_COUNT)
    while rating_counts[_HARSH_RATER] < MAX_RATINGS:
        _add_ratings(simulator, scenario, sums, rating_counts)
        comparisons = [
            Comparison(str(rater), _SCORERS[other], *sums[rater, other])
            for rater, other in zip(*np.nonzero(sums[:, :, 0]), strict=True)
        ]
        assessments = assess_raters(comparisons, score_std, ROUNDING_VARIANCE * scale.step**2)
        findings = {int(rater): assessment.finding for rater, assessment in assessments.items()}
        is_named = findings.pop(_HARSH_RATER, None) == "harsh"
        has_false_finding |= not set(findings.values()) <= set(UNFLAGGED_FINDINGS)
        if is_named:
            return rating_counts[_HARSH_RATER], has_false_finding
    return np.inf, has_false_finding


def _add_ratings(
    simulator: DriftSimulator, scenario: RaterScenario, sums: Floats, rating_counts: Floats
) -> None:
    """Give each rater `_RATINGS_PER_CHECK` essays, and update `sums` and `rating_counts`."""
    rng, scale = simulator.rng, simulator.rater_scale
    raters = np.repeat(np.arange(RATER_COUNT), _RATINGS_PER_CHECK)
    count, pairs = len(raters), np.array(simulator.data.rating_pairs)
    essay_indices = rng.integers(len(pairs), size=count)
    first_ratings, second_ratings = rng.permuted(pairs[essay_indices], axis=1).T

    def apply_severity(ratings: Floats, rater_indices: np.ndarray) -> Floats:
        offsets = (rater_indices == _HARSH_RATER) * scenario.shift * pairs.std()
        return scale.round_to_point(ratings - offsets + rng.uniform(-0.5, 0.5, count) * scale.step)

    is_validity = rng.random(count) < scenario.validity_rate
    if scenario.has_model:
        other_indices, is_compared = np.full(count, _ENGINE), np.ones(count, bool)
        machine_scores = np.array(simulator.data.test_scores.machine)[essay_indices]
        other_scores = machine_scores / simulator.raters_summed
    else:
        other_indices = (raters + rng.integers(1, RATER_COUNT, size=count)) % RATER_COUNT
        is_compared = rng.random(count) < DEFAULT_DOUBLE_RATE
        other_scores = apply_severity(second_ratings, other_indices)
        np.add.at(rating_counts, other_indices[is_compared & ~is_validity], 1)
    other_indices = np.where(is_validity, _AGREED, other_indices)
    gaps = np.where(is_validity, second_ratings, other_scores) - apply_severity(
        first_ratings, raters
    )
    rows = is_compared | is_validity
    values = np.column_stack([np.ones(count), gaps, gaps**2])
    np.add.at(sums, (raters[rows], other_indices[rows]), values[rows])
    rating_counts += _RATINGS_PER_CHECK
