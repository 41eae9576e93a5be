"""Erase essays on request, and at the end of the retention period."""

import logging
import time
from collections.abc import Callable, Collection

from corater.schema.outcome import Status
from corater_services.coordinator.db import audit_log
from corater_services.coordinator.db.database import Database, Transaction
from corater_services.coordinator.erasure import repository as erasure_repository
from corater_services.coordinator.erasure.scrubber import Scrubber
from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.essays.repository import Essay
from corater_services.coordinator.jobs import job_queue
from corater_services.coordinator.jobs.job_queue import QueuePriority
from corater_services.coordinator.ratings.score_service import ScoreService
from corater_services.logs import log_event

_MAX_ESSAYS_PER_TRANSACTION = 200
_SECONDS_PER_DAY = 86_400
_MAX_SWEEP_SECONDS = 0.5
"""A retention sweep returns after this long, so that other housekeeping can run."""
_MAX_SWEEP_INTERVAL_SECONDS = 60
_MIN_SWEEPS_PER_RETENTION_PERIOD = 10

logger = logging.getLogger(__name__)


class ErasureService:
    """Erases essays from the ledger, the workers' queues and memory."""

    def __init__(
        self,
        database: Database,
        score_service: ScoreService,
        withdraw_jobs: Callable[[Collection[int]], None],
        remove_fingerprints: Callable[[Collection[int]], None],
        retention_days: float | None,
    ) -> None:
        """Create the service.

        Args:
            database: Stores the ledger.
            score_service: Removes erased essays from review.
            withdraw_jobs: Takes cancelled jobs' texts out of the workers' queues, by job id.
            remove_fingerprints: Drops essays' similarity fingerprints, by essay number.
            retention_days: How long texts are kept, or None to keep them indefinitely.
        """
        self._database, self._score_service = database, score_service
        self._withdraw_jobs = withdraw_jobs
        self._remove_fingerprints = remove_fingerprints
        self._retention_seconds = retention_days and retention_days * _SECONDS_PER_DAY
        self._next_sweep_time = 0.0
        self._scrubber = Scrubber(database)

    def erase_essay(self, essay: Essay, *, actor: str) -> Essay:
        """Erase the text and scores of `essay` on behalf of `actor`, and return what remains."""
        with self._database.write() as tx:
            essay = essay_repository.reload_essay(tx.connection, essay)
            # An essay that retention erased still has its scores.
            if essay.status is not Status.ERASED or essay.engine_status:
                (essay,) = self._erase_essays(tx, [essay], actor, keep_scores=False)
        self.scrub_database()
        log_event(logger, "essay.erased", id=essay.id)
        return essay

    def scrub_database(self) -> None:
        """Remove the database's leftover copies of what a committed erasure removed."""
        self._scrubber.notify_erasure()
        self._scrubber.run_pending_steps()

    def run_housekeeping(self) -> None:
        """Erase expired essays if a sweep is due, and run any pending scrub. Call periodically."""
        if self._retention_seconds and time.monotonic() >= self._next_sweep_time:
            self._erase_expired(self._retention_seconds)
        self._scrubber.run_pending_steps()

    def _erase_expired(self, retention_seconds: float) -> None:
        deadline = time.monotonic() + _MAX_SWEEP_SECONDS
        while time.monotonic() < deadline:
            with self._database.write() as tx:
                if essays := erasure_repository.find_expired_essays(
                    tx.connection, tx.now - retention_seconds, _MAX_ESSAYS_PER_TRANSACTION
                ):
                    self._erase_essays(tx, essays, "retention", keep_scores=True)
            if not essays:
                interval_seconds = min(
                    _MAX_SWEEP_INTERVAL_SECONDS,
                    retention_seconds / _MIN_SWEEPS_PER_RETENTION_PERIOD,
                )
                self._next_sweep_time = time.monotonic() + interval_seconds
                return
            self._scrubber.notify_erasure()
            log_event(logger, "essays.expired", ids=[essay.id for essay in essays])

    def _erase_essays(
        self, tx: Transaction, essays: list[Essay], actor: str, keep_scores: bool
    ) -> list[Essay]:
        if keep_scores:
            self._score_service.remove_from_queue(tx, essays)
        else:
            self._score_service.erase_ratings(tx, essays)
        numbers = [essay.number for essay in essays]
        job_ids = job_queue.cancel_jobs(tx, numbers, list(QueuePriority))
        tx.call_after_commit(lambda: self._withdraw_jobs(job_ids))
        tx.call_after_commit(lambda: self._remove_fingerprints(numbers))
        entries: list[tuple[str, str, dict[str, object]]] = [
            (essay.prompt, essay.id, {}) for essay in essays
        ]
        audit_log.record_actions(tx, actor, "essay.erased", entries)
        return erasure_repository.erase_essays(tx, essays, keep_scores=keep_scores)
