"""Combining the machine score with raters' scores under the `engine` or `second-reader` policy."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from corater.agreement.rater_scales import to_single_rater_scale
from corater.schema.outcome import ConditionCode
from corater.schema.scale import Scale
from corater_services.schemas.ratings import PolicyKind
from corater_services.schemas.sittings import WaitsFor

FLOAT_MARGIN = 1e-9
"""Added to the tolerance, so that rounding error cannot turn agreement into disagreement."""
_MEAN_DECIMALS = 9
_READER_AND_ENGINE = "A reader and the engine"
_DISCREPANT_RANGE_FRACTION = 0.2
"""The fraction of a scale's range that one point is on a scale from 1 to 6."""


class ScoreOrCode(NamedTuple):
    """A score with its trait scores, on the final score's scales, or else a condition code."""

    score: float | None
    code: ConditionCode | None = None
    traits: Mapping[str, float] = frozendict()


class Combination(NamedTuple):
    """The result of combining scores, or which rater is still needed."""

    result: ScoreOrCode | None
    """None while another rater is needed."""
    reason: str | None = None
    waits_for: WaitsFor | None = None
    is_adjudicated: bool = False


def get_default_tolerance(scale: Scale, policy: PolicyKind) -> float:
    """Return the widest gap that calls no adjudicator under `policy`, in one rater's points.

    It is one point or one step of `scale`. Under `engine`, where an adjudication withdraws a
    released score, it is a fifth of the scale's range in whole steps if that is more.

    >>> [get_default_tolerance(Scale(min=0, max=top), PolicyKind.ENGINE) for top in (3, 10, 100)]
    [1, 2.0, 20.0]
    """
    tolerance = max(1, scale.step)
    if policy is PolicyKind.SECOND_READER:
        return tolerance
    step_count = to_single_rater_scale(scale).size - 1
    tolerated_steps = math.floor(step_count * _DISCREPANT_RANGE_FRACTION + FLOAT_MARGIN)
    return max(tolerance, tolerated_steps * scale.step)


def combine_scores(
    policy: PolicyKind,
    machine_result: ScoreOrCode | None,
    ratings: Sequence[ScoreOrCode],
    scale: Scale,
    tolerance: float | None = None,
    *,
    was_adjudicated: bool = False,
) -> Combination:
    """Combine the machine's and the raters' scores into one result.

    Args:
        policy: Selects whether one score decides, or two must agree.
        machine_result: The machine's scores, or None if they may not be used.
        ratings: The raters' scores or codes, oldest first. Under `engine`, only those that decide
            or check the result.
        scale: The final score's scale.
        tolerance: The largest difference that counts as agreement, in one rater's points.
            None selects `get_default_tolerance`.
        was_adjudicated: If true, the adjudicator's score counts even if a correction has since
            made the first two scores agree.

    >>> scale = Scale(min=1, max=6)
    >>> policy = PolicyKind.SECOND_READER
    >>> combine_scores(policy, ScoreOrCode(4), [ScoreOrCode(3)], scale).result.score
    3.5
    """
    if tolerance is None:
        tolerance = get_default_tolerance(scale, policy)
    max_difference = tolerance * scale.readers_summed + FLOAT_MARGIN
    combine = _check_first_score if policy is PolicyKind.ENGINE else _combine_two_scores
    return combine(machine_result, ratings, max_difference, was_adjudicated)


def _check_first_score(
    machine_result: ScoreOrCode | None,
    ratings: Sequence[ScoreOrCode],
    max_difference: float,
    was_adjudicated: bool,
) -> Combination:
    """Use the first score, unless the second disagrees with it: then the third adjudicates."""
    results = ratings if machine_result is None else [machine_result, *ratings]
    if not results:
        return Combination(None, waits_for=WaitsFor.READER)
    if was_adjudicated and machine_result is None and len(ratings) == 2:
        # A rescore has withheld the machine score that was adjudicated. The result must not change.
        return _adjudicate(ratings[:1], ratings[1], max_difference, _READER_AND_ENGINE)
    is_disputed = len(results) > 1 and not _is_agreement(results[0], results[1], max_difference)
    if is_disputed or (was_adjudicated and len(results) > 2):
        return _combine_two_scores(machine_result, ratings, max_difference, was_adjudicated)
    if machine_result:
        return Combination(machine_result)
    return Combination(ratings[0], f"A reader gave the {'code' if ratings[0].code else 'score'}.")


def _combine_two_scores(
    machine_result: ScoreOrCode | None,
    ratings: Sequence[ScoreOrCode],
    max_difference: float,
    was_adjudicated: bool,
) -> Combination:
    """Average the first two scores if they agree, and otherwise use the third to adjudicate."""
    if not ratings:
        missing_scores = (
            "two readers' scores" if machine_result is None else "a reader's score as well"
        )
        return Combination(None, f"The prompt's policy asks for {missing_scores}.", WaitsFor.READER)
    results = ratings if machine_result is None else [machine_result, *ratings]
    if len(results) == 1:
        return Combination(None, "One of two readers has marked it.", WaitsFor.SECOND_READER)

    scorers = "Two readers" if machine_result is None else _READER_AND_ENGINE
    has_adjudicator = len(results) > 2
    keeps_adjudicator = was_adjudicated and has_adjudicator
    if _is_agreement(results[0], results[1], max_difference) and not keeps_adjudicator:
        agreed_on = "the same code" if results[0].code else "scores, which were averaged"
        return Combination(_compute_mean(results[:2]), f"{scorers} gave {agreed_on}.")
    if not has_adjudicator:
        reason = f"{scorers} disagree, so another reader will adjudicate."
        return Combination(None, reason, WaitsFor.ADJUDICATOR)

    earlier_ratings = ratings[: 2 if machine_result is None else 1]
    return _adjudicate(earlier_ratings, results[2], max_difference, scorers)


def _adjudicate(
    earlier_ratings: Sequence[ScoreOrCode],
    adjudication: ScoreOrCode,
    max_difference: float,
    scorers: str,
) -> Combination:
    """Use `adjudication`, averaged with an earlier rating if exactly one agrees with it."""
    agreeing_ratings = [
        rating for rating in earlier_ratings if _is_agreement(rating, adjudication, max_difference)
    ]
    result = adjudication
    if len(agreeing_ratings) == 1:
        result = _compute_mean([adjudication, *agreeing_ratings])
    reason = f"{scorers} disagreed, and another reader adjudicated."
    return Combination(result, reason, is_adjudicated=True)


def _is_agreement(first: ScoreOrCode, second: ScoreOrCode, max_difference: float) -> bool:
    if first.score is None or second.score is None:
        return first.code == second.code
    return abs(first.score - second.score) <= max_difference


def _compute_mean(results: Sequence[ScoreOrCode]) -> ScoreOrCode:
    """Average `results`, which must agree. A trait's mean omits results that lack it."""
    scores = [result.score for result in results if result.score is not None]
    if not scores:  # all `results` are the same condition code
        return results[0]
    trait_names = dict.fromkeys(name for result in results for name in result.traits)
    traits = {
        name: round(
            fmean(result.traits[name] for result in results if name in result.traits),
            _MEAN_DECIMALS,
        )
        for name in trait_names
    }
    return ScoreOrCode(round(fmean(scores), _MEAN_DECIMALS), traits=traits)
