"""Queries that erase essays, and that find those past the retention period."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from corater.schema.outcome import Status
from corater_services.coordinator.db import audit_log, secure_delete
from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.essays import tables as essay_tables
from corater_services.coordinator.essays.repository import Essay
from corater_services.coordinator.models import tables as model_tables
from corater_services.coordinator.ratings import tables as rating_tables
from corater_services.coordinator.referrals import repository as referral_repository

_CLEARED_WORKFLOW_FIELDS: frozendict[str, Any] = frozendict(
    waits_for=None, appeal_open=False, referrals=()
)
_IN_OPEN_SITTING = sa.exists().where(
    essay_tables.sittings.c.name == essay_tables.essays.c.sitting,
    essay_tables.sittings.c.closed_at.is_(None),
)
_NEEDS_TEXT = (
    referral_repository.WELFARE_NEEDS_TEXT
    | essay_tables.essays.c.appeal_open
    | (essay_tables.essays.c.waits_for.is_not(None) & _IN_OPEN_SITTING)
)
"""Matches the essays that retention skips: those with a pending welfare check or referral, an open
appeal, or no decision in an open sitting, which their erasure would make appear finished."""


def erase_essays(tx: Transaction, essays: Sequence[Essay], *, keep_scores: bool) -> list[Essay]:
    """Remove essays' texts, groups, referrals, and the notes and reasons written about them.

    Args:
        tx: The transaction to write in.
        essays: The essays, as read in `tx`.
        keep_scores: True for retention. False also removes the candidate and the scores, from
            earlier changes too.

    Returns:
        The erased essays.
    """
    numbers = [essay.number for essay in essays]
    texts = essay_tables.texts
    tx.connection.execute(
        texts.update().where(texts.c.essay.in_(numbers)).values(text=None, excluded_spans=None)
    )
    secure_delete.record_erasure(tx.connection, tx.now)
    # Notes and reasons may quote the essay.
    ratings = rating_tables.reads
    has_note = ratings.c.essay.in_(numbers), ratings.c.note.is_not(None)
    tx.connection.execute(ratings.update().where(*has_note).values(note=None))
    cases = rating_tables.cases  # a review's cause may reveal a referral
    tx.connection.execute(
        cases.update().where(cases.c.essay.in_(numbers)).values(review_cause=None)
    )
    audit_log.erase_reasons(tx, [essay.id for essay in essays])
    referral_repository.erase_referrals(tx, numbers)
    if keep_scores:
        reason = "The text was removed at the end of the retention period."
        erased_essays = [replace(essay, status=Status.ERASED, indicators={}) for essay in essays]
    else:
        reason = "The essay was erased on request."
        erased_essays = [
            replace(essay.without_verdict(Status.ERASED), candidate=None) for essay in essays
        ]
    erased_essays = [
        replace(essay, groups={}, reason=reason, **_CLEARED_WORKFLOW_FIELDS)
        for essay in erased_essays
    ]
    if not keep_scores:
        tx.connection.execute(
            model_tables.shadows.delete().where(model_tables.shadows.c.essay.in_(numbers))
        )
        for essay in erased_essays:
            _clear_history(tx, essay)
    return essay_repository.update_essays(tx, list(zip(essays, erased_essays, strict=True)))


def find_expired_essays(
    connection: sa.Connection, accepted_before: float, limit: int
) -> list[Essay]:
    """Find essays that are neither queued nor erased, and that no longer need their text.

    Args:
        connection: The connection to read from.
        accepted_before: The retention cutoff, in seconds since the epoch.
        limit: The maximum number of essays to return.
    """
    table = essay_tables.essays
    statuses = sa.union_all(
        *(
            sa.select(sa.literal(status.value).label("status"))
            for status in Status
            if status not in (Status.QUEUED, Status.ERASED)
        )
    ).subquery()
    prompts = sa.union(
        sa.select(model_tables.prompts.c.name), sa.select(model_tables.descriptions.c.prompt)
    ).subquery()
    # One index probe for each prompt and status finds the pairs that have expired essays.
    first_accepted_at = (
        sa.select(table.c.accepted_at)
        .where(table.c.prompt == prompts.c.name, table.c.status == statuses.c.status)
        .where(~_NEEDS_TEXT)
        .order_by(table.c.number)
        .limit(1)
        .scalar_subquery()
    )
    pairs = sa.select(prompts.c.name, statuses.c.status).join(statuses, sa.true())
    expired_pairs = pairs.where(first_accepted_at < accepted_before)
    expired_essays: list[Essay] = []
    for prompt, status in connection.execute(expired_pairs).all():
        conditions = table.c.prompt == prompt, table.c.status == status, ~_NEEDS_TEXT
        page = essay_repository.fetch_page_after(
            connection, conditions, 0, limit - len(expired_essays)
        )
        expired_essays += [essay for essay in page if essay.accepted_at < accepted_before]
    return expired_essays


def _clear_history(tx: Transaction, erased_essay: Essay) -> None:
    """Remove the scores from an essay's earlier changes, which keep their revisions in the feed."""
    changes = essay_tables.changes
    revision_query = sa.select(changes.c.revision).where(changes.c.essay == erased_essay.number)
    for revision in tx.connection.scalars(revision_query).all():
        outcome = essay_repository.serialize_outcome(replace(erased_essay, revision=revision))
        tx.connection.execute(
            changes.update().where(changes.c.revision == revision).values(outcome=outcome)
        )
