"""Whether a rater has qualified on a prompt, as a pure function of their validity ratings."""

from collections.abc import Iterable, Sequence
from itertools import batched
from statistics import fmean

from corater_services.coordinator.ratings.score_combination import (
    FLOAT_MARGIN,
    get_default_tolerance,
)
from corater_services.coordinator.ratings.validity_repository import ValidityAssignment
from corater_services.schemas.raters import Qualification
from corater_services.schemas.ratings import PolicyKind

_MIN_CLOSE_FRACTION = 0.8
"""The fraction of a set that must be within the default tolerance of its agreed scores."""
_MAX_MEAN_GAP = 0.5
"""The limit on a set's mean gap from the agreed scores, as a fraction of the tolerance."""


def assess_qualification(
    assignments: Iterable[ValidityAssignment], set_size: int | None
) -> Qualification:
    """Assess a rater on consecutive sets of their valid ratings. One passed set qualifies.

    Args:
        assignments: One rater's assignments on one prompt, oldest first.
        set_size: The policy's `qualification_count`.
    """
    if not set_size:
        return Qualification.NOT_REQUIRED
    gaps = []
    for assignment in assignments:
        if rating := assignment.valid_rating:
            # A correction is ignored, or a rater could try scores until the set passed.
            score = rating.earlier[0].score if rating.earlier else rating.score
            tolerance = get_default_tolerance(assignment.scale, PolicyKind.ENGINE)
            gaps.append(None if score is None else (score - assignment.agreed_score) / tolerance)
    complete_sets = list(batched(gaps[: len(gaps) - len(gaps) % set_size], set_size, strict=True))
    if any(map(_is_passed, complete_sets)):
        return Qualification.QUALIFIED
    return Qualification.FAILED if complete_sets else Qualification.IN_PROGRESS


def _is_passed(gaps: Sequence[float | None]) -> bool:
    """Return whether a set passes. `gaps` are in tolerances, with None for a condition code."""
    score_gaps = [gap for gap in gaps if gap is not None]
    close_count = sum(abs(gap) <= 1 + FLOAT_MARGIN for gap in score_gaps)
    return (
        close_count / len(gaps) >= _MIN_CLOSE_FRACTION - FLOAT_MARGIN
        and abs(fmean(score_gaps)) <= _MAX_MEAN_GAP + FLOAT_MARGIN
    )
