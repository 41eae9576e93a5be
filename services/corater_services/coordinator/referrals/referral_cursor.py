"""Cursors on the feed, and queries of the essays that have yet to be checked for referrals."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from corater.schema.outcome import Status
from corater.schema.referral import Referral
from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.essays.repository import NO_MODEL
from corater_services.coordinator.essays.tables import changes, essays
from corater_services.coordinator.referrals.tables import referral_progress

_NEEDS_CHECK: frozendict[Referral, Any] = frozendict(
    {
        Referral.SIMILAR: sa.true(),
        # Only unscored essays: the workers check the others, and return referrals with verdicts.
        Referral.WELFARE: (essays.c.model_version == NO_MODEL)
        | (sa.func.coalesce(essays.c.engine_status, Status.FAILED.value) == Status.FAILED.value),
    }
)
_HAS_TEXT = essays.c.status != Status.ERASED.value


class EssayReference(NamedTuple):
    """The columns of an essay that the referral checks need."""

    number: int
    prompt: str
    sitting: str | None
    candidate: str | None
    model_version: str


_SELECT = sa.select(*(essays.c[name] for name in EssayReference._fields))


def read_cursor(connection: sa.Connection, kind: Referral) -> int:
    """Read from `connection` the revision up to which essays have been checked for `kind`."""
    return int(connection.execute(sa.select(referral_progress.c[kind.value])).scalar_one())


def advance_cursor(tx: Transaction, kind: Referral, revision: int) -> None:
    """Record in `tx` that essays have been checked for `kind` up to `revision`."""
    tx.connection.execute(referral_progress.update().values({kind.value: revision}))


def fetch_page_after(
    connection: sa.Connection, kind: Referral, after: int, limit: int
) -> tuple[list[EssayReference], int]:
    """Read from `connection` the next `limit` changes above the revision `after`.

    Returns:
        The changed essays that need the check for `kind`, and the last change's revision, which
        is `after` if there is no change.
    """
    revisions = sa.select(changes.c.revision).where(changes.c.revision > after)
    page = revisions.order_by(changes.c.revision).limit(limit).subquery()
    last_revision = connection.scalar(sa.select(sa.func.max(page.c.revision))) or after
    changed_numbers = sa.select(changes.c.essay).where(
        changes.c.revision.between(after + 1, last_revision)
    )
    query = _SELECT.where(essays.c.number.in_(changed_numbers), _HAS_TEXT, _NEEDS_CHECK[kind])
    rows = connection.execute(query.order_by(essays.c.number))
    return [EssayReference(*row) for row in rows], last_revision


def list_earlier_essays(
    connection: sa.Connection, essay: EssayReference, revision: int, limit: int
) -> list[EssayReference]:
    """Read from `connection` the latest `limit` essays with the prompt and sitting of `essay`.

    Only unerased essays with a change at or below `revision` are returned, latest first.
    """
    has_change = sa.exists().where(
        changes.c.essay == essays.c.number, changes.c.revision <= revision
    )
    query = _SELECT.where(
        essays.c.prompt == essay.prompt, essays.c.sitting == essay.sitting, _HAS_TEXT, has_change
    )
    rows = connection.execute(query.order_by(essays.c.number.desc()).limit(limit))
    return [EssayReference(*row) for row in rows]
