"""The agreement of released scores as a function of the fraction of essays that raters score."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from corater.agreement import statistics
from corater.agreement.acceptance import CriterionResult, iter_routed_criteria
from corater.agreement.intervals import Estimate, Jackknife
from corater.agreement.routing_simulation import impute_second_ratings, simulate_released_scores
from corater.agreement.scores import MIN_GROUP_SIZE, PairedScores
from corater.schema.record import Bools, Floats, Ints, Record

_CANDIDATE_REVIEW_SHARES = [percent / 100 for percent in range(91)]
_REPORTED_REVIEW_SHARES = (0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75)


@dataclass(frozen=True)
class RoutingSignals:
    """The per-essay values that decide whether an essay is routed to a rater."""

    is_flagged: Bools
    """True if the essay is always routed: it has no score, or an advisory besides `uncertain`."""
    confidence: Floats
    """The engine's confidence in the score, such as `p_exact`. NaN where there is no score."""

    def select_rows(self, rows: Ints) -> Self:
        """Return the signals of the essays at the indices `rows`."""
        return type(self)(self.is_flagged[rows], self.confidence[rows])

    def compute_routing_mask(self, review_share: float) -> Bools:
        """Return a mask of the essays that are flagged or in the least confident `review_share`."""
        threshold = np.nanquantile(self.confidence, review_share)
        is_routed: Bools = self.is_flagged | (self.confidence < threshold)
        return is_routed


class RoutingPoint(Record):
    """The agreement of the released scores with the first rater, at one review share."""

    review_share: float
    """The fraction of least confident essays to hold, as given to `corater train`."""
    to_readers: float
    """The fraction of essays that raters score: the least confident, plus the flagged essays."""
    qwk: Estimate
    r: float | None
    smd: float | None
    exact: float | None
    passed: bool


class RoutingAnalysis(Record):
    """Agreement at a range of review shares, and the smallest that passes acceptance."""

    read_twice: int
    """The number of double-scored essays. The other second ratings are imputed."""
    curve: tuple[RoutingPoint, ...]
    """The points by ascending review share, including `smallest`."""
    smallest: RoutingPoint | None
    """The first review share that passes acceptance, in steps of 1% up to 90%."""


def analyze_routing(
    scores: PairedScores, signals: RoutingSignals, min_group_size: int = MIN_GROUP_SIZE
) -> RoutingAnalysis | None:
    """Simulate routing at a range of review shares.

    Args:
        scores: The human and machine scores.
        signals: The routing signals of the same essays.
        min_group_size: Acceptance does not judge a group with fewer essays.

    Returns:
        None if there are no independent second ratings, or no confidence values.
    """
    second_ratings = impute_second_ratings(scores)
    if second_ratings is None or np.isnan(signals.confidence).all():
        return None

    def is_accepted(review_share: float) -> bool:
        is_routed = signals.compute_routing_mask(review_share)
        criteria = iter_routed_criteria(scores, is_routed, second_ratings, min_group_size)
        return all(criterion.result is not CriterionResult.FAIL for criterion in criteria)

    def compute_point(review_share: float) -> RoutingPoint:
        is_routed = signals.compute_routing_mask(review_share)
        pair = scores.human, simulate_released_scores(scores, is_routed, second_ratings).machine
        return RoutingPoint(
            review_share=review_share,
            to_readers=float(is_routed.mean()),
            qwk=Jackknife(*pair).estimate(statistics.compute_qwk, "correlation"),
            r=statistics.compute_pearson_r(*pair),
            smd=statistics.compute_smd(*pair),
            exact=statistics.compute_exact_agreement(*pair),
            passed=is_accepted(review_share),
        )

    min_review_share = next(filter(is_accepted, _CANDIDATE_REVIEW_SHARES), None)
    review_shares = sorted({*_REPORTED_REVIEW_SHARES, min_review_share or 0})
    points = {review_share: compute_point(review_share) for review_share in review_shares}
    return RoutingAnalysis(
        read_twice=int((~np.isnan(scores.human2)).sum()),
        curve=tuple(points.values()),
        smallest=None if min_review_share is None else points[min_review_share],
    )
