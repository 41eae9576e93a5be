"""The release that computed each outcome, and the tables that detect a rewound ledger."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

BIG_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("essays", sa.Column("release", sa.Text))
    op.add_column("head", sa.Column("commits", BIG_INTEGER, nullable=False, server_default="0"))
    op.create_table(
        "gaps",
        sa.Column("after", BIG_INTEGER, primary_key=True, autoincrement=False),
        sa.Column("until", BIG_INTEGER, nullable=False),
    )
    unlogged = ["UNLOGGED"] if op.get_bind().dialect.name == "postgresql" else []
    op.create_table("origin", sa.Column("mark", sa.Text, nullable=False), prefixes=unlogged)
    op.create_table("write_probe", sa.Column("padding", sa.LargeBinary, nullable=False))
