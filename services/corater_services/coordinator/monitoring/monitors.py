"""Running the drift tests of each prompt and model version.

A monitor's state is written in the transaction of the verdicts or ratings that change it, so the
state is always consistent with the ledger, also after a restart.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from corater.agreement import statistics
from corater.drift.cusum import DriftKind, DriftSignal
from corater.drift.population import PopulationTests
from corater.drift.ratings import RatingDriftState, RatingDriftTests
from corater.drift.reference import DriftReference
from corater.serialization.manifest import Manifest
from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.essays.repository import Essay
from corater_services.coordinator.monitoring import (
    alarm_repository,
    confusion_counts,
    drift_points,
    monitor_states,
)
from corater_services.coordinator.monitoring.diagnosis import update_diagnoses
from corater_services.coordinator.monitoring.state import DIAGNOSED_KINDS, DriftTests, MonitorState
from corater_services.coordinator.ratings import audit_sample
from corater_services.coordinator.ratings.audit_sample import AuditRating, SampleKey
from corater_services.coordinator.ratings.review_state import UNCOUNTED, ReviewState

_RATINGS_PER_POINT = 10
_ESSAYS_PER_POINT = 200
_MAX_REPLAYED_RATINGS = 5000
"""How many ratings are tested again after a correction. Older ratings do not affect evidence."""
_MAX_CACHED_TESTS = 1024
_ALARM_EVIDENCE = 1
"""The evidence at which an alarm is raised. Evidence is a fraction of the test's limit."""


