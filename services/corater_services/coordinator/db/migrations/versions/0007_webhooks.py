"""Webhooks, and their delivery cursors."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

BIG_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "webhooks",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("url", "secret")),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("disabled_at", sa.Double),
    )
    op.create_table(
        "subscriptions",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("webhook", "event")),
        *(sa.Column(name, BIG_INTEGER, nullable=False) for name in ("after", "delivered")),
        sa.Column("failing_since", sa.Double),
        sa.Column("error", sa.Text),
    )
