"""Checking a rating's or an override's scores against the prompt's scales."""

from corater.agreement.rater_scales import to_single_rater_scale
from corater.errors import format_list
from corater.schema.scale import Scale
from corater_services.coordinator.models.rater_instructions import RaterInstructions
from corater_services.schemas.errors import InvalidRequestError, ScaleChangedError
from corater_services.schemas.ratings import RatingValues


def validate_scores(
    values: RatingValues, instructions: RaterInstructions, *, is_single_rater: bool
) -> RatingValues:
    """Return the scores rounded to exact points of their scales.

    Args:
        values: The score with its trait scores, or the code, as sent.
        instructions: The source of the final score's scale and the traits' scales.
        is_single_rater: If true, the scores are on one rater's scales, as in a rating. If false,
            they are on the final scales, as in an override.

    Raises:
        InvalidRequestError: A trait is unknown, or a score is not a point of its scale.
    """
    trait_scales = instructions.traits
    if unknown_traits := [repr(name) for name in values.traits if name not in trait_scales]:
        known_traits = format_list([repr(name) for name in trait_scales]) or "none"
        raise InvalidRequestError(
            f"The prompt has no trait {format_list(unknown_traits)}. "
            f"Its traits are: {known_traits}."
        )

    def validate_score(score: float, final_scale: Scale, label: str) -> float:
        scale = to_single_rater_scale(final_scale) if is_single_rater else final_scale
        if not scale.contains(score):
            hint = (
                f" (the final score's {final_scale} adds up {final_scale.readers_summed} readers)"
            )
            raise InvalidRequestError(
                f"The {label} {score:g} is off the scale. "
                f"Give one from {scale}{'' if scale == final_scale else hint}."
            )
        return float(scale.round_to_point(score))

    score = values.score
    return RatingValues(
        score=None if score is None else validate_score(score, instructions.scale, "score"),
        code=values.code,
        traits={
            name: validate_score(trait_score, trait_scales[name], f"{name} score")
            for name, trait_score in values.traits.items()
        },
    )


def require_same_scale(rated_scale: str | None, instructions: RaterInstructions) -> None:
    """Raise `ScaleChangedError` if `rated_scale` is given and is not that of `instructions`."""
    current_scale = to_single_rater_scale(instructions.scale)
    if rated_scale and rated_scale != str(current_scale):
        raise ScaleChangedError(
            f"The score was given from {rated_scale}, but the essay is now marked from "
            f"{current_scale}. Mark it again on that scale. A program names it in the read's "
            "`scale`."
        )
