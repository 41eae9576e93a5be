"""Updating the diagnosed cause of each open bias and agreement alarm as ratings arrive."""

from collections.abc import Callable, Sequence

import numpy as np

from corater.agreement.rater_scales import to_single_rater_scale
from corater.drift.causes import DriftCause, RatingSample, ValidityGaps, diagnose_drift
from corater.drift.cusum import DriftKind
from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.models import repository as model_repository
from corater_services.coordinator.monitoring import alarm_repository, monitor_states
from corater_services.coordinator.monitoring.state import (
    DIAGNOSED_KINDS,
    DriftTests,
    EvidenceRise,
    MonitorState,
)
from corater_services.coordinator.ratings import repository as rating_repository
from corater_services.coordinator.ratings import validity_repository
from corater_services.coordinator.ratings.audit_sample import (
    AuditRating,
    SampleKey,
    load_counted_ratings,
)

_MAX_SEARCHED_RATINGS = 5000
"""How many of the latest ratings are searched for an onset."""
_MAX_RATINGS_BEFORE_ONSET = 2000
_MAX_RATINGS_AFTER_ONSET = 1000
_MAX_VALIDITY_RATINGS = 500


def update_diagnoses(
    tx: Transaction,
    key: SampleKey,
    state: MonitorState,
    get_tests: Callable[[SampleKey], DriftTests],
    *,
    has_new_validity_ratings: bool = False,
) -> None:
    """Diagnose a monitor's open alarms again, and update their details.

    Args:
        tx: The transaction to write in.
        key: Identifies the monitor.
        state: The monitor's state, which is updated in place. The caller stores it.
        get_tests: Returns a monitor's drift tests.
        has_new_validity_ratings: If true, a diagnosis that has all its audit ratings is redone too.
    """
    tests = get_tests(key)
    for alarm in reversed(alarm_repository.list_open_alarms(tx.connection, *key)):
        rise = state.rises.get(alarm.kind)
        is_final = rise is not None and rise.diagnosis.reads == _MAX_RATINGS_AFTER_ONSET
        if alarm.kind not in DIAGNOSED_KINDS or (is_final and not has_new_validity_ratings):
            continue
        onset = rise.onset if rise else _find_onset(tx, key, state, tests, alarm.kind)
        recent_ratings = load_counted_ratings(tx, key, onset, onset + _MAX_RATINGS_AFTER_ONSET)
        if not recent_ratings:  # every rating after `onset` has been erased
            continue
        if (
            rise
            and rise.diagnosis.cause is DriftCause.SOME_RATERS
            and {rating.rater for rating in recent_ratings}.isdisjoint(rise.diagnosis.raters)
        ):
            continue  # their ratings were invalidated, and the rest would show no cause
        baseline_end = state.baseline_end_position
        baseline_end = onset if baseline_end is None else min(baseline_end, onset)
        state.baseline_end_position = baseline_end
        baseline_start = baseline_end - _MAX_RATINGS_BEFORE_ONSET
        baseline_ratings = load_counted_ratings(tx, key, baseline_start, baseline_end)
        diagnosis = diagnose_drift(
            _build_rating_sample(baseline_ratings, tests),
            _build_rating_sample(recent_ratings, tests),
            tests.reference,
            _load_previous_model_ratings(tx, key, get_tests),
            _load_validity_gaps(tx, key, recent_ratings[0], tests),
        )
        state.rises[alarm.kind] = EvidenceRise(onset=onset, diagnosis=diagnosis)
        alarm_repository.set_diagnosis(tx, alarm, diagnosis.sentence)


def _load_previous_model_ratings(
    tx: Transaction, key: SampleKey, get_tests: Callable[[SampleKey], DriftTests]
) -> RatingSample | None:
    """Load the last audit ratings of the models that `key` followed, if any had the same scale."""
    activations = model_repository.list_activations(tx.connection, key.prompt)
    versions = [activation.version for activation in activations]
    if key.model_version not in versions:
        return None
    tests, earlier_activations = get_tests(key), activations[versions.index(key.model_version) :]
    previous_keys = [
        previous_key
        for version in dict.fromkeys(
            activation.version for activation in earlier_activations if not activation.rolled_back
        )
        if (previous_key := SampleKey(key.prompt, version)) != key
        and get_tests(previous_key).scale == tests.scale
    ]
    ratings: list[AuditRating] = []
    for previous_key in previous_keys:
        if not ratings and (state := monitor_states.load_state(tx.connection, previous_key)):
            end = state.sample.rating_count
            ratings = load_counted_ratings(tx, previous_key, end - _MAX_RATINGS_BEFORE_ONSET, end)
    return _build_rating_sample(ratings, tests) if previous_keys else None


def _load_validity_gaps(
    tx: Transaction, key: SampleKey, first_recent_rating: AuditRating, tests: DriftTests
) -> ValidityGaps | None:
    """Load the latest validity ratings' gaps, split at the time of `first_recent_rating`."""
    assignments = validity_repository.list_latest_rated(
        tx.connection, key.prompt, _MAX_VALIDITY_RATINGS
    )
    rater_scale = to_single_rater_scale(tests.scale)
    rows = [
        (rating.rated_at, (assignment.agreed_score - rating.score) * tests.readers_summed)
        for assignment in assignments
        if (rating := assignment.valid_rating)
        and rating.score is not None
        and assignment.scale == rater_scale
    ]
    if not rows:
        return None
    state = rating_repository.load_review_state(tx.connection, first_recent_rating.essay_number)
    onset_time = next(
        rating.rated_at
        for rating in (state.ratings if state else ())
        if rating.rater == first_recent_rating.rater
    )
    times, gaps = np.array(rows).T
    return ValidityGaps(gaps[times < onset_time], gaps[times >= onset_time])


def _find_onset(
    tx: Transaction, key: SampleKey, state: MonitorState, tests: DriftTests, kind: DriftKind
) -> int:
    """Return the position of the last rating before the evidence for `kind` began to rise."""
    last_position = state.sample.rating_count
    start = max(state.restart_positions.get(kind, 0), last_position - _MAX_SEARCHED_RATINGS)
    ratings = load_counted_ratings(tx, key, start, last_position)
    if not ratings:
        return last_position
    _, human_scores, machine_scores = _build_rating_sample(ratings, tests)
    onset_index = tests.rating_tests.estimate_onset(kind, machine_scores - human_scores)
    return ratings[onset_index].position - 1


def _build_rating_sample(ratings: Sequence[AuditRating], tests: DriftTests) -> RatingSample:
    return RatingSample(
        [rating.rater for rating in ratings],
        np.array([rating.rater_score * tests.readers_summed for rating in ratings]),
        np.array([rating.machine_score for rating in ratings]),
    )
