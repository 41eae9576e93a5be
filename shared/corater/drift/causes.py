"""Diagnose a bias or agreement alarm: did some raters change, all raters, the essays or the model?

A model's scores shift only if the essays do. Raters are assigned essays at random, so a change in
the essays shifts every rater's difference (machine - human) equally. Each hypothesis is weighted by
its likelihood on the ratings since the onset, given the earlier ratings. A drift that starts with a
model's activation is also compared with the ratings under the previous model. Validity essays never
change, so their ratings shift only if the raters do.
"""

import math
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from corater.drift.reference import DriftReference
from corater.errors import format_list
from corater.schema.record import Bools, Floats, Ints, Record

_MIN_POSTERIOR = 0.85
"""The posterior probability at which a cause is reported."""
_MIN_EARLIER_RATINGS = 100
"""With fewer earlier ratings, the cross-validation scores are the baseline instead."""
_RATER_PRIOR_COUNT = 30
"""A rater's offset from the overall baseline is scaled by n / (n + this), for n earlier ratings."""
_STUDENT_SCORE_SHIFTS = np.array([-1, -0.6, -0.3, 0.3, 0.6, 1])
"""The shifts in mean machine score that new students may cause, in stds of the human scores."""
_DAILY_SCORE_STD = 0.05
"""The normal day-to-day variation of the mean machine score, in the same unit."""
_MAX_RATINGS_BEFORE_MODEL_DRIFT = 50
"""A model that had more stable ratings than this before the onset is not the cause."""
_MIN_PREVIOUS_MODEL_RATINGS = 10
_MODEL_LOG_PRIOR = math.log(4)
"""The prior odds of the model against each other cause, for a drift that starts with the model."""
_MODEL_GAP_STD = 0.1
"""The normal variation between two sound models' mean differences, in stds of the human scores."""
_UNSEEN_CHANGE_LOG_PRIOR = -math.log(len(_STUDENT_SCORE_SHIFTS))
"""A change in the essays that moves no machine score is as probable as each of those shifts."""
_DRIFT_RELATIVE_ERROR = 0.25
"""How far the drift on validity essays may differ from that on live essays, as a fraction of it."""
_MIN_VALIDITY_LOG_FACTOR = math.log(3)
"""The log Bayes factor from which validity ratings are said to confirm a cause."""
_MIN_REPORTED_SHIFT = 0.2
_EPSILON = 1e-9


class DriftCause(StrEnum):
    """Who changed, to cause an alarm."""

    SOME_RATERS = "some_readers"
    ALL_RATERS = "all_readers"
    STUDENTS = "students"
    MODEL = "model"
    UNCLEAR = "unclear"


_NON_RATER_CAUSES = (DriftCause.STUDENTS, DriftCause.MODEL)


class RatingSample(NamedTuple):
    """Audit ratings as parallel columns. `human` is multiplied up to the model's scale."""

    raters: Sequence[str]
    human: Floats
    machine: Floats

    @property
    def differences(self) -> Floats:
        """Machine - human."""
        return self.machine - self.human


class ValidityGaps(NamedTuple):
    """Agreed score - rating for validity essays, multiplied up to the model's scale."""

    earlier: Floats
    recent: Floats
    """Those since the onset."""


