"""Converting rated essays to rows on which to train the next model."""

from collections.abc import Sequence
from dataclasses import replace

from corater.schema.outcome import DecidedBy, Status
from corater.schema.scale import Scale
from corater_services.coordinator.essays.repository import Essay
from corater_services.coordinator.ratings.review_state import ReviewState
from corater_services.coordinator.ratings.score_combination import ScoreOrCode
from corater_services.coordinator.ratings.score_resolution import ScoreResolver
from corater_services.schemas.ratings import PolicyKind, RatedEssay, Rating, RatingPurpose

_SUPPLEMENTARY_PURPOSES = (RatingPurpose.VOLUNTEERED, RatingPurpose.DOUBLE)
"""The purposes of ratings that no review, audit or appeal required."""


def build_training_row(
    resolver: ScoreResolver, essay: Essay, state: ReviewState, text: str, model_version: str
) -> RatedEssay | None:
    """Build a training row.

    Unlike a final score, `score` never includes the machine score. It is the last word of a person:
    an override, or else the last required rating, such as an adjudicator's or an appeal's. `score2`
    is a blind rating that was not prompted by a disagreement, since ratings prompted by
    disagreements would understate rater agreement.

    Args:
        resolver: The source of the essay's scales.
        essay: The essay with its current result.
        state: The essay's review state.
        text: The essay's text.
        model_version: The model whose scale the row must use.

    Returns:
        None if the essay has no usable rating, has confirmed shared text, or got a condition code.
    """
    final_scale = resolver.get_instructions(essay).scale
    essay = replace(essay, model_version=model_version)
    instructions = resolver.get_instructions(essay)
    ratings = resolver.filter_usable(essay, state.ratings)
    if not ratings or state.has_shared_text:
        return None

    second_rating = None
    if essay.decided_by is DecidedBy.OVERRIDE:
        if final_scale != instructions.scale:
            return None
        values = [ScoreOrCode(essay.final_score, essay.condition_code, essay.final_traits)]
    else:
        primary_rating, second_ratings = _select_ratings(essay, state, ratings)
        second_rating = second_ratings[0] if second_ratings else None
        # An adjudicator's label is not averaged with the ratings that it replaced.
        averaged_ratings = [] if state.history.is_adjudicated else second_ratings
        values = [
            resolver.scale_rating(essay, rating) for rating in (primary_rating, *averaged_ratings)
        ]
    if values[0].code:
        return None
    has_score2 = instructions.scale.readers_summed == 1
    return RatedEssay(
        id=essay.id,
        prompt=essay.prompt,
        text=text,
        score=_combine_for_scale([value.score for value in values], instructions.scale),
        score2=second_rating.score if second_rating and has_score2 else None,
        purpose=ratings[0].purpose,
        groups=essay.groups,
        traits={
            name: _combine_for_scale([value.traits.get(name) for value in values], scale)
            for name in values[0].traits
            if (scale := instructions.traits.get(name))
        },
    )


def _select_ratings(
    essay: Essay, state: ReviewState, ratings: Sequence[Rating]
) -> tuple[Rating, list[Rating]]:
    """Return the rating that gives the label, and the blind scores that are independent of it."""
    appeal_ratings = [rating for rating in ratings if rating.purpose is RatingPurpose.APPEAL]
    if essay.decided_by is DecidedBy.APPEAL and appeal_ratings:
        return appeal_ratings[-1], []
    required_ratings = [
        rating for rating in ratings if rating.purpose not in _SUPPLEMENTARY_PURPOSES
    ]
    primary_rating = required_ratings[-1] if required_ratings else ratings[0]
    independent_ratings = [
        rating for rating in ratings if rating.purpose in _SUPPLEMENTARY_PURPOSES
    ]
    is_second_reader_policy = state.policy_snapshot.policy is PolicyKind.SECOND_READER
    if is_second_reader_policy and essay.engine_status is not Status.SCORED:
        independent_ratings.insert(0, ratings[0])  # the policy required two raters from the start
    return primary_rating, [
        rating
        for rating in independent_ratings
        if rating is not primary_rating and rating.blind and rating.score is not None
    ]


def _combine_for_scale(scaled_scores: Sequence[float | None], scale: Scale) -> float:
    """Average the first `scale.readers_summed` non-null scores, rounded to a point of `scale`."""
    scores = [score for score in scaled_scores if score is not None][: scale.readers_summed]
    return float(scale.round_to_point(sum(scores) / len(scores)))
