"""Read webhook events from the tables that already record them.

An event's position is its row's key. Writes are serialized, so positions rise in commit order and a
cursor misses nothing. An event has only the columns named here: never a note or a reason that a
person wrote.
"""

import json
from typing import Any, NamedTuple

import sqlalchemy as sa

from corater_services.coordinator.db import revision_gaps
from corater_services.coordinator.db.tables import trail
from corater_services.coordinator.essays.tables import changes, essays
from corater_services.coordinator.monitoring.tables import alarms
from corater_services.coordinator.referrals.tables import referrals
from corater_services.schemas.webhooks import EventType

REWIND_EVENT_TYPE = "ledger.rewound"
"""Sent among the outcome events, in place of the changes that the ledger has lost."""

_EVENT_QUERIES: frozendict[EventType, sa.Select[*tuple[Any, ...]]] = frozendict(
    {
        EventType.OUTCOME: sa.select(changes.c.revision, changes.c.at, changes.c.outcome),
        EventType.ALARM: sa.select(
            *alarms.c["id", "raised_at", "prompt", "model_version"]
        ).add_columns(*alarms.c["kind", "detail", "reads", "essays"]),
        EventType.REFERRAL: sa.select(*referrals.c["id", "raised_at", "kind", "prompt", "sitting"])
        .add_columns(essays.c.id.label("essay_id"), essays.c.candidate)
        .join(essays, essays.c.number == referrals.c.essay),
        EventType.SITTING: sa.select(*trail.c["number", "at", "sitting"]).where(
            trail.c.action == "sitting.closed"
        ),
    }
)
"""Each query's first two columns are the event's position and its timestamp."""


class WebhookEvent(NamedTuple):
    position: int
    type: str
    timestamp: float
    data: dict[str, Any]


def get_last_position(connection: sa.Connection, event_type: EventType) -> int:
    """Read from `connection` the highest position in the table of `event_type`, or 0."""
    position_column = _EVENT_QUERIES[event_type].selected_columns[0]
    return connection.scalar(sa.select(sa.func.max(position_column))) or 0


def fetch_page_after(
    connection: sa.Connection, event_type: EventType, after: int, limit: int
) -> tuple[list[WebhookEvent], int]:
    """Read from `connection` up to `limit` events of `event_type` after the position `after`.

    Returns:
        The events, and the cursor to continue from once they are delivered.
    """
    end_position = max(after, get_last_position(connection, event_type))
    if event_type is EventType.OUTCOME:
        gap = next(
            (gap for gap in revision_gaps.list_rewinds(connection) if gap.until > after), None
        )
        if gap and after >= gap.after:
            rewind_event = WebhookEvent(gap.until, REWIND_EVENT_TYPE, gap.created_at, gap._asdict())
            return [rewind_event], gap.until
        end_position = gap.after if gap else end_position
    if end_position == after:
        return [], end_position
    position_column = _EVENT_QUERIES[event_type].selected_columns[0]
    query = (
        _EVENT_QUERIES[event_type]
        .where(position_column > after, position_column <= end_position)
        .order_by(position_column)
        .limit(limit)
    )
    events = [
        WebhookEvent(row[0], event_type, row[1], _build_event_data(event_type, row))
        for row in connection.execute(query)
    ]
    return events, events[-1].position if len(events) == limit else end_position


def _build_event_data(event_type: EventType, row: sa.Row[*tuple[Any, ...]]) -> dict[str, Any]:
    if event_type is EventType.OUTCOME:
        # The feed stores no referrals, and an empty list would say that the essay has none.
        outcome = json.loads(row.outcome)
        return {name: value for name, value in outcome.items() if name != "referrals"}
    if event_type is EventType.SITTING:
        return {"sitting": row.sitting, "closed_at": row.at}
    return row._asdict()
