"""Queue essays for the stages again: a rescore by some model, or a retry after a failure."""

import time
from collections.abc import Callable, Collection, Sequence

from corater.schema.outcome import Status
from corater_services.coordinator.db import audit_log
from corater_services.coordinator.db.database import Database, Transaction
from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.essays import sitting_repository
from corater_services.coordinator.essays.repository import NO_MODEL, Essay
from corater_services.coordinator.jobs import job_queue
from corater_services.coordinator.jobs.job_queue import NewJob, QueuePriority
from corater_services.coordinator.models import prompt_metadata, shadow_repository
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.ratings import essay_states, waiting_essays
from corater_services.coordinator.ratings.essay_states import EssayAction
from corater_services.coordinator.ratings.score_service import ScoreService
from corater_services.schemas.errors import BacklogFullError, ConflictError

_MAX_ESSAYS_PER_TRANSACTION = 200
"""Small enough that live essays can be written during a large rescore."""
_MAX_BACKFILL_SECONDS = 2


class RescoringService:
    """Queues essays again, and records who asked in the audit log."""

    def __init__(
        self,
        database: Database,
        models: ModelRegistry,
        score_service: ScoreService,
        withdraw_jobs: Callable[[Collection[int]], None],
        max_backlog: int,
    ) -> None:
        """Create the service.

        Args:
            database: Stores the ledger.
            models: Gives each prompt's active model, and checks other versions.
            score_service: Decides which essays may be rescored, and takes them out of review.
            withdraw_jobs: Takes cancelled jobs' texts out of the workers' queues, by job id.
            max_backlog: The limit on queued essays. Bulk rescoring fills at most half of it.
        """
        self._database, self._models, self._score_service = database, models, score_service
        self._withdraw_jobs = withdraw_jobs
        self._max_queued_count = max(max_backlog // 2, 1)

    def rescore_essay(
        self, essay: Essay, version: str | None, *, actor: str, reason: str = ""
    ) -> Essay:
        """Queue `essay` for the model `version`, or else the active one, and return it.

        `actor` and `reason` go into the audit log.
        """
        version = self._resolve_version(essay.prompt, version)
        with self._database.write() as tx:
            essay = essay_repository.reload_essay(tx.connection, essay)
            _require_rescore_allowed(tx, essay)
            if not self._score_service.filter_rescorable(tx.connection, [essay], version):
                raise ConflictError(
                    f"Essay {essay.id!r} has been appealed or overridden on another scale than "
                    f"model {version}'s, and keeps that result. Rescore it on its own scale."
                )
            return self._requeue_essays(tx, [essay], version, QueuePriority.LIVE, actor, reason)[0]

    def retry_essay(self, essay: Essay, *, actor: str) -> Essay:
        """Queue the failed `essay` for the same model on behalf of `actor`, and return it."""
        with self._database.write() as tx:
            essay = essay_repository.reload_essay(tx.connection, essay)
            if essay.status is not Status.FAILED:
                raise ConflictError(
                    f"Essay {essay.id!r} is {essay.status}, not failed. Rescore it."
                )
            _require_rescore_allowed(tx, essay)
            return self._requeue_essays(tx, [essay], None, QueuePriority.LIVE, actor)[0]

    def rescore_prompt(
        self, prompt: str, version: str | None, *, actor: str, reason: str = ""
    ) -> int:
        """Queue the essays of `prompt` for the model `version`, or else the active one.

        This covers essays with another version, and essays that were held for acceptance before
        `version` was activated by force, but no essay in a closed sitting. Repeating an
        interrupted call finishes the work. `actor` and `reason` go into the audit log.

        Returns:
            The number of essays queued.

        Raises:
            BacklogFullError: The backlog filled before every essay was queued.
        """
        statuses = [status for status in Status if status is not Status.ERASED]
        version = self._resolve_version(prompt, version)
        return self._requeue_by_status(prompt, statuses, version, actor, reason)

    def retry_prompt(self, prompt: str, *, actor: str) -> int:
        """Queue the failed essays of `prompt` on behalf of `actor`, and return their number."""
        self._models.get_prompt(prompt)  # raises if the prompt is unknown
        return self._requeue_by_status(prompt, [Status.FAILED], None, actor, "")

    def backfill_unscored_essays(self) -> None:
        """Queue the essays that arrived before their prompt had a model, once it has one.

        Rated or claimed essays are skipped. Queueing stops after `_MAX_BACKFILL_SECONDS`, or when
        the backlog is half full, and the next call continues.
        """
        with self._database.read() as connection:
            prompts = prompt_metadata.list_described_prompts(connection)
        deadline = time.monotonic() + _MAX_BACKFILL_SECONDS
        for prompt in prompts:
            while time.monotonic() < deadline and self._backfill_page(prompt):
                pass

    def _backfill_page(self, prompt: str) -> bool:
        """Queue one page of the unscored essays of `prompt`, and return whether any was queued."""
        with self._database.read() as connection:
            if not waiting_essays.list_unrated_essays(connection, prompt, time.time(), 1):
                return False
        if (version := self._models.get_active_version(prompt)) is None:
            return False
        with self._database.write() as tx:
            capacity = max(
                0, min(_MAX_ESSAYS_PER_TRANSACTION, self._max_queued_count - tx.queued_count)
            )
            page = waiting_essays.list_unrated_essays(tx.connection, prompt, tx.now, capacity)
            essays = self._score_service.filter_rescorable(tx.connection, page, version)
            return bool(self._requeue_essays(tx, essays, version, QueuePriority.BULK, "activation"))

    def _resolve_version(self, prompt: str, version: str | None) -> str:
        active_version = self._models.get_prompt(prompt).active or NO_MODEL
        self._models.require_rescoring_allowed(prompt, version or active_version)
        return version or active_version

    def _requeue_by_status(
        self, prompt: str, statuses: Sequence[Status], version: str | None, actor: str, reason: str
    ) -> int:
        queued_count = 0
        # Queued essays first and scored ones last, so none is missed as its status advances.
        for status in sorted(statuses, key=lambda status: status is Status.SCORED):
            cursor: int | None = 0
            while cursor is not None:
                with self._database.write() as tx:
                    page = essay_repository.list_by_status(
                        tx.connection,
                        prompt,
                        status,
                        after=cursor,
                        limit=_MAX_ESSAYS_PER_TRANSACTION,
                    )
                    stale_essays = self._select_stale_essays(tx, page, version)
                    # Requeueing an essay that is already queued does not lengthen the backlog.
                    is_queued = status is Status.QUEUED
                    capacity = (
                        len(page) if is_queued else max(self._max_queued_count - tx.queued_count, 0)
                    )
                    if essays := stale_essays[:capacity]:
                        self._requeue_essays(tx, essays, version, QueuePriority.BULK, actor, reason)
                        queued_count += len(essays)
                if len(essays) < len(stale_essays):
                    raise BacklogFullError(
                        f"{queued_count:,} essays were queued again, and the other half of the "
                        "backlog is kept for new ones. Ask again shortly for the rest."
                    )
                cursor = page[-1].number if page else None
        return queued_count

    def _select_stale_essays(
        self, tx: Transaction, essays: list[Essay], version: str | None
    ) -> list[Essay]:
        """Return the rescorable `essays` that are not at `version`, or are held for acceptance."""
        held_numbers = self._score_service.find_held_for_acceptance(tx.connection, essays)
        stale_essays = [
            essay
            for essay in essays
            if essay.model_version != version or essay.number in held_numbers
        ]
        return self._score_service.filter_rescorable(tx.connection, stale_essays, version)

    def _requeue_essays(
        self,
        tx: Transaction,
        essays: list[Essay],
        version: str | None,
        priority: QueuePriority,
        actor: str,
        reason: str = "",
    ) -> list[Essay]:
        """Queue `essays` for `version`, or for each essay's `model_version` if that is None."""
        self._score_service.remove_from_queue(tx, essays)
        transitions = [
            (old, old.with_pending_rescore(version or old.model_version)) for old in essays
        ]
        shadow_repository.record_replaced_verdicts(
            tx, (old for old, new in transitions if old.model_version != new.model_version)
        )
        numbers = [essay.number for essay in essays]
        texts = essay_repository.load_texts(tx.connection, numbers)
        if job_ids := job_queue.cancel_jobs(tx, numbers, [QueuePriority.LIVE, QueuePriority.BULK]):
            tx.call_after_commit(lambda: self._withdraw_jobs(job_ids))
        new_jobs = [
            NewJob(new.number, priority, new.model_version, len(texts[new.number].encode()))
            for _, new in transitions
        ]
        job_queue.enqueue_jobs(tx, new_jobs)
        detail = {"reason": reason} if reason else {}
        entries = [
            (old.prompt, old.id, {"was": old.model_version, "version": new.model_version} | detail)
            for old, new in transitions
        ]
        audit_log.record_actions(
            tx, actor, "essay.rescored" if version else "essay.retried", entries
        )
        return essay_repository.update_essays(tx, transitions)


def _require_rescore_allowed(tx: Transaction, essay: Essay) -> None:
    is_closed = sitting_repository.is_in_closed_sitting(tx.connection, essay)
    essay_states.require_action_allowed(EssayAction.RESCORE, essay, is_sitting_closed=is_closed)
