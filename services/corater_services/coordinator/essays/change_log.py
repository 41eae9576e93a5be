"""Queries of the feed: the log of every change to an outcome, in commit order."""

import json
from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from corater.schema.outcome import Outcome
from corater_services.coordinator.db.database import Database
from corater_services.coordinator.db.tables import MAX_BIG_INTEGER, gaps, head
from corater_services.coordinator.essays.tables import changes, essays
from corater_services.schemas.errors import CursorAheadError
from corater_services.schemas.essays import OutcomeChange

_CURSOR: sa.BindParameter[int] = sa.bindparam("after")
_SELECT_ENCLOSING_GAP_START = (
    sa.select(sa.case((gaps.c.until > _CURSOR, gaps.c.after)))
    .where(gaps.c.after < _CURSOR)
    .order_by(gaps.c.after.desc())
    .limit(1)
)
_SELECT_END_AND_GAP = sa.select(head.c.revision, _SELECT_ENCLOSING_GAP_START.scalar_subquery())
"""The last revision, and the start of the gap that contains the cursor, if any."""


class ChangePage(NamedTuple):
    """One page of the feed."""

    outcomes: list[str]
    """Each outcome as JSON."""
    next_cursor: int
    """The cursor for the next page."""


def read_page(
    database: Database,
    after: int,
    limit: int,
    prompts: Collection[str] | None = None,
    sittings: Collection[str] | None = None,
    *,
    until: int = MAX_BIG_INTEGER,
    with_referrals: bool = False,
) -> ChangePage:
    """Read one page of the feed.

    Args:
        database: Stores the ledger.
        after: The cursor: start after this revision.
        limit: The maximum number of changes.
        prompts: If given, return only the changes of these prompts.
        sittings: If given, return only the changes of these sittings.
        until: The last revision that may be returned.
        with_referrals: Whether to add each essay's current referral kinds to its outcome.

    Raises:
        CursorAheadError: The ledger has lost the change at `after`.
    """
    with database.read() as connection:
        end_revision, gap_start = connection.execute(_SELECT_END_AND_GAP, {"after": after}).one()
        database.observe_revision(end_revision)
        if after > end_revision or gap_start is not None:
            raise CursorAheadError(end_revision if gap_start is None else gap_start)
        end_revision = min(end_revision, until)
        if after == end_revision:
            return ChangePage([], end_revision)
        query = sa.select(changes.c.revision, changes.c.outcome).where(
            changes.c.revision > after, changes.c.revision <= end_revision
        )
        if with_referrals:
            referral_kinds = sa.select(essays.c.referrals).where(essays.c.number == changes.c.essay)
            query = query.add_columns(referral_kinds.scalar_subquery())
        if prompts is not None:
            query = query.where(changes.c.prompt.in_(prompts))
        if sittings is not None:
            query = query.where(changes.c.sitting.in_(sittings))
        rows = connection.execute(query.order_by(changes.c.revision).limit(limit)).all()
    next_cursor = rows[-1][0] if len(rows) == limit else end_revision
    return ChangePage([_add_referrals(*row[1:]) for row in rows], next_cursor)


def _add_referrals(outcome_json: str, referral_kinds: str | None = None) -> str:
    if not referral_kinds:
        return outcome_json
    return json.dumps(json.loads(outcome_json) | {"referrals": referral_kinds.split(";")})


def find_tail_cursor(connection: sa.Connection, change_count: int) -> int:
    """Read from `connection` the cursor that precedes the last `change_count` changes."""
    query = sa.select(changes.c.revision).order_by(changes.c.revision.desc())
    return connection.scalar(query.offset(change_count).limit(1)) or 0


def count_after(connection: sa.Connection, after: int) -> int:
    """Read from `connection` the number of changes whose revision is above `after`."""
    query = sa.select(sa.func.count()).where(changes.c.revision > after)
    return int(connection.execute(query).scalar_one())


def list_essay_changes(connection: sa.Connection, essay_number: int) -> list[OutcomeChange]:
    """Read from `connection` every change of the essay with `essay_number`, oldest first."""
    query = changes.select().where(changes.c.essay == essay_number).order_by(changes.c.revision)
    return [
        OutcomeChange(timestamp=row.at, outcome=Outcome.model_validate_json(row.outcome))
        for row in connection.execute(query)
    ]
