"""Running counts of essays, updated in the transaction that changes the essays.

Each essay is therefore counted once despite restarts, and reading a count costs the same in a
ledger of any size.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

import sqlalchemy as sa

from corater_services.coordinator.db import bulk
from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.db.tables import tallies


class CounterKind(StrEnum):
    STATUS = "status"
    """Essays that have each status now. The other kinds only increase."""
    ACCEPTED = "accepted"
    JUDGED = "judged"
    """Essays, by the status of the engine's first verdict."""
    REQUEUED = "requeued"
    ADVISORY = "advisory"
    """Advisories in first verdicts."""
    SCORE = "score"
    """Machine scores, by model version and score."""


class CounterKey(NamedTuple):
    """Identifies one counter."""

    kind: str
    prompt: str
    model_version: str = ""
    label: str = ""
    """The status, advisory or score, depending on `kind`."""


_INCREMENT = bulk.build_increment(tallies)


def increment_counters(tx: Transaction, deltas: Mapping[tuple[str, str, str, str], int]) -> None:
    """Add `deltas`, which are keyed by `CounterKey`'s fields and may be negative, in `tx`."""
    _INCREMENT.execute(
        tx.connection, [(*map(str, key), delta) for key, delta in deltas.items() if delta]
    )


def read_counters(
    connection: sa.Connection, kind: CounterKind | None = None
) -> dict[CounterKey, int]:
    """Read from `connection` the counters of one `kind`, or all of them."""
    query = tallies.select()
    if kind:
        query = query.where(tallies.c.kind == kind.value)
    return {CounterKey(*row[:4]): row.total for row in connection.execute(query)}


def count_machine_scores(connection: sa.Connection, prompt: str, version: str) -> int:
    """Read from `connection` how many scores the model `version` has given on `prompt`."""
    query = sa.select(sa.func.sum(tallies.c.total)).where(
        tallies.c.kind == CounterKind.SCORE.value,
        tallies.c.prompt == prompt,
        tallies.c.model_version == version,
    )
    return int(connection.scalar(query) or 0)
