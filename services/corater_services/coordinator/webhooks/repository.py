"""Queries of webhooks and their subscriptions, each of which is a cursor on one type of event."""

from collections import defaultdict
from collections.abc import Iterable

import sqlalchemy as sa

from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.webhooks import events
from corater_services.coordinator.webhooks.tables import subscriptions, webhooks
from corater_services.schemas.webhooks import EventType, NewWebhook, Subscription


def insert_webhook(
    tx: Transaction, webhook_id: str, url: str, secret: str, event_types: Iterable[EventType]
) -> None:
    """Insert in `tx` the webhook `webhook_id`, with its `url` and signing `secret`.

    It is subscribed to the future events of `event_types`.
    """
    row = {"id": webhook_id, "url": url, "secret": secret, "created_at": tx.now}
    tx.connection.execute(webhooks.insert(), row)
    for event_type in event_types:
        subscription = {
            "webhook": webhook_id,
            "event": event_type.value,
            "after": events.get_last_position(tx.connection, event_type),
            "delivered": 0,
        }
        tx.connection.execute(subscriptions.insert(), subscription)


def load_webhooks(connection: sa.Connection) -> dict[str, NewWebhook]:
    """Read from `connection` every webhook, with its secret, by id and oldest first."""
    subscriptions_by_webhook = defaultdict(list)
    for row in connection.execute(subscriptions.select().order_by("event")).mappings():
        subscription = Subscription.model_validate(dict(row), extra="ignore")
        subscriptions_by_webhook[row["webhook"]].append(subscription)
    return {
        row["id"]: NewWebhook(**row, subscriptions=subscriptions_by_webhook[row["id"]])
        for row in connection.execute(webhooks.select().order_by("created_at")).mappings()
    }


def read_cursor(connection: sa.Connection, webhook_id: str, event_type: EventType) -> int:
    """Read from `connection` the position up to which `webhook_id` has received `event_type`."""
    query = sa.select(subscriptions.c.after).where(*_match_subscription(webhook_id, event_type))
    return int(connection.execute(query).scalar_one())


def record_progress(
    tx: Transaction,
    webhook_id: str,
    event_type: EventType,
    cursor: int,
    delivered_count: int,
    error: str | None,
) -> None:
    """Update the subscription of `webhook_id` to `event_type`, in `tx`.

    `cursor` is the new position, after `delivered_count` more events. `error` is why the next
    event could not be delivered, or None.
    """
    failing_since = (
        tx.now if delivered_count else sa.func.coalesce(subscriptions.c.failing_since, tx.now)
    )
    tx.connection.execute(
        subscriptions.update()
        .where(*_match_subscription(webhook_id, event_type))
        .values(after=cursor, delivered=subscriptions.c.delivered + delivered_count)
        .values(error=error, failing_since=failing_since if error else None)
    )


def disable_webhook(tx: Transaction, webhook_id: str) -> None:
    """Disable `webhook_id` in `tx`. Its cursors do not change."""
    values = {"disabled_at": tx.now}
    tx.connection.execute(webhooks.update().where(webhooks.c.id == webhook_id), values)


def enable_webhook(tx: Transaction, webhook_id: str, url: str) -> None:
    """Enable `webhook_id` in `tx`, and set its `url`."""
    values = {"url": url, "disabled_at": None}
    tx.connection.execute(webhooks.update().where(webhooks.c.id == webhook_id), values)


def delete_webhook(tx: Transaction, webhook_id: str) -> None:
    """Delete `webhook_id` and its subscriptions in `tx`."""
    tx.connection.execute(subscriptions.delete().where(subscriptions.c.webhook == webhook_id))
    tx.connection.execute(webhooks.delete().where(webhooks.c.id == webhook_id))


def _match_subscription(
    webhook_id: str, event_type: EventType
) -> tuple[sa.ColumnElement[bool], ...]:
    return subscriptions.c.webhook == webhook_id, subscriptions.c.event == event_type.value
