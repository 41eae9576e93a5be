"""Estimate each rater's severity, to distinguish one harsh rater from a drifting engine.

Raters are assigned essays at random, so the machine score is a common reference. If the engine has
drifted, every rater's difference from that score shifts equally; a harsh rater's is an outlier.
"""

import math
from collections.abc import Mapping

import numpy as np

from corater.agreement.intervals import Estimate, compute_wald_interval
from corater.drift.reference import DriftReference
from corater.drift.severity import (
    MIN_RATINGS_PER_RATER,
    Comparison,
    RaterAssessment,
    RaterFinding,
    Scorer,
    ScorerKind,
    assess_raters,
)
from corater.schema.record import Floats, Record

_MIN_RATINGS_FOR_VARIANCE = 20
"""With fewer ratings, which may all be equal by chance, the variance is floored at half the
baseline's."""


class RaterSeverity(Record):
    """A rater's severity, in standard deviations of the baseline's human scores.

    A positive value is harsher.
    """

    rater: str
    reads: int
    """The number of the rater's audit ratings, or of all their comparable ratings if too few of
    them are audit ratings."""
    judged_reads: int
    """The number of those ratings from which the other fields are computed."""
    against_engine: Estimate
    """How far the rater scores below the engine, minus the same gap in the baseline."""
    against_others: Estimate
    """`against_engine`, minus the same statistic for all the other raters together."""
    finding: RaterFinding


def compute_severities(
    ratings_by_rater: Mapping[str, Floats], reference: DriftReference
) -> list[RaterSeverity]:
    """Compute each rater's (mean(machine - human) - the baseline's mean) / std, sorted by name.

    Args:
        ratings_by_rater: For each rater, an array of shape (3, row_count): audit ratings on the
            model's scale, machine scores, and the number of essays with each pair.
        reference: The baseline.
    """
    human_std = float(reference.scores.human.std()) or 1
    baseline_mean = float(reference.differences.mean())
    sums_by_rater = {}
    for rater, (ratings, machine_scores, counts) in ratings_by_rater.items():
        differences = (machine_scores - ratings - baseline_mean) / human_std
        sums_by_rater[rater] = np.array(
            [counts.sum(), counts @ differences, counts @ differences**2]
        )
    total_sums = np.sum(list(sums_by_rater.values()), axis=0)
    min_variance = float(reference.differences.var()) / human_std**2 / 2
    comparisons = [
        Comparison(rater, Scorer(ScorerKind.ENGINE), *sums) for rater, sums in sums_by_rater.items()
    ]
    assessments = assess_raters(comparisons, 1, min_variance)
    return [
        _compute_severity(
            rater,
            rater_sums,
            total_sums - rater_sums,
            min_variance,
            assessments.get(rater, RaterAssessment()).finding,
        )
        for rater, rater_sums in sorted(sums_by_rater.items())
    ]


def _compute_severity(
    rater: str, rater_sums: Floats, peer_sums: Floats, min_variance: float, finding: RaterFinding
) -> RaterSeverity:
    """Compare `rater_sums` with `peer_sums`, each a count, a sum and a sum of squares."""
    against_engine = against_others = Estimate()
    rating_count, peer_rating_count = rater_sums[0], peer_sums[0]
    if rating_count >= MIN_RATINGS_PER_RATER:
        mean, standard_error = _compute_mean_and_error(rater_sums, min_variance)
        against_engine = compute_wald_interval(mean, standard_error)
        if peer_rating_count >= MIN_RATINGS_PER_RATER:
            peer_mean, peer_error = _compute_mean_and_error(peer_sums, min_variance)
            difference_error = math.hypot(standard_error, peer_error)
            against_others = compute_wald_interval(mean - peer_mean, difference_error)
    return RaterSeverity(
        rater=rater,
        reads=round(rating_count),
        judged_reads=round(rating_count),
        against_engine=against_engine,
        against_others=against_others,
        # Without peers, the rater cannot be told from a drifting engine.
        finding="too_few_reads" if against_others.value is None else finding,
    )


def _compute_mean_and_error(sums: Floats, min_variance: float) -> tuple[float, float]:
    """Return the mean and its standard error, from the count, the sum and the sum of squares."""
    count, total, sum_of_squares = sums
    mean = total / count
    variance_floor = min_variance if count < _MIN_RATINGS_FOR_VARIANCE else 0
    variance = max(sum_of_squares / count - mean**2, variance_floor)
    return mean, math.sqrt(variance / (count - 1))
