"""Simulate the scores that would be released if some essays were routed to a rater.

A routed essay gets its second rating. The first rating is the reference that the released scores
are compared with, so using it would inflate agreement.
"""

from dataclasses import replace

import numpy as np

from corater.agreement.scores import PairedScores
from corater.schema.record import Bools, Floats

MIN_DOUBLE_SCORED = 30


def impute_second_ratings(scores: PairedScores) -> Floats | None:
    """Return a second rating for every essay in `scores`, by hot-deck imputation.

    An essay with one rating takes the second rating of a double-scored essay with the same first
    rating, matched by the rank of the machine score. With no such donor, the machine score is used.

    Returns:
        Shape (essay_count,), or None if the second ratings are too few or all equal the first.
    """
    is_double_scored = ~np.isnan(scores.human2)
    if (
        is_double_scored.sum() < MIN_DOUBLE_SCORED
        or (scores.human == scores.human2)[is_double_scored].all()
    ):
        return None
    ratings = np.where(is_double_scored, scores.human2, scores.machine)
    order = np.argsort(scores.unrounded, kind="stable")
    for score in np.intersect1d(scores.human[is_double_scored], scores.human[~is_double_scored]):
        rows = order[scores.human[order] == score]
        donors, recipients = rows[is_double_scored[rows]], rows[~is_double_scored[rows]]
        quantiles = (np.arange(len(recipients)) + 0.5) / len(recipients)
        ratings[recipients] = ratings[donors[(quantiles * len(donors)).astype(int)]]
    return ratings


def simulate_released_scores(
    scores: PairedScores, is_routed: Bools, second_ratings: Floats
) -> PairedScores:
    """Return `scores` with `second_ratings` as the machine's wherever `is_routed` is true."""
    return replace(scores, machine=np.where(is_routed, second_ratings, scores.machine))
