"""Validates human scores against a declared or inferred scale, and draws the flat sample.

In these functions `ids` has each essay's id and `column_name` names the scores, both for error
messages.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from corater.errors import InputError, format_list
from corater.schema.prompt import Prompt
from corater.schema.record import Bools, Floats, Ints
from corater.schema.scale import MAX_POINTS, Scale
from corater.training.ratings import require_scores

_FLAT_SAMPLE_SIZE = 270
_SCALE_REMEDY = (
    "Correct the score, or state the scale (--scale MIN,MAX,STEP, or in the prompts file). A model "
    "keeps the scale that it was trained with."
)
_CONDITION_CODE_REMEDY = (
    "If it is a condition code, name it with --code. Otherwise correct it, or state the scale "
    "(--scale MIN,MAX,STEP, or in the prompts file)."
)
_INEXACT_DENOMINATORS = (3, 6, 7, 8, 9, 12)
"""Numbers of integer ratings whose mean cannot be written exactly with two decimals."""
_ROUNDING_TOLERANCE = 0.00501
"""The maximum error of a score that is rounded to two decimals, plus a floating-point margin."""
_ESSAYS_PER_OUTLIER = 200


def resolve_scale(
    scores: Floats, ids: Sequence[str], column_name: str, declared_scale: Scale | None
) -> Scale:
    """Return `declared_scale`, or if it is None a scale inferred from `scores`.

    Raises:
        InputError: If a score is missing or off the scale, or all are equal. The message cites
            `column_name` and `ids`.
    """
    require_scores(scores, ids, column_name)
    if scores.min() == scores.max():
        raise InputError(
            f"Every essay has the {column_name} {scores[0]:g} ({format_list(ids, 3)}), so there is "
            "nothing to learn. Add essays from across the scale, or check that this is the right "
            "column."
        )
    scale = declared_scale or _infer_scale(scores, ids, column_name)
    snap_to_scale(scores, ids, column_name, scale)
    return scale


def extend_scale(scale: Scale, scores: Floats, ids: Sequence[str], column_name: str) -> Scale:
    """Extend an inferred `scale` to cover `scores`, which are a second rater's or the machine's.

    The scale is returned unchanged if a score falls between its steps.

    Raises:
        InputError: If a score seems to be a condition code, or the scale would be too long. The
            message cites `column_name` and `ids`.
    """
    reject_condition_codes(scores, ids, column_name, scale)
    steps = (scores[~np.isnan(scores)] - scale.min) / scale.step
    indices = steps.round()
    # The tolerance, in steps, allows for scores that are rounded to two decimals.
    if not np.allclose(steps, indices, rtol=0, atol=0.005 / max(scale.step, 0.1)):
        return scale
    minimum, maximum = scale.to_score([indices.min(initial=0), indices.max(initial=scale.size - 1)])
    _require_step_limit((maximum - minimum) / scale.step, column_name)
    return scale.model_copy(update={"min": float(minimum), "max": float(maximum)})


def reject_condition_codes(
    scores: Floats, ids: Sequence[str], column_name: str, scale: Scale
) -> None:
    """Reject integers in `scores`, such as -9 and 99, that a wide gap separates from `scale`.

    Raises:
        InputError: If there are any. The message cites `column_name` and `ids`.
    """
    # Extend the range over consecutive scores at most `max_gap` apart. The rest are outliers.
    max_gap = max(2 * max(scale.step, 1), (scale.max - scale.min) / 4)
    minimum, maximum = scale.min, scale.max
    for value in np.unique(scores[scores > maximum]).tolist():
        maximum = value if value - maximum <= max_gap else maximum
    for value in np.unique(scores[scores < minimum])[::-1].tolist():
        minimum = value if minimum - value <= max_gap else minimum
    is_outlier = (scores < minimum) | (scores > maximum) | ((scores < 0) & (scale.min >= 0))
    cause = f"The {column_name} lies far from the scale of {scale}"
    _reject_scores(is_outlier & (scores % 1 == 0), scores, ids, cause, _CONDITION_CODE_REMEDY)


def get_declared_scale(prompts: Mapping[str, Prompt]) -> Scale | None:
    """Return the scale that `prompts` declare, if any. Raise InputError if they declare several."""
    names_by_scale = {prompt.scale: name for name, prompt in prompts.items() if prompt.scale}
    if len(names_by_scale) > 1:
        descriptions = [f"{name} ({scale})" for scale, name in names_by_scale.items()]
        raise InputError(
            f"Pooled prompts must share one scale, but these differ: {format_list(descriptions)}. "
            "Train each scale's prompts apart."
        )
    return next(iter(names_by_scale), None)


def snap_to_scale(scores: Floats, ids: Sequence[str], column_name: str, scale: Scale) -> Floats:
    """Replace `scores` by their exact points on `scale`, such as 11/3 for 3.67. NaN stays NaN.

    Raises:
        InputError: If a score is not a point. The message cites `column_name` and `ids`.
    """
    is_present = ~np.isnan(scores)
    cause = f"The {column_name} is off the scale of {scale}"
    _reject_scores(is_present & ~scale.contains(scores), scores, ids, cause)
    return np.where(is_present, scale.round_to_point(np.nan_to_num(scores)), np.nan)


def draw_flat_sample(ranks: Ints, seed: int) -> Bools:
    """Return a mask of the e-rater paper's training sample, drawn round-robin from each score.

    Each score contributes an equal number of essays, or all that it has. At least a quarter of the
    essays are left out, for measuring agreement.

    Args:
        ranks: The position of each essay's score on the scale.
        seed: Seeds the order in which each score's essays are drawn.
    """
    shuffled_indices = np.random.default_rng(seed).permutation(len(ranks))
    round_numbers = np.zeros(len(ranks), int)
    for rank in np.unique(ranks):
        rank_indices = shuffled_indices[ranks[shuffled_indices] == rank]
        round_numbers[rank_indices] = np.arange(len(rank_indices))
    draw_order = shuffled_indices[np.argsort(round_numbers[shuffled_indices], kind="stable")]
    is_sampled = np.zeros(len(ranks), dtype=bool)
    is_sampled[draw_order[: min(_FLAT_SAMPLE_SIZE, len(ranks) * 3 // 4)]] = True
    return is_sampled


def _infer_scale(scores: Floats, ids: Sequence[str], column_name: str) -> Scale:
    """Infer a scale from the lowest score to the highest, with their greatest common step.

    Outliers are rejected, so that a typo or a code such as 99 does not become part of the scale.
    """
    max_outlier_count = max(1, len(scores) // _ESSAYS_PER_OUTLIER)
    _reject_outliers(scores, ids, column_name, max_outlier_count)
    if scale := _infer_fractional_scale(scores, max_outlier_count):
        return scale

    hundredths = np.round(scores * 100).astype(int)
    is_off_grid = np.abs(scores * 100 - hundredths) > 1e-6
    for usual_step in (100, 50):  # if nearly all scores are whole or half points, all must be
        if not is_off_grid.any() and (hundredths % usual_step != 0).sum() <= max_outlier_count:
            is_off_grid = hundredths % usual_step != 0
    cause = f"The {column_name} lies between the points that the others use"
    _reject_scores(is_off_grid, scores, ids, cause)

    step = np.gcd.reduce(hundredths - hundredths.min()) / 100
    if len(np.unique(scores)) < 4:  # 1, 3 and 5 are too few to rule out 2 and 4
        step = np.gcd.reduce([100, *(hundredths - hundredths.min())]) / 100
    _require_step_limit(np.ptp(scores) / step, column_name)
    return Scale(min=scores.min(), max=scores.max(), step=step)


def _reject_outliers(scores: Floats, ids: Sequence[str], column_name: str, trim_count: int) -> None:
    """Reject scores far outside the range that remains with `trim_count` cut from each end."""
    sorted_scores = np.sort(scores)
    minimum, maximum = sorted_scores[trim_count], sorted_scores[-trim_count - 1]
    # A code for "absent" may fill up to a tenth of the rows, beyond a gap that is wider than the
    # range of the scores below it.
    range_below = sorted_scores[:-1] - sorted_scores[0]
    gap_indices = np.flatnonzero(np.diff(sorted_scores) > np.maximum(range_below, 2))
    maximum = sorted_scores[gap_indices[gap_indices >= 0.9 * len(scores) - 1]].min(initial=maximum)
    margin = max(maximum - minimum, 2)
    is_outlier = (scores > maximum + margin) | (scores < minimum - margin)
    is_outlier |= (scores < 0) & (minimum >= 0)
    cause = f"The {column_name} lies far from the others ({minimum:g} to {maximum:g})"
    _reject_scores(is_outlier, scores, ids, cause, _CONDITION_CODE_REMEDY)


def _infer_fractional_scale(scores: Floats, max_outlier_count: int) -> Scale | None:
    """Return a scale in thirds or similar, if all scores fit one and many are not quarters."""
    if (scores * 4 % 1 != 0).sum() > max_outlier_count:
        for denominator in _INEXACT_DENOMINATORS:
            points = np.round(scores * denominator) / denominator
            if (
                np.abs(scores - points).max() <= _ROUNDING_TOLERANCE
                and 0 < np.ptp(points) * denominator < MAX_POINTS - 1
            ):
                return Scale(min=points.min(), max=points.max(), step=1 / denominator)
    return None


def _require_step_limit(step_count: float, column_name: str) -> None:
    if step_count >= MAX_POINTS:
        raise InputError(
            f"The {column_name} would need over {MAX_POINTS - 1} steps. {_SCALE_REMEDY}"
        )


def _reject_scores(
    is_invalid: Bools, scores: Floats, ids: Sequence[str], cause: str, remedy: str = _SCALE_REMEDY
) -> None:
    if is_invalid.any():
        rows = np.flatnonzero(is_invalid).tolist()
        descriptions = [f"{ids[row]}: {scores[row]:g}" for row in rows]
        raise InputError(f"{cause} for {format_list(descriptions)}. {remedy}")