class Diagnosis(Record):
    """The most probable cause of an alarm."""

    cause: DriftCause
    reads: int
    """The number of ratings since the onset, on which the diagnosis is based."""
    raters: tuple[str, ...] = ()
    """The raters who changed. If the cause is unclear because there was one rater, that rater."""
    score_shift: float
    """The shift in the mean machine score, in standard deviations of the human scores."""
    confirmed_by_validity: bool = False
    """Whether the ratings of validity essays favour this cause over a change in all raters, or the
    reverse if that is the cause."""

    @property
    def sentence(self) -> str:
        """The diagnosis in words, for an alarm's text."""
        names = format_list([repr(name) for name in self.raters])
        direction = "risen" if self.score_shift > 0 else "fallen"
        shift = f"the engine's mean score has {direction} by {abs(self.score_shift):.1f} SD"
        has_shift = abs(self.score_shift) >= _MIN_REPORTED_SHIFT
        confirmation = ""
        if self.confirmed_by_validity:
            change = "moved too" if self.cause is DriftCause.ALL_RATERS else "have not moved"
            confirmation = f" The marks given to validity essays {change}."
        match self.cause:
            case DriftCause.SOME_RATERS:
                subject = "One reader" if len(self.raters) == 1 else "Some readers"
                return f"{subject} moved, and the others did not: {names}."
            case DriftCause.ALL_RATERS:
                finding = "All the readers moved alike, and the engine's mean score did not."
                return finding + confirmation
            case DriftCause.STUDENTS if self.confirmed_by_validity and not has_shift:
                return f"The essays changed in a way that the engine misses.{confirmation}"
            case DriftCause.STUDENTS:
                return f"The students changed: {shift}.{confirmation}"
            case DriftCause.MODEL:
                finding = f": {shift}, and the marks have not followed" if has_shift else ""
                return f"The model changed, and the drift began at its activation{finding}."
        if self.raters:
            return f"Only {names} has read since. Others' reads would show if it is one or all."
        return "More reads are needed to tell whether the readers, the essays or the model changed."


def diagnose_drift(
    earlier_ratings: RatingSample,
    recent_ratings: RatingSample,
    reference: DriftReference,
    previous_model_ratings: RatingSample | None = None,
    validity_gaps: ValidityGaps | None = None,
) -> Diagnosis:
    """Return the most probable cause, or `UNCLEAR`. All causes but the model have equal priors.

    Args:
        earlier_ratings: This model's audit ratings before the onset. May be empty.
        recent_ratings: The audit ratings since the onset. Must not be empty.
        reference: The baseline to use if there are too few earlier ratings.
        previous_model_ratings: The last audit ratings before this model's activation, which may be
            empty. None if it replaced no model.
        validity_gaps: The ratings of the prompt's validity essays, if there are any.
    """
    raters = sorted(set(recent_ratings.raters))
    changes, precisions = _estimate_rater_changes(
        raters, earlier_ratings, recent_ratings, reference
    )
    has_history = len(earlier_ratings.raters) >= _MIN_EARLIER_RATINGS
    baseline_scores = earlier_ratings.machine if has_history else reference.scores.machine
    baseline_differences = earlier_ratings.differences if has_history else reference.differences
    drift = float(recent_ratings.differences.mean() - baseline_differences.mean())
    model_log_factor = None
    if previous_model_ratings and len(earlier_ratings.raters) < _MAX_RATINGS_BEFORE_MODEL_DRIFT:
        model_log_factor = 0.0  # with too few ratings, the model and the raters are equally likely
        if len(previous_model_ratings.raters) >= _MIN_PREVIOUS_MODEL_RATINGS:
            baseline_scores = previous_model_ratings.machine
            model_log_factor = _compute_model_log_odds(
                previous_model_ratings, recent_ratings, drift, reference
            )
    score_shift, students_log_factor = _estimate_score_shift(
        baseline_scores, recent_ratings, reference
    )
    validity_log_factor = 0.0
    if validity_gaps and len(validity_gaps.recent):
        validity_log_factor = _compute_validity_log_factor(validity_gaps, drift, reference)
        students_log_factor = float(np.logaddexp(students_log_factor, _UNSEEN_CHANGE_LOG_PRIOR))
    z_scores: Floats = changes * np.sqrt(precisions)
    total_z_scores: Floats = z_scores.sum(axis=1)
    order: Ints = np.argsort(-total_z_scores)
    log_ratios = _compute_prefix_log_ratios(changes[order], precisions[order])
    subset_log_odds: Floats = log_ratios[:-1] + _compute_subset_log_priors(len(raters))
    log_odds = {
        DriftCause.ALL_RATERS: log_ratios[-1],
        DriftCause.STUDENTS: log_ratios[-1] + students_log_factor + validity_log_factor,
    }
    if model_log_factor is not None:
        log_odds[DriftCause.MODEL] = log_ratios[-1] + model_log_factor + validity_log_factor
    if len(raters) > 1:
        log_odds[DriftCause.SOME_RATERS] = logsumexp(subset_log_odds)
    posterior = softmax(list(log_odds.values()))

    is_conclusive = posterior.max() >= _MIN_POSTERIOR
    cause = list(log_odds)[posterior.argmax()] if is_conclusive else DriftCause.UNCLEAR
    reported_raters = []
    if cause is DriftCause.SOME_RATERS:
        reported_raters = sorted(raters[index] for index in order[: subset_log_odds.argmax() + 1])
    elif len(raters) == 1 and cause not in _NON_RATER_CAUSES:
        cause, reported_raters = DriftCause.UNCLEAR, raters
    support = validity_log_factor if cause in _NON_RATER_CAUSES else -validity_log_factor
    return Diagnosis(
        cause=cause,
        reads=len(recent_ratings.raters),
        raters=reported_raters,
        score_shift=score_shift,
        confirmed_by_validity=cause is not DriftCause.UNCLEAR
        and support > _MIN_VALIDITY_LOG_FACTOR,
    )


