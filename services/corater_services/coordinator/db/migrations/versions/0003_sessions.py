"""Sessions of the users who are signed in to the pages."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "sessions",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("rater", sa.Text),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.Index("sessions_expiry", "expires_at"),
    )
