"""SQL for the raters' queue: claims, and the record of which rater was shown which essay.

Held and audited essays share one queue, oldest first, so that a rater cannot tell them apart.
A `rater_id` is a rater's name after `normalize_rater_name`.
"""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from corater_services.coordinator.auth import key_filters
from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.ratings.tables import cases, handouts, reads, waiting_totals
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.ratings import QueueStats, ReviewCause

CLAIM_SECONDS = 30 * 60

_IS_WAITING = cases.c.waiting_since.is_not(None)
_NO_CLAIM = {"claimed_by": None, "claimed_key": None, "claimed_until": None}
_UPSERT_ASSIGNMENT = sa.text(
    "INSERT INTO handouts (essay, reader, scale, barred, shown_at) "
    "VALUES (:essay, :reader, :scale, FALSE, :now) "
    "ON CONFLICT (essay, reader) DO UPDATE SET scale = excluded.scale"
)


class RaterAssignment(NamedTuple):
    """The record that a rater has been shown an essay."""

    scale: str | None
    """The scale that was last shown with the essay."""
    skipped_at: float | None
    """When the rater skipped the essay, or None."""
    is_barred: bool
    """If true, the rater is not offered the essay again, and cannot rate it for an appeal."""
    shown_at: float | None
    """When the essay was first shown, if that was recorded."""


def find_next_essay(
    tx: Transaction,
    api_key: ApiKey,
    rater_id: str,
    prompt: str | None,
    *,
    can_rate_blind: bool,
    excluded_prompts: Collection[str],
) -> tuple[int | None, bool]:
    """Find the essay that a rater has claimed, or else the oldest unclaimed one they may rate.

    Args:
        tx: The transaction to read in.
        api_key: The key that holds the claim, and restricts the essays.
        rater_id: The rater's normalized name.
        prompt: Restricts the search to one prompt's essays.
        can_rate_blind: If false, essays that need a blind rating are skipped.
        excluded_prompts: The prompts whose essays are skipped.

    Returns:
        The essay's number, or None if no essay is available, and whether the rater has claimed it.
    """
    has_rated = sa.exists().where(reads.c.essay == cases.c.essay, reads.c.reader == rater_id)
    is_barred = sa.exists().where(
        handouts.c.essay == cases.c.essay, handouts.c.reader == rater_id, handouts.c.barred
    )
    eligible_query = (
        sa.select(cases.c.essay)
        .where(_IS_WAITING, *key_filters.build_access_conditions(cases, api_key, prompt))
        .where(*([] if can_rate_blind else [~cases.c.blind_only]))
        .where(*([cases.c.prompt.not_in(excluded_prompts)] if excluded_prompts else []))
        .where(~has_rated, ~is_barred)
        .order_by(cases.c.essay)
        .limit(1)
    )
    claimed_query = eligible_query.where(
        cases.c.claimed_by == rater_id, cases.c.claimed_key == api_key.id
    )
    unclaimed_query = eligible_query.where(sa.func.coalesce(cases.c.claimed_until, 0) <= tx.now)
    query = sa.select(claimed_query.scalar_subquery(), unclaimed_query.scalar_subquery())
    claimed_number, unclaimed_number = tx.connection.execute(query).one()
    return claimed_number or unclaimed_number, claimed_number is not None


def claim_essay(tx: Transaction, api_key: ApiKey, rater_id: str, essay_number: int) -> bool:
    """Claim essay `essay_number` in `tx` for `rater_id` under `api_key`, or renew that claim.

    Returns:
        Whether the essay has confirmed shared text, which the rater must be shown.
    """
    claim = {
        "claimed_by": rater_id,
        "claimed_key": api_key.id,
        "claimed_until": tx.now + CLAIM_SECONDS,
    }
    update = cases.update().where(cases.c.essay == essay_number).values(claim)
    cause: str | None = tx.connection.scalar(update.returning(cases.c.review_cause))
    return cause == ReviewCause.SHARED_TEXT


def record_assignment(tx: Transaction, essay_number: int, rater_id: str, scale: str) -> None:
    """Record in `tx` that `rater_id` was shown essay `essay_number` with `scale`."""
    row = {"essay": essay_number, "reader": rater_id, "scale": scale, "now": tx.now}
    tx.connection.execute(_UPSERT_ASSIGNMENT, row)


def load_assignments(
    connection: sa.Connection, essay_numbers: Collection[int]
) -> dict[tuple[int, str], RaterAssignment]:
    """Read from `connection` the assignments of `essay_numbers`, by number and rater id."""
    rows = connection.execute(handouts.select().where(handouts.c.essay.in_(essay_numbers)))
    return {
        (row.essay, row.reader): RaterAssignment(row.scale, row.passed_at, row.barred, row.shown_at)
        for row in rows
    }


def record_skip(tx: Transaction, essay_number: int, rater_id: str) -> None:
    """Bar `rater_id` from essay `essay_number` in `tx`, and release their claim, if any."""
    tx.connection.execute(
        handouts.update().where(handouts.c.essay == essay_number, handouts.c.reader == rater_id),
        {"barred": True, "passed_at": tx.now},
    )
    tx.connection.execute(
        cases.update().where(cases.c.essay == essay_number, cases.c.claimed_by == rater_id),
        _NO_CLAIM,
    )


def bar_earlier_raters(tx: Transaction, essay_number: int) -> None:
    """Bar every rater who has been shown essay `essay_number`, in `tx`."""
    update = handouts.update().where(handouts.c.essay == essay_number)
    tx.connection.execute(update, {"barred": True})


def release_claims(tx: Transaction, key_id: str, rater_id: str | None = None) -> None:
    """Release in `tx` the claims made with key `key_id`, for `rater_id` or else for all raters."""
    is_claimant = (
        cases.c.claimed_by.is_not(None) if rater_id is None else cases.c.claimed_by == rater_id
    )
    update = cases.update().where(_IS_WAITING, is_claimant, cases.c.claimed_key == key_id)
    tx.connection.execute(update, _NO_CLAIM)


def load_queue_stats(connection: sa.Connection, api_key: ApiKey | None) -> dict[str, QueueStats]:
    """Load the size and age of each prompt's queue. A prompt with an empty queue may be absent.

    Args:
        connection: The connection to query.
        api_key: If it is limited to some sittings, only their essays are counted. Otherwise the
            running totals of all prompts are returned.
    """
    query: sa.Executable
    if api_key and api_key.sittings is not None:
        query = (
            sa.select(cases.c.prompt, sa.func.count(), sa.func.min(cases.c.waiting_since))
            .where(_IS_WAITING, *key_filters.build_access_conditions(cases, api_key))
            .group_by(cases.c.prompt)
        )
    else:
        first_waiting_since = (
            sa.select(cases.c.waiting_since)
            .where(_IS_WAITING, cases.c.prompt == waiting_totals.c.prompt)
            .order_by(cases.c.essay)
            .limit(1)
            .scalar_subquery()
        )
        query = sa.select(waiting_totals, first_waiting_since)
    return {
        prompt: QueueStats(prompt=prompt, waiting=essay_count, oldest=waiting_since)
        for prompt, essay_count, waiting_since in connection.execute(query)
    }