def _compute_prefix_log_ratios(changes: Floats, precisions: Floats) -> Floats:
    """Return, for each m, the log likelihood ratio that only the first m raters changed, equally.

    Both arguments have shape (rater_count, 2). A negative pooled change is no evidence.
    """
    weighted_changes: Floats = changes * precisions
    cumulative_changes: Floats = np.cumsum(weighted_changes, axis=0)
    positive_changes: Floats = np.maximum(cumulative_changes, 0)
    cumulative_precisions: Floats = np.cumsum(precisions, axis=0)
    squared_z_scores: Floats = positive_changes**2 / cumulative_precisions
    log_ratios: Floats = (squared_z_scores / 2).sum(axis=1)
    return log_ratios


def _estimate_rater_changes(
    raters: Sequence[str],
    earlier_ratings: RatingSample,
    recent_ratings: RatingSample,
    reference: DriftReference,
) -> tuple[Floats, Floats]:
    """Return each rater's change since the onset, and its inverse variance.

    Both have shape (rater_count, 2). The columns are the mean of the centered differences, signed
    in the direction of the drift, and the mean of their absolute values.
    """
    earlier_differences, recent_differences = (
        earlier_ratings.differences,
        recent_ratings.differences,
    )
    has_history = len(earlier_ratings.raters) >= _MIN_EARLIER_RATINGS
    center = (earlier_differences if has_history else reference.differences).mean()
    direction = 1 if recent_differences.mean() > center else -1
    reference_errors, earlier_errors, recent_errors = (
        np.column_stack([direction * (differences - center), np.abs(differences - center)])
        for differences in (reference.differences, earlier_differences, recent_differences)
    )
    baseline: Floats = (earlier_errors if has_history else reference_errors).mean(axis=0)

    # Shape (rater_count, rating_count): whether each rater gave each rating.
    earlier_membership: Bools = np.equal.outer(raters, np.array(earlier_ratings.raters, dtype=str))
    recent_membership: Bools = np.equal.outer(raters, np.array(recent_ratings.raters, dtype=str))
    prior_counts: Ints = earlier_membership.sum(axis=1)[:, None] + _RATER_PRIOR_COUNT
    recent_counts: Ints = recent_membership.sum(axis=1)[:, None]
    recent_means: Floats = recent_membership @ recent_errors / recent_counts
    rater_offsets: Floats = earlier_membership @ (earlier_errors - baseline) / prior_counts

    residuals: Floats = recent_errors - recent_membership.T @ recent_means
    degrees_of_freedom = max(len(recent_errors) - len(raters), 1)
    within_rater_variance: Floats = (residuals**2).sum(axis=0) / degrees_of_freedom
    variance: Floats = np.maximum(within_rater_variance, reference_errors.var(axis=0)) + _EPSILON
    inverse_counts: Floats = 1 / recent_counts + 1 / prior_counts
    return recent_means - baseline - rater_offsets, 1 / (variance * inverse_counts)


