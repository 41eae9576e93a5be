"""The tables of webhooks."""

import sqlalchemy as sa

from corater_services.coordinator.db.tables import BIG_INTEGER, metadata

webhooks = sa.Table(
    "webhooks",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("url", sa.Text, nullable=False),
    sa.Column("secret", sa.Text, nullable=False),  # not hashed, since signing needs it
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("disabled_at", sa.Double),
)

subscriptions = sa.Table(
    "subscriptions",
    metadata,
    sa.Column("webhook", sa.Text, primary_key=True),
    sa.Column("event", sa.Text, primary_key=True),
    sa.Column("after", BIG_INTEGER, nullable=False),  # the position of the last delivered event
    sa.Column("delivered", BIG_INTEGER, nullable=False),
    sa.Column("failing_since", sa.Double),
    sa.Column("error", sa.Text),
)
