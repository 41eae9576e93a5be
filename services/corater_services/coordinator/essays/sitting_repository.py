"""Queries of sittings and of their essays."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import sqlalchemy as sa

from corater_services.coordinator.auth import key_filters
from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.essays import tables as essay_tables
from corater_services.coordinator.essays.repository import Essay
from corater_services.coordinator.essays.tables import sittings
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.sittings import WaitsFor


class SittingRow(NamedTuple):
    """A row of the `sittings` table."""

    name: str
    opened_at: float
    closed_at: float | None = None
    closed_by: str | None = None
    forced: bool | None = None
    reason: str | None = None
    closing: bool = False
    """Whether it is closed, but its undecided essays are not yet settled."""


def load_sittings(
    connection: sa.Connection, names: Collection[str] | None = None
) -> dict[str, SittingRow]:
    """Read from `connection` the sittings with these `names`, or all of them, newest first."""
    query = sittings.select().order_by(sittings.c.opened_at.desc(), sittings.c.name)
    if names is not None:
        if not names:
            return {}
        query = query.where(sittings.c.name.in_(names))
    return {row.name: SittingRow(*row) for row in connection.execute(query)}


def find_closed_sittings(connection: sa.Connection, essays: Iterable[Essay]) -> set[str]:
    """Read from `connection` the names of the closed sittings to which `essays` belong."""
    rows = load_sittings(
        connection, {essay.sitting for essay in essays if essay.sitting is not None}
    )
    return {name for name, row in rows.items() if row.closed_at is not None}


def is_in_closed_sitting(connection: sa.Connection, essay: Essay) -> bool:
    """Read from `connection` whether `essay` belongs to a closed sitting."""
    return bool(find_closed_sittings(connection, [essay]))


def insert_sittings(tx: Transaction, names: Collection[str]) -> None:
    """Open a sitting for each of `names`, in `tx`."""
    if names:
        rows = [{"name": name, "opened_at": tx.now} for name in names]
        tx.connection.execute(sittings.insert(), rows)


def mark_closed(
    tx: Transaction, name: str, actor: str, is_forced: bool, reason: str | None
) -> None:
    """Record in `tx` that `actor` closed the sitting `name`, with `is_forced` and the `reason`.

    The sitting is `closing` until `mark_settled` is called.
    """
    values = {"closed_at": tx.now, "closed_by": actor, "forced": is_forced, "reason": reason}
    statement = sittings.update().where(sittings.c.name == name)
    tx.connection.execute(statement, values | {"closing": True})


def mark_settled(tx: Transaction, name: str) -> None:
    """Record in `tx` that the closing of the sitting `name` has finished."""
    statement = sittings.update().where(sittings.c.name == name)
    tx.connection.execute(statement, {"closed_at": tx.now, "closing": False})


def list_closing_sittings(connection: sa.Connection) -> list[str]:
    """Read from `connection` the names of the sittings whose closing has not finished."""
    return list(connection.scalars(sa.select(sittings.c.name).where(sittings.c.closing)))


def has_change_after(connection: sa.Connection, name: str, revision: int) -> bool:
    """Read from `connection` whether an outcome in the sitting `name` changed after `revision`."""
    changes = essay_tables.changes
    has_change = sa.exists().where(changes.c.revision > revision, changes.c.sitting == name)
    return bool(connection.scalar(sa.select(has_change)))


def list_essays(
    connection: sa.Connection,
    key: ApiKey | None,
    name: str,
    waits_for: WaitsFor | None = None,
    *,
    after: int = 0,
    limit: int,
) -> list[Essay]:
    """List a sitting's essays in order of acceptance.

    Args:
        connection: The connection to read from.
        key: If given, limits the essays to its prompts and sittings.
        name: The sitting's name.
        waits_for: If given, return only the essays with this `waits_for` value.
        after: Start after the essay with this number.
        limit: The maximum number of essays.
    """
    table = essay_tables.essays
    conditions = [table.c.sitting == name]
    if key:
        conditions += key_filters.build_access_conditions(table, key)
    if waits_for:
        conditions.append(table.c.waits_for == waits_for.value)
    return essay_repository.fetch_page_after(connection, conditions, after, limit)