def _estimate_score_shift(
    baseline_scores: Floats, recent_ratings: RatingSample, reference: DriftReference
) -> tuple[float, float]:
    """Return the shift in mean machine score, in stds, and the log Bayes factor for a shift."""
    shift, variance = _compare_means(baseline_scores, recent_ratings.machine, reference)
    log_ratios = (shift**2 - (shift - _STUDENT_SCORE_SHIFTS) ** 2) / (2 * variance)
    return shift, float(logsumexp(log_ratios) - math.log(len(log_ratios)))


def _compute_model_log_odds(
    previous_ratings: RatingSample,
    recent_ratings: RatingSample,
    drift: float,
    reference: DriftReference,
) -> float:
    """Return the log odds that the model changed, against a change in all raters.

    A new model moves the machine scores by the change in the differences, and raters move them by
    nothing. If the previous model's ratings already showed the `drift`, the model is not its cause.
    """
    shift, variance = _compare_means(previous_ratings.machine, recent_ratings.machine, reference)
    gap_change, gap_variance = _compare_means(
        previous_ratings.differences, recent_ratings.differences, reference
    )
    standardized_drift = drift / _get_human_std(reference)
    gap_variance += _MODEL_GAP_STD**2
    onset_log_factor = (gap_change**2 - (gap_change - standardized_drift) ** 2) / (2 * gap_variance)
    shift_log_factor = (shift**2 - (shift - gap_change) ** 2) / (2 * variance)
    return _MODEL_LOG_PRIOR + shift_log_factor + min(onset_log_factor, 0)


def _compute_validity_log_factor(
    gaps: ValidityGaps, drift: float, reference: DriftReference
) -> float:
    """Return the log Bayes factor that the validity `gaps` moved by 0, against by `drift`."""
    prior_count = len(gaps.earlier) + _RATER_PRIOR_COUNT
    change = gaps.recent.mean() - gaps.earlier.sum() / prior_count
    gap_variance = max(gaps.recent.var(), reference.differences.var() / 2)
    variance = gap_variance * (1 / len(gaps.recent) + 1 / prior_count) + _EPSILON
    variance += (_DRIFT_RELATIVE_ERROR * drift) ** 2 / 2
    return float(((change - drift) ** 2 - change**2) / (2 * variance))


def _compare_means(
    baseline_values: Floats, recent_values: Floats, reference: DriftReference
) -> tuple[float, float]:
    """Return the change in the mean, in stds of the human scores, and the variance of that."""
    human_std = _get_human_std(reference)
    change = (recent_values.mean() - baseline_values.mean()) / human_std
    inverse_counts = 1 / len(recent_values) + 1 / len(baseline_values)
    variance = baseline_values.var() / human_std**2 * inverse_counts + _DAILY_SCORE_STD**2
    return float(change), float(variance)


def _get_human_std(reference: DriftReference) -> float:
    return float(reference.scores.human.std()) or 1


def _compute_subset_log_priors(rater_count: int) -> Floats:
    """Return the log prior of one particular subset of m raters, for m in [1, rater_count).

    The size m has a prior proportional to 1 / m², divided equally among the subsets of that size.
    """
    sizes = np.arange(1, rater_count)
    log_subset_counts = np.array([math.log(math.comb(rater_count, int(size))) for size in sizes])
    size_weights: Floats = sizes**-2.0
    log_priors: Floats = np.log(size_weights / size_weights.sum()) - log_subset_counts
    return log_priors
