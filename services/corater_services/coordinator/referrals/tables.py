"""The tables of referrals."""

import sqlalchemy as sa

from corater_services.coordinator.db.tables import (
    BIG_INTEGER,
    build_flag_column,
    build_partial_index,
    metadata,
)

# Changes to these tables allocate no revision and are not audited, since that would reveal a
# referral.
referrals = sa.Table(
    "referrals",
    metadata,
    sa.Column("id", BIG_INTEGER, primary_key=True, autoincrement=False),
    sa.Column("essay", BIG_INTEGER, nullable=False),
    sa.Column("prompt", sa.Text, nullable=False),
    sa.Column("sitting", sa.Text),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("raised_at", sa.Double, nullable=False),
    sa.Column("raised_by", sa.Text),
    sa.Column("reason", sa.Text),
    sa.Column("group", BIG_INTEGER),
    sa.Column("other", BIG_INTEGER),  # the number of the similar essay
    sa.Column("share", sa.Double),
    sa.Column("resolved_at", sa.Double),
    sa.Column("resolved_by", sa.Text),
    sa.Column("note", sa.Text),
    build_flag_column("confirmed"),
    *(sa.Index(f"referrals_{column}", column) for column in ("essay", "group", "other")),
    build_partial_index("referrals_open", "kind", "id", where="resolved_at IS NULL"),
)

# One row: the last id allocated, and the revision up to which each kind has been checked.
referral_progress = sa.Table(
    "referral_progress",
    metadata,
    *(sa.Column(name, BIG_INTEGER, nullable=False) for name in ("last_id", "welfare", "similar")),
)
