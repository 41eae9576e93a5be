"""SQL for the points of each prompt and model version's drift chart."""

import sqlalchemy as sa

from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.monitoring.tables import drift_points
from corater_services.coordinator.ratings.audit_sample import SampleKey
from corater_services.schemas.monitoring import DriftPoint


def add_point(tx: Transaction, key: SampleKey, point: DriftPoint) -> None:
    """Append `point` to the chart of monitor `key`, in `tx`."""
    tx.connection.execute(drift_points.insert(), key._asdict() | {"point": point.model_dump_json()})


def fetch_page(
    connection: sa.Connection, key: SampleKey, before: int | None, limit: int
) -> tuple[list[DriftPoint], int | None]:
    """Fetch a page of a chart, going backwards in time.

    Args:
        connection: The connection to query.
        key: Identifies the monitor.
        before: The cursor from the previous page, or None for the latest points.
        limit: The maximum page size.

    Returns:
        The points, oldest first, and the cursor for earlier points if there are any.
    """
    query = (
        drift_points.select()
        .where(drift_points.c.prompt == key.prompt)
        .where(drift_points.c.model_version == key.model_version)
        .order_by(drift_points.c.number.desc())
        .limit(limit + 1)
    )
    if before is not None:
        query = query.where(drift_points.c.number < before)
    rows = connection.execute(query).all()
    points = [DriftPoint.model_validate_json(row.point) for row in reversed(rows[:limit])]
    next_cursor = rows[limit - 1].number if len(rows) > limit else None
    return points, next_cursor
