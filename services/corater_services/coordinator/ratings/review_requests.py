"""Sending essays to raters, to replace a result that the engine or other raters have given."""

from collections.abc import Sequence

from corater.schema.outcome import DecidedBy, Status
from corater_services.coordinator.db import audit_log
from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.essays.repository import Essay
from corater_services.coordinator.ratings.score_service import EssayUpdate, ScoreService
from corater_services.schemas.ratings import ReviewCause


def send_to_raters(
    tx: Transaction,
    score_service: ScoreService,
    essays: Sequence[Essay],
    cause: ReviewCause,
    *,
    actor: str,
) -> list[Essay]:
    """Withdraw the results of `essays`, and queue them as if the engine had held them.

    An essay is skipped if it is erased, appealed, overridden, in a closed sitting, or already sent
    for `cause`. `NEAR_CUT` also skips an essay unless its result is the machine score, and an audit
    rating that the essay already has decides it at once. `SHARED_TEXT` needs raters who have not
    rated the essay.

    Args:
        tx: The transaction to write in.
        score_service: Decides and stores the essays.
        essays: The essays as loaded in `tx`.
        cause: Why they are sent.
        actor: Who sends them, for the audit log.

    Returns:
        The essays that were sent, as stored.
    """
    sent_updates = []
    with score_service.edit_essays(tx, essays) as (resolver, updates):
        for update in updates.values():
            if not resolver.is_sitting_closed(update.essay) and _is_eligible(update, cause):
                update.state = update.state.with_review_request(cause)
                update.resolve(resolver, tx.now)
                sent_updates.append(update)
    # Erasure removes the key `reason`, which could reveal a referral.
    entries = [(update.essay.prompt, update.essay.id, {"reason": cause}) for update in sent_updates]
    audit_log.record_actions(tx, actor, "review.requested", entries)
    return [update.essay for update in sent_updates]


def _is_eligible(update: EssayUpdate, cause: ReviewCause) -> bool:
    essay, state = update.essay, update.state
    if essay.status is Status.ERASED or state.locked_result or state.has_shared_text:
        return False
    is_machine_scored = essay.decided_by is DecidedBy.ENGINE and essay.condition_code is None
    return is_machine_scored or cause is ReviewCause.SHARED_TEXT
