"""The sentences on an essay's page that explain how its final score was determined."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from corater.schema.outcome import ConditionCode, DecidedBy, Outcome, Status
from corater.schema.scale import Scale
from corater_services.coordinator.essays.repository import NO_MODEL, Essay
from corater_services.coordinator.ratings.score_resolution import ScoreResolver
from corater_services.schemas.ratings import Rating, RatingPurpose

_PURPOSE_PHRASES = frozendict(
    {
        RatingPurpose.AUDIT: "in the audit",
        RatingPurpose.REVIEW: "in review",
        RatingPurpose.DOUBLE: "in a second reading",
        RatingPurpose.APPEAL: "on appeal",
        RatingPurpose.VOLUNTEERED: "unasked",
    }
)
_DECIDER_PHRASES = frozendict(
    {
        DecidedBy.ENGINE: "the engine",
        DecidedBy.READER: "readers",
        DecidedBy.APPEAL: "an appeal",
        DecidedBy.OVERRIDE: "an override",
    }
)


def describe_score_history(
    essay: Essay, ratings: Sequence[Rating], outcomes: Sequence[Outcome], resolver: ScoreResolver
) -> Iterator[str]:
    """Yield a sentence for each step towards the final score, or nothing before the verdict.

    Args:
        essay: The essay in its current state.
        ratings: The ratings that the viewer may see, oldest first.
        outcomes: The essay's outcomes on the feed, oldest first.
        resolver: The source of the essay's scales.
    """
    if essay.engine_status is None:
        return
    if essay.model_version != NO_MODEL:
        machine_score = "no score" if essay.machine_score is None else f"{essay.machine_score:g}"
        was_held = essay.engine_status is Status.NEEDS_REVIEW
        hold_clause = ", and it was held for a person" if was_held else ""
        yield f"The engine gave {machine_score}{hold_clause}."

    scale = resolver.get_instructions(essay).scale
    involves_raters = ratings or essay.decided_by in (DecidedBy.READER, DecidedBy.APPEAL)
    if scale.readers_summed > 1 and involves_raters:
        yield (
            f"The scale of {scale} adds up {scale.readers_summed} readers. Each marks on a scale "
            f"of {resolver.get_rater_scale(essay)}, so each mark is {_describe_multiplier(scale)}."
        )
    for rating in ratings:
        yield _describe_rating(essay, rating, resolver)

    results = [
        (outcome.final_score, outcome.condition_code, outcome.decided_by)
        for outcome in outcomes
        if outcome.decided_by
    ]
    for result, next_result in pairwise(results):
        if result != next_result:
            score, code, decided_by = result
            decider = _DECIDER_PHRASES[decided_by]
            yield f"Earlier, {decider} had made the result {_format_result(score, code)}."
    if essay.decided_by:
        final_result = _format_result(essay.final_score, essay.condition_code)
        yield f"The result is {final_result}, decided by {_DECIDER_PHRASES[essay.decided_by]}."
    else:
        yield "There is no final score yet."


def _describe_rating(essay: Essay, rating: Rating, resolver: ScoreResolver) -> str:
    result = _format_result(rating.score, rating.code)
    description = f"{rating.rater} gave {result} {_PURPOSE_PHRASES[rating.purpose]}."
    if rating.earlier:
        replaced_values = ", then ".join(
            _format_result(value.score, value.code) for value in rating.earlier
        )
        description += f" Before it was corrected, the mark was {replaced_values}."
    if not resolver.is_usable(essay, rating):
        return f"{description} It was made on another scale, and does not count."
    scale = resolver.get_instructions(essay).scale
    if rating.score is not None and scale.readers_summed > 1:
        scaled_score = resolver.scale_rating(essay, rating).score
        multiplier = _describe_multiplier(scale).capitalize()
        description += f" {multiplier}, {rating.score:g} is {scaled_score:g}."
    return description


def _describe_multiplier(scale: Scale) -> str:
    return "doubled" if scale.readers_summed == 2 else f"multiplied by {scale.readers_summed}"


def _format_result(score: float | None, code: ConditionCode | None) -> str:
    if code is None:
        return f"{score:g}"
    score_clause = "" if score is None else f", worth {score:g}"
    return f"the code “{code.replace('_', ' ')}”{score_clause}"
