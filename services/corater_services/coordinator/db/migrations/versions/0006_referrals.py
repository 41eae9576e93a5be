"""Referrals. Essays that the ledger already holds are not checked."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

BIG_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("essays", sa.Column("referrals", sa.Text))
    op.create_table(
        "referrals",
        sa.Column("id", BIG_INTEGER, primary_key=True, autoincrement=False),
        sa.Column("essay", BIG_INTEGER, nullable=False),
        sa.Column("prompt", sa.Text, nullable=False),
        sa.Column("sitting", sa.Text),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("raised_at", sa.Double, nullable=False),
        sa.Column("raised_by", sa.Text),
        sa.Column("reason", sa.Text),
        sa.Column("group", BIG_INTEGER),
        sa.Column("other", BIG_INTEGER),
        sa.Column("share", sa.Double),
        sa.Column("resolved_at", sa.Double),
        sa.Column("resolved_by", sa.Text),
        sa.Column("note", sa.Text),
    )
    for column in ("essay", "group", "other"):
        op.create_index(f"referrals_{column}", "referrals", [column])
    is_open = sa.text("resolved_at IS NULL")
    op.create_index(
        "referrals_open",
        "referrals",
        ["kind", "id"],
        sqlite_where=is_open,
        postgresql_where=is_open,
    )
    op.create_table(
        "referral_progress",
        *(
            sa.Column(name, BIG_INTEGER, nullable=False)
            for name in ("last_id", "welfare", "similar")
        ),
    )
    op.execute(
        "INSERT INTO referral_progress SELECT 0, last, last FROM "
        "(SELECT coalesce(max(revision), 0) AS last FROM changes) AS feed"
    )
