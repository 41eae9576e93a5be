"""Running counts of each sitting's essays, updated in the transaction that changes the essays."""

from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa

from corater_services.coordinator.auth import key_filters
from corater_services.coordinator.db import bulk
from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.essays.tables import sitting_totals
from corater_services.schemas.auth import ApiKey


class SittingCountKey(NamedTuple):
    """Identifies one count. An empty string stands for null.

    An essay has either `waits_for` or `decided_by`, or neither if it was erased with no result.
    """

    sitting: str
    prompt: str
    status: str
    waits_for: str
    decided_by: str
    code: str
    """The condition code of a decided essay."""


_INCREMENT = bulk.build_increment(sitting_totals)


def increment_counts(tx: Transaction, deltas: Mapping[SittingCountKey, int]) -> None:
    """Add `deltas`, which may be negative, to the counts in `tx`."""
    _INCREMENT.execute(tx.connection, [(*key, delta) for key, delta in deltas.items() if delta])


def read_counts(
    connection: sa.Connection, key: ApiKey | None, sitting: str | None = None
) -> dict[SittingCountKey, int]:
    """Read from `connection` the positive counts of one `sitting` or all, within any `key`."""
    query = sitting_totals.select().where(sitting_totals.c.total > 0)
    if key:
        query = query.where(*key_filters.build_access_conditions(sitting_totals, key))
    if sitting is not None:
        query = query.where(sitting_totals.c.sitting == sitting)
    return {SittingCountKey(*row[:-1]): row.total for row in connection.execute(query)}
