"""Compare a single rater with a model whose score is the sum of several raters' scores."""

import math

import numpy as np
from numpy.typing import ArrayLike

from corater.agreement import statistics
from corater.agreement.metrics import Agreement, compute_agreement
from corater.errors import InputError
from corater.schema.record import Floats
from corater.schema.scale import Scale

_MIN_DOUBLE_SCORED = 20
_MAX_RATER_SMD = 1.5
"""A larger absolute SMD between two raters indicates that they use different scales."""


def to_single_rater_scale(scale: Scale) -> Scale:
    """Return the scale that one rater uses, if `scale` is that of several raters' sum.

    >>> str(to_single_rater_scale(Scale(min=2, max=12, readers_summed=2)))
    '1 to 6'
    """
    if scale.readers_summed == 1:
        return scale
    summed_step = scale.step * scale.readers_summed
    min_steps = math.floor(scale.min / summed_step + 1e-9)
    max_steps = math.ceil(scale.max / summed_step - 1e-9)
    return Scale(min=min_steps * scale.step, max=max_steps * scale.step, step=scale.step)


def compute_single_rater_agreement(
    scaled_ratings: ArrayLike,
    machine_scores: ArrayLike,
    scale: Scale,
    counts: ArrayLike | None = None,
) -> Agreement:
    """Compute a model's agreement with single ratings.

    A doubled rating can never equal an odd sum, so kappa, exact and adjacent agreement are computed
    on the single rater's scale.

    Args:
        scaled_ratings: One rater's score per row, multiplied by `scale.readers_summed`.
        machine_scores: The model's score per row.
        scale: The model's scale.
        counts: The number of essays that each row represents. By default, one.
    """
    summed_metrics = compute_agreement(scaled_ratings, machine_scores, scale, counts)
    if scale.readers_summed == 1:
        return summed_metrics
    rater_scale = to_single_rater_scale(scale)
    ratings, divided_scores = rater_scale.round_to_point(
        np.array([scaled_ratings, machine_scores]) / scale.readers_summed
    )
    rater_metrics = compute_agreement(ratings, divided_scores, rater_scale, counts)
    return summed_metrics.model_copy(
        update={name: getattr(rater_metrics, name) for name in ("exact", "adjacent", "kappa")}
    )


def is_single_rater(ratings: Floats, summed_scores: Floats, rater_count: int) -> bool:
    """Return whether `ratings` are one rater's, where `summed_scores` add up `rater_count` raters.

    The result is True if multiplying `ratings` by `rater_count` brings their mean closer to the
    mean of `summed_scores`. Rows with a NaN are ignored.
    """
    has_both = ~np.isnan(ratings + summed_scores)
    total, target = ratings[has_both].sum(), summed_scores[has_both].sum()
    return bool(abs(total * rater_count - target) < abs(total - target))


def check_second_rater(prompt: str, first_ratings: Floats, second_ratings: Floats) -> None:
    """Raise an `InputError` if the SMD between two raters shows that they use different scales.

    The raters' low agreement would otherwise let any engine pass `qwk_drop` and `r_drop`.

    Args:
        prompt: The prompt's name, for the message.
        first_ratings: Shape (essay_count,).
        second_ratings: Shape (essay_count,), with NaN for an essay with only one rating.
    """
    is_double_scored = ~np.isnan(second_ratings)
    first_ratings = first_ratings[is_double_scored]
    second_ratings = second_ratings[is_double_scored]
    smd = statistics.compute_smd(first_ratings, second_ratings, pooled=True)
    if is_double_scored.sum() >= _MIN_DOUBLE_SCORED and abs(smd or 0) > _MAX_RATER_SMD:
        raise InputError(
            f"Prompt {prompt}: the second reader's mean is {second_ratings.mean():.2f} and the "
            f"first's {first_ratings.mean():.2f}, so they are not on one scale. If the first adds "
            "up two readers, say so with --readers-summed 2."
        )
