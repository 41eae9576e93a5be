"""The interface through which scoring reports the audit sample to drift monitoring."""

from collections.abc import Collection, Iterable, Sequence
from typing import Protocol

from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.essays.repository import Essay
from corater_services.coordinator.ratings.audit_sample import AuditRating
from corater_services.coordinator.ratings.review_state import ReviewState


class AuditObserver(Protocol):
    """Receives changes to audit samples. Each method runs in the change's transaction `tx`."""

    def observe_verdicts(
        self,
        tx: Transaction,
        first_verdicts: Sequence[Essay],
        audited_states: Sequence[ReviewState],
    ) -> None:
        """Count the essays in `first_verdicts`, and add `audited_states` to their samples."""

    def remove_from_sample(self, tx: Transaction, review_states: Iterable[ReviewState]) -> None:
        """Remove `review_states`, whose ratings were never counted, from their samples."""

    def reopen_audits(
        self, tx: Transaction, changes: Sequence[tuple[ReviewState, ReviewState]]
    ) -> None:
        """Count as unrated the audits whose ratings were invalidated: `changes` are (old, new)."""

    def observe_validity_ratings(self, tx: Transaction, prompts: Collection[str]) -> None:
        """Take account of new or changed ratings of validity essays on `prompts`."""

    def count_ratings(self, tx: Transaction, review_states: Iterable[ReviewState]) -> None:
        """Count ratings whose position is `UNCOUNTED` in the audit samples of `review_states`."""

    def amend_ratings(
        self, tx: Transaction, changes: Sequence[tuple[AuditRating, AuditRating | None]]
    ) -> None:
        """Apply `changes` to counted ratings. Each is (old, new), with None for a removal."""
