"""Queries for the essays that wait in the raters' queue."""

import sqlalchemy as sa

from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.essays import tables as essay_tables
from corater_services.coordinator.essays.repository import Essay
from corater_services.coordinator.ratings.tables import cases

_SELECT_QUEUE_ENTRY = sa.select(cases.c.essay).where(
    cases.c.essay == essay_tables.essays.c.number, cases.c.waiting_since.is_not(None)
)


def list_held_essays(connection: sa.Connection, prompt: str, limit: int) -> list[Essay]:
    """Read from `connection` the first `limit` essays of `prompt` whose results need raters."""
    conditions = (
        essay_tables.essays.c.prompt == prompt,
        sa.text(essay_tables.WAITS_FOR_PERSON),
        _SELECT_QUEUE_ENTRY.exists(),
    )
    return essay_repository.fetch_page_after(connection, conditions, 0, limit)


def list_unrated_essays(
    connection: sa.Connection, prompt: str, now: float, limit: int
) -> list[Essay]:
    """List the first waiting essays that have no model, no rating and no current claim.

    Args:
        connection: The connection to query.
        prompt: The name of the essays' prompt.
        now: The time against which claims are tested for expiry.
        limit: The maximum number of essays.
    """
    unclaimed_entry = _SELECT_QUEUE_ENTRY.where(sa.func.coalesce(cases.c.claimed_until, 0) <= now)
    conditions = (
        essay_tables.essays.c.prompt == prompt,
        sa.text(essay_tables.IS_UNRATED_WITHOUT_MODEL),
        unclaimed_entry.exists(),
    )
    return essay_repository.fetch_page_after(connection, conditions, 0, limit)
