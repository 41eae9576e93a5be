"""Sittings' forms, closing in two steps, and confirmed referrals."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

BIG_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "forms",
        sa.Column("sitting", sa.Text, primary_key=True),
        sa.Column("form", sa.Text, nullable=False),
        sa.Column("checked_revision", BIG_INTEGER),
    )
    for table, column in (("sittings", "closing"), ("referrals", "confirmed")):
        op.add_column(
            table, sa.Column(column, sa.Boolean, nullable=False, server_default=sa.false())
        )
    condition = sa.text("sitting IS NOT NULL AND candidate IS NOT NULL")
    op.create_index(
        "essays_candidate",
        "essays",
        ["sitting", "candidate", "number"],
        sqlite_where=condition,
        postgresql_where=condition,
    )
