"""The table of sittings' forms. Totals are computed when they are read, and never stored."""

import sqlalchemy as sa

from corater_services.coordinator.db.tables import BIG_INTEGER, metadata

forms = sa.Table(
    "forms",
    metadata,
    sa.Column("sitting", sa.Text, primary_key=True),
    sa.Column("form", sa.Text, nullable=False),  # JSON: `SittingForm`
    # The margin has been applied to the changes up to this revision. Null: to no candidate yet.
    sa.Column("checked_revision", BIG_INTEGER),
)
