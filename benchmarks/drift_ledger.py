"""A replay through the coordinator's database and services, with more reviews than audits."""

import tempfile
import time
from typing import NamedTuple

import numpy as np

from benchmarks.drift_replay import AUDIT_RATE, ReplayData
from corater.agreement import statistics
from corater.schema.outcome import Status, Verdict
from corater.serialization.manifest import Baseline
from corater.serialization.model_file import ModelFile
from corater_services.coordinator.db.database import Database
from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.essays.repository import Essay
from corater_services.coordinator.essays.stored_text import StoredText
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.monitoring.service import MonitoringService
from corater_services.coordinator.ratings import repository as rating_repository
from corater_services.coordinator.ratings.service import RatingService
from corater_services.schemas.auth import ApiKey, Role
from corater_services.schemas.ratings import EssayRead

ROUTED_FRACTION = 0.2
"""This fraction of essays, those nearest the median score, go to raters as if near a cut score."""
_BATCH_SIZE = 1000
_API_KEY = ApiKey(id="benchmark", name="benchmark", role=Role.ADMIN, created_at=0)


class LedgerReplayResult(NamedTuple):
    audit_count: int
    review_count: int
    alarm_count: int
    true_qwk: float | None
    """Over all the test essays."""
    reported_qwk: float | None
    """As the quality report gives it, from the audit alone."""
    all_ratings_qwk: float | None
    """Over the audit and the reviews together."""
    relative_cost: float
    """The CPU time of audit sampling, the scoring policy and the population tests, divided by that
    of storing the same verdicts."""


def replay_essays(
    data: ReplayData, essay_count: int, rng: np.random.Generator
) -> LedgerReplayResult:
    """Record verdicts in a new ledger, and rate every essay that it audits or holds.

    Args:
        data: The test essays to draw from, with replacement.
        essay_count: How many to draw, rounded up to whole batches.
        rng: Draws the essays and chooses their ratings.
    """
    test_scores, raters_summed = data.test_scores, data.manifest.scale.readers_summed
    distances = np.abs(np.array(test_scores.unrounded) - np.median(test_scores.unrounded))
    is_routed = distances <= np.quantile(distances, ROUTED_FRACTION)
    model_file = ModelFile.build(data.manifest, {})
    score_pairs, alarm_count, policy_seconds, storage_seconds = [], 0, 0.0, 0.0
    with tempfile.TemporaryDirectory() as state_directory:
        database = Database(f"sqlite:///{state_directory}/ledger.sqlite3")
        database.try_take_over()
        registry = ModelRegistry(database)
        registry.add_model(model_file, actor=_API_KEY.actor)
        registry.activate_model(
            data.name, model_file.version, actor=_API_KEY.actor, force=True, reason="A replay."
        )
        monitoring = MonitoringService(database, registry)
        rating_service = RatingService(
            database, registry, monitoring.monitors, AUDIT_RATE, lambda *_: None
        )
        for first_number in range(1, essay_count + 1, _BATCH_SIZE):
            indices = rng.integers(len(is_routed), size=_BATCH_SIZE).tolist()
            index_by_number = dict(enumerate(indices, first_number))
            with database.write() as tx:
                queued_essays = [
                    Essay(number, str(number), data.name, model_file.version, b"", tx.now)
                    for number in index_by_number
                ]
                essay_repository.insert_essays(
                    tx, [(essay, StoredText.from_text("")) for essay in queued_essays]
                )
                scored_essays = [
                    _attach_verdict(essay, test_scores, index, is_routed[index])
                    for essay, index in zip(queued_essays, indices, strict=True)
                ]
                policy_start = time.process_time()
                final_essays = rating_service.scores.apply_policies(tx, scored_essays)
                storage_start = time.process_time()
                updates = list(zip(queued_essays, final_essays, strict=True))
                essay_repository.update_essays(tx, updates)
                storage_seconds += time.process_time() - storage_start
                policy_seconds += storage_start - policy_start
                review_states = rating_repository.load_review_states(tx.connection, index_by_number)
            submissions = []
            for number in review_states:
                index = index_by_number[number]
                rating = rng.choice(data.ratings[index])
                submissions.append(EssayRead(id=str(number), rater="r", score=rating))
                score_pairs.append((rating * raters_summed, test_scores.machine[index]))
            rating_service.add_ratings(_API_KEY, submissions)
            for alarm in monitoring.list_open_alarms(_API_KEY):
                monitoring.acknowledge_alarm(_API_KEY, alarm.id)
                alarm_count += 1
        quality = monitoring.get_quality_report(_API_KEY, data.name)
        database.close()
    human_scores = np.array(data.ratings) * raters_summed
    machine_scores = np.repeat(test_scores.machine, human_scores.shape[1])
    return LedgerReplayResult(
        audit_count=quality.reads,
        review_count=len(score_pairs) - quality.reads,
        alarm_count=alarm_count,
        true_qwk=statistics.compute_qwk(human_scores.ravel(), machine_scores),
        reported_qwk=quality.agreement.qwk.value,
        all_ratings_qwk=statistics.compute_qwk(*np.transpose(score_pairs)),
        relative_cost=policy_seconds / storage_seconds,
    )


def _attach_verdict(essay: Essay, test_scores: Baseline, index: int, is_routed: bool) -> Essay:
    """Give `essay` the verdict and indicators of the test essay at `index`."""
    is_held = is_routed or bool(test_scores.advisories[index])
    verdict = Verdict(
        status=Status.NEEDS_REVIEW if is_held else Status.SCORED,
        machine_score=test_scores.machine[index],
        final_score=None if is_held else test_scores.machine[index],
        advisories=test_scores.advisories[index],
    )
    indicators = {name: values[index] for name, values in test_scores.indicators.items()}
    return essay.with_verdict(verdict, indicators, essay.accepted_at)
