"""A column for the spans that a file reader excluded from an essay's text."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("texts", sa.Column("excluded_spans", sa.LargeBinary))
