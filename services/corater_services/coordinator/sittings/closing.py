"""Closing a sitting: its last checks, the decision to close, and settling its undecided essays."""

import logging
import threading
from collections.abc import Callable, Collection

from corater_services.coordinator.auth import permissions
from corater_services.coordinator.db import audit_log
from corater_services.coordinator.db.database import Database, Transaction
from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.essays import sitting_repository, sitting_totals
from corater_services.coordinator.essays.repository import Essay
from corater_services.coordinator.jobs import job_queue
from corater_services.coordinator.jobs.job_queue import QueuePriority
from corater_services.coordinator.ratings.score_service import SITTING_CLOSED_VERDICT, ScoreService
from corater_services.coordinator.sittings import summary
from corater_services.logs import log_event
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.errors import ConflictError, ForbiddenError, InvalidRequestError
from corater_services.schemas.sittings import CloseSittingRequest, WaitsFor

_MAX_ESSAYS_PER_TRANSACTION = 200
_MAX_CHECK_ROUNDS = 5

logger = logging.getLogger(__name__)


class SittingCloser:
    """Closes sittings. The audit entry `sitting.closed`, which webhooks send, is written last.

    Args:
        database: Stores the ledger.
        score_service: Updates the undecided essays of a sitting that has closed.
        withdraw_jobs: Takes cancelled jobs' texts out of the workers' queues, by job id.
        finish_referral_checks: Returns once every outcome so far has been checked for referrals.
        apply_margin: Sends a named sitting's essays that are near a cut to raters.
    """

    def __init__(
        self,
        database: Database,
        score_service: ScoreService,
        withdraw_jobs: Callable[[Collection[int]], None],
        finish_referral_checks: Callable[[], None],
        apply_margin: Callable[[str], None],
    ) -> None:
        self._database, self._score_service = database, score_service
        self._withdraw_jobs = withdraw_jobs
        self._finish_referral_checks, self._apply_margin = finish_referral_checks, apply_margin
        self._settling_lock = threading.Lock()

    def close_sitting(self, key: ApiKey, name: str, request: CloseSittingRequest) -> None:
        """Close the sitting `name` permanently, on behalf of `key`. It is idempotent.

        Raises:
            ConflictError: An essay is undecided or unchecked, or a referral is open, and `request`
                does not force the sitting to close.
        """
        if not permissions.can_close_sitting(key):
            raise ForbiddenError(
                "A sitting spans prompts. Close it with a key that is not limited to some."
            )
        reason = (request.reason or "").strip() or None
        if request.force and not reason:
            raise InvalidRequestError("A forced closing needs a reason, which is recorded.")
        with self._database.read() as connection:
            summary.require_sitting(connection, key, name)
        for _ in range(_MAX_CHECK_ROUNDS):
            checked_revision = self._database.read_revision()
            self._finish_referral_checks()
            self._apply_margin(name)
            if self._try_close(key, name, checked_revision, reason, force=request.force):
                self._settle_sitting(name)
                return
        raise ConflictError(
            f"The outcomes of the sitting {name!r} are still changing, so its last checks cannot "
            "finish. Try again once essays and reads have stopped arriving."
        )

    def resume_closings(self) -> None:
        """Finish the forced closings that an outage or a restart interrupted. Call periodically."""
        with self._database.read() as connection:
            names = sitting_repository.list_closing_sittings(connection)
        for name in names:
            self._settle_sitting(name)

    def _try_close(
        self, key: ApiKey, name: str, checked_revision: int, reason: str | None, *, force: bool
    ) -> bool:
        """Return False, and change nothing, if an outcome changed after `checked_revision`."""
        with self._database.write() as tx:
            sitting = summary.require_sitting(tx.connection, key, name)
            if sitting.closed_at is not None or sitting.closing:
                return True
            if sitting.obstacles and not force:
                raise ConflictError(
                    f"The sitting {name!r} is not finished: {'; '.join(sitting.obstacles)}. Wait "
                    "for them, override or resolve them, or force it to close and give a reason."
                )
            is_unchecked = sitting_repository.has_change_after(
                tx.connection, name, checked_revision
            )
            if is_unchecked and not force:
                return False
            is_forced = bool(sitting.obstacles) or is_unchecked
            sitting_repository.mark_closed(tx, name, key.actor, is_forced, reason)
            if sitting.undecided:
                detail = {"forced": is_forced, "reason": reason, "undecided": sitting.undecided}
                audit_log.record_sitting_action(tx, key.actor, "sitting.closing", name, **detail)
            else:
                _finish_closing(tx, name)
        return True

    def _settle_sitting(self, name: str) -> None:
        with self._settling_lock:
            with self._database.read() as connection:
                if name not in sitting_repository.list_closing_sittings(connection):
                    return
            for waits_for in WaitsFor:
                if waits_for is not WaitsFor.APPEAL:
                    self._dequeue_undecided_essays(name, waits_for)
            with self._database.write() as tx:
                _finish_closing(tx, name)

    def _dequeue_undecided_essays(self, name: str, waits_for: WaitsFor) -> None:
        """Take a closed sitting's essays out of the engine's queue or the raters' queue."""
        cursor: int | None = 0
        while cursor is not None:
            with self._database.write() as tx:
                page = sitting_repository.list_essays(
                    tx.connection,
                    None,
                    name,
                    waits_for,
                    after=cursor,
                    limit=_MAX_ESSAYS_PER_TRANSACTION,
                )
                if page and waits_for is WaitsFor.ENGINE:
                    self._cancel_scoring(tx, page)
                elif page:
                    self._score_service.resolve_again(tx, page)
            cursor = page[-1].number if len(page) == _MAX_ESSAYS_PER_TRANSACTION else None

    def _cancel_scoring(self, tx: Transaction, queued_essays: list[Essay]) -> None:
        job_ids = job_queue.cancel_jobs(
            tx, [essay.number for essay in queued_essays], list(QueuePriority)
        )
        tx.call_after_commit(lambda: self._withdraw_jobs(job_ids))
        failed_essays = [
            essay.with_verdict(SITTING_CLOSED_VERDICT, {}, tx.now) for essay in queued_essays
        ]
        resolved_essays = self._score_service.apply_policies(tx, failed_essays)
        essay_repository.update_essays(tx, list(zip(queued_essays, resolved_essays, strict=True)))


def _finish_closing(tx: Transaction, name: str) -> None:
    row = sitting_repository.load_sittings(tx.connection, [name])[name]
    sitting_repository.mark_settled(tx, name)
    totals = sitting_totals.read_counts(tx.connection, None, name)
    undecided_count = sum(total for count_key, total in totals.items() if count_key.waits_for)
    detail = {"forced": row.forced, "reason": row.reason, "undecided": undecided_count}
    audit_log.record_sitting_action(tx, row.closed_by or "", "sitting.closed", name, **detail)
    tx.call_after_commit(
        lambda: log_event(logger, "sitting.closed", sitting=name, forced=row.forced)
    )