class DriftMonitors:
    """The `AuditObserver` that runs drift tests. `get_manifest` maps a version to its manifest.

    Each method runs in the caller's transaction `tx`.
    """

    def __init__(self, get_manifest: Callable[[str], Manifest]) -> None:
        self._get_manifest = get_manifest
        self.get_tests = lru_cache(_MAX_CACHED_TESTS)(self._build_tests)

    def observe_verdicts(
        self,
        tx: Transaction,
        first_verdicts: Sequence[Essay],
        audited_states: Sequence[ReviewState],
    ) -> None:
        """Run the population tests on `first_verdicts`, and add `audited_states` to the samples."""
        essays_by_key = defaultdict(list)
        for essay in first_verdicts:
            essays_by_key[SampleKey(essay.prompt, essay.model_version)].append(essay)
        audits_by_key = _group_by_sample(audited_states)
        keys = dict.fromkeys([*essays_by_key, *audits_by_key])
        states = monitor_states.load_or_create_states(tx, keys)
        for key, state in states.items():
            if key in audits_by_key:
                state.sample = state.sample.with_essays(audits_by_key[key])
            if key in essays_by_key:
                self._test_population(tx, key, state, essays_by_key[key])
            state.end_passed_rechecks()
        monitor_states.save_states(tx, states)

    def remove_from_sample(self, tx: Transaction, review_states: Iterable[ReviewState]) -> None:
        """Remove `review_states`, whose ratings were never counted, from their samples."""
        for key, removed_states in _group_by_sample(review_states).items():
            state = monitor_states.load_or_create_state(tx, key)
            state.sample = state.sample.with_essays(removed_states, sign=-1)
            _save_state(tx, key, state)

    def reopen_audits(
        self, tx: Transaction, changes: Sequence[tuple[ReviewState, ReviewState]]
    ) -> None:
        """Count as unrated the audits whose ratings were invalidated: `changes` are (old, new).

        After a rescore, the reopened audit belongs to the new model version's sample.
        """
        old_states = _group_by_sample(old for old, _ in changes)
        new_states = _group_by_sample(new for _, new in changes)
        for key in sorted({*old_states, *new_states}):
            state = monitor_states.load_or_create_state(tx, key)
            sample = state.sample.with_invalidated_ratings(old_states.get(key, []))
            sample = sample.with_essays(old_states.get(key, []), sign=-1)
            state.sample = sample.with_essays(new_states.get(key, []))
            _save_state(tx, key, state)

    def observe_validity_ratings(self, tx: Transaction, prompts: Collection[str]) -> None:
        """Diagnose again the open alarms of `prompts`, whose validity ratings have changed."""
        alarms = alarm_repository.list_open_alarms(tx.connection) if prompts else []
        keys = {SampleKey(alarm.prompt, alarm.model_version) for alarm in alarms}
        for key in sorted(key for key in keys if key.prompt in prompts):
            state = monitor_states.load_or_create_state(tx, key)
            update_diagnoses(tx, key, state, self.get_tests, has_new_validity_ratings=True)
            state.statistics_version += 1
            _save_state(tx, key, state)

    def count_ratings(self, tx: Transaction, review_states: Iterable[ReviewState]) -> None:
        """Count and test the `UNCOUNTED` audit ratings in the samples of `review_states`."""
        keys = {
            SampleKey(review_state.prompt, str(review_state.audit.model_version))
            for review_state in review_states
            if review_state.audit.position == UNCOUNTED
        }
        for key in sorted(keys):
            state = monitor_states.load_or_create_state(tx, key)
            test_state = monitor_states.load_rating_test_state(tx.connection, key)
            new_ratings, state.sample = audit_sample.assign_positions(tx, key, state.sample)
            has_new_point = False
            for ratings in _split_at_chart_points(new_ratings, state.point.reads):
                confusion_counts.update_counts(tx, [(rating, 1) for rating in ratings])
                test_state, signals = self._test_ratings(key, test_state, ratings)
                state.rated_at = tx.now
                self._update_statistics(tx, key, state, test_state)
                has_new_alarm = alarm_repository.raise_new_alarms(tx, *key, signals, state.point)
                if has_new_alarm or state.point.reads % _RATINGS_PER_POINT == 0:
                    drift_points.add_point(tx, key, state.point)
                    has_new_point = True
            if has_new_point:
                update_diagnoses(tx, key, state, self.get_tests)
            _save_state(tx, key, state, test_state)

    def amend_ratings(
        self, tx: Transaction, changes: Sequence[tuple[AuditRating, AuditRating | None]]
    ) -> None:
        """Apply `changes` to counted ratings, and replay the tests. No alarm is withdrawn.

        Each change is (old, new), with None for a rating that no longer counts.
        """
        removals = [(old_rating, -1) for old_rating, _ in changes]
        additions = [(new_rating, 1) for _, new_rating in changes if new_rating]
        confusion_counts.update_counts(tx, removals + additions)
        for key in sorted({old_rating.sample_key for old_rating, _ in changes}):
            state = monitor_states.load_or_create_state(tx, key)
            test_state, signals = self._replay_ratings(tx, key, state)
            self._update_statistics(tx, key, state, test_state)
            current_signals = [
                signal for signal in signals if test_state.evidence[signal.kind] >= _ALARM_EVIDENCE
            ]
            alarm_repository.raise_new_alarms(tx, *key, current_signals, state.point)
            update_diagnoses(tx, key, state, self.get_tests)
            _save_state(tx, key, state, test_state)

    def restart_test(self, tx: Transaction, key: SampleKey, kind: DriftKind) -> None:
        """Reset the test of `kind` in monitor `key`, so that only new evidence raises an alarm."""
        state = monitor_states.load_or_create_state(tx, key)
        test_state = monitor_states.load_rating_test_state(tx.connection, key)
        if kind is DriftKind.POPULATION:
            state.population = state.population.with_reset_levels()
        else:
            test_state = test_state.with_reset_levels(kind)
            state.restart_positions[kind] = state.sample.rating_count
        if kind in DIAGNOSED_KINDS:
            state.rater_restart_position = state.sample.rating_count
        state.rises.pop(kind, None)
        state.recheck_starts[kind] = state.count_observations(kind)
        state.statistics_version += 1
        state.update_point(tx.now, {kind: 0})
        drift_points.add_point(tx, key, state.point)
        _save_state(tx, key, state, test_state)

    def _replay_ratings(
        self, tx: Transaction, key: SampleKey, state: MonitorState
    ) -> tuple[RatingDriftState, list[DriftSignal]]:
        """Test the recent ratings again, and restart each test where its alarm was acknowledged."""
        last_position = state.sample.rating_count
        ratings = audit_sample.load_counted_ratings(
            tx, key, last_position - _MAX_REPLAYED_RATINGS, last_position
        )
        test_state, signals = RatingDriftState(), list[DriftSignal]()
        restarts = sorted((position, kind) for kind, position in state.restart_positions.items())
        for end_position, restarted_kind in [*restarts, (last_position, None)]:
            if segment := [rating for rating in ratings if rating.position <= end_position]:
                test_state, new_signals = self._test_ratings(key, test_state, segment)
                ratings = ratings[len(segment) :]
                signals += new_signals
            if restarted_kind:
                test_state = test_state.with_reset_levels(restarted_kind)
                signals = [signal for signal in signals if signal.kind is not restarted_kind]
        return test_state, signals

    def _build_tests(self, key: SampleKey) -> DriftTests:
        manifest = self._get_manifest(key.model_version)
        reference = DriftReference.from_baseline(manifest.baseline, manifest.scale, key.prompt)
        return DriftTests(
            reference,
            PopulationTests(manifest.baseline, reference),
            RatingDriftTests(reference),
            manifest.scale,
        )

    def _test_population(
        self, tx: Transaction, key: SampleKey, state: MonitorState, essays: Sequence[Essay]
    ) -> None:
        tests, previous_count = self.get_tests(key).population_tests, state.population.essay_count
        observations = tests.build_observations(
            [essay.machine_score for essay in essays],
            [essay.indicators for essay in essays],
            [essay.advisories for essay in essays],
        )
        state.population, signals = tests.update(state.population, observations)
        state.scored_at = tx.now
        essay_count = state.population.essay_count
        state.update_point(
            tx.now, {DriftKind.POPULATION: state.population.evidence}, essays=essay_count
        )
        has_new_alarm = alarm_repository.raise_new_alarms(tx, *key, signals, state.point)
        is_point_due = essay_count // _ESSAYS_PER_POINT > previous_count // _ESSAYS_PER_POINT
        if has_new_alarm or is_point_due:
            drift_points.add_point(tx, key, state.point)

    def _test_ratings(
        self, key: SampleKey, test_state: RatingDriftState, ratings: Sequence[AuditRating]
    ) -> tuple[RatingDriftState, list[DriftSignal]]:
        tests = self.get_tests(key)
        differences = np.array(
            [rating.machine_score - rating.rater_score * tests.readers_summed for rating in ratings]
        )
        groups = [rating.groups for rating in ratings]
        return tests.rating_tests.update(test_state, differences, groups)

    def _update_statistics(
        self, tx: Transaction, key: SampleKey, state: MonitorState, test_state: RatingDriftState
    ) -> None:
        """Recompute the chart point in `state` from the stored confusion matrix."""
        matrices = confusion_counts.load_matrices(
            tx.connection, key, confusion_counts.OVERALL_FACET
        )
        rater_scores, machine_scores, counts = matrices[confusion_counts.OVERALL_MATRIX]
        human_scores = rater_scores * self.get_tests(key).readers_summed
        state.statistics_version += 1
        state.update_point(
            tx.now,
            test_state.evidence,
            reads=int(counts.sum()),
            qwk=statistics.compute_qwk(human_scores, machine_scores, counts),
            smd=statistics.compute_smd(human_scores, machine_scores, counts),
        )


def _group_by_sample(review_states: Iterable[ReviewState]) -> dict[SampleKey, list[ReviewState]]:
    """Group `review_states` by audit sample, omitting states with no audited machine score."""
    states_by_key = defaultdict(list)
    for review_state in review_states:
        audit = review_state.audit
        if audit.model_version and audit.machine_score is not None:
            states_by_key[SampleKey(review_state.prompt, audit.model_version)].append(review_state)
    return states_by_key


def _split_at_chart_points(
    ratings: Sequence[AuditRating], previous_count: int
) -> list[Sequence[AuditRating]]:
    """Split `ratings` wherever the running count reaches a multiple of `_RATINGS_PER_POINT`."""
    if not ratings:
        return []
    first_end = -previous_count % _RATINGS_PER_POINT or _RATINGS_PER_POINT
    boundaries = [0, *range(first_end, len(ratings), _RATINGS_PER_POINT), len(ratings)]
    return [ratings[start:end] for start, end in pairwise(boundaries)]


def _save_state(
    tx: Transaction, key: SampleKey, state: MonitorState, test_state: RatingDriftState | None = None
) -> None:
    state.end_passed_rechecks()
    monitor_states.save_state(tx, key, state, test_state)
