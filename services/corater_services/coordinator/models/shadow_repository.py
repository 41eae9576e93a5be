"""SQL for verdicts that affect no outcome: a shadow model's, and those that a rescore replaced."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from corater.schema.outcome import Status, Verdict
from corater_services.coordinator.db import bulk
from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.essays.repository import NO_MODEL, Essay
from corater_services.coordinator.essays.tables import essays
from corater_services.coordinator.models.tables import shadows

_INSERT = bulk.build_insert(
    shadows, ("essay", "model_version", "prompt", "status", "machine_score")
)
# A rescore can give an essay a second verdict from the same model.
_INSERT_IF_ABSENT = bulk.BulkStatement(f"{_INSERT.sql} ON CONFLICT DO NOTHING")


class StoredVerdict(NamedTuple):
    """One model's verdict on one essay."""

    status: str
    machine_score: float | None
    essay_version: str
    """The essay's current `model_version`, which determines the scale of its ratings."""


def record_verdicts(tx: Transaction, verdicts: Sequence[tuple[Essay, str, Verdict]]) -> None:
    """Store `verdicts` in `tx`. Each is (essay, the shadow model's version, its verdict)."""
    rows = [
        (essay.number, version, essay.prompt, verdict.status.value, verdict.machine_score)
        for essay, version, verdict in verdicts
    ]
    _INSERT_IF_ABSENT.execute(tx.connection, rows)


def record_replaced_verdicts(tx: Transaction, rescored_essays: Iterable[Essay]) -> None:
    """Store in `tx` the current verdicts of `rescored_essays`, which a rescore will replace."""
    rows = [
        (essay.number, essay.model_version, essay.prompt, status.value, essay.machine_score)
        for essay in rescored_essays
        if (status := essay.engine_status)
        and status is not Status.FAILED
        and essay.model_version != NO_MODEL
    ]
    _INSERT_IF_ABSENT.execute(tx.connection, rows)


def load_verdicts(
    connection: sa.Connection, prompt: str, versions: Iterable[str], limit: int
) -> defaultdict[str, dict[int, StoredVerdict]]:
    """Load the newest stored verdicts, and the current verdicts of the same essays.

    Args:
        connection: The connection to query.
        prompt: The name of the essays' prompt.
        versions: The models whose stored verdicts to load.
        limit: The maximum number of stored verdicts for each of `versions`.

    Returns:
        The verdicts by model version and essay number.
    """
    query = (
        sa.select(
            *shadows.c["essay", "status", "machine_score"],
            *essays.c["model_version", "engine_status", "machine_score"],
        )
        .join(essays, essays.c.number == shadows.c.essay)
        .where(shadows.c.prompt == prompt, shadows.c.model_version == sa.bindparam("version"))
        .order_by(shadows.c.essay.desc())
        .limit(limit)
    )
    verdicts: defaultdict[str, dict[int, StoredVerdict]] = defaultdict(dict)
    for version in versions:
        for row in connection.execute(query, {"version": version}).all():
            number, status, score, essay_version, essay_status, essay_score = row
            verdicts[version][number] = StoredVerdict(status, score, essay_version)
            if essay_status and essay_version != NO_MODEL:
                current_verdict = StoredVerdict(essay_status, essay_score, essay_version)
                verdicts[essay_version].setdefault(number, current_verdict)
    return verdicts
