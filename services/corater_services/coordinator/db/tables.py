"""The metadata that all domains' tables share, and the tables that belong to no domain.

Times are seconds since the epoch. A change to any table needs a new migration.
"""

import sqlalchemy as sa

metadata = sa.MetaData()

TABLE_NAMES = (
    *("head", "gaps", "origin", "write_probe", "essays", "texts"),
    *("backlog", "changes", "tallies", "sittings", "sitting_totals", "descriptions"),
    *("models", "prompts", "activations", "shadows", "keys", "trail"),
    *("sessions", "policies", "reads", "cases", "handouts", "waiting_totals"),
    *("monitors", "audit_cells", "drift_points", "alarms", "referrals", "referral_progress"),
    *("webhooks", "subscriptions", "validity_essays", "validity_reads", "forms"),
)
"""Every table of the ledger. `metadata` holds only the tables whose domain has been imported."""

BIG_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
"""64 bits on both databases; SQLite uses a primary key as the row id only if it is INTEGER."""
MAX_BIG_INTEGER = 2**63 - 1


def build_flag_column(name: str) -> sa.Column[bool]:
    """Build a boolean column called `name` that is not null and defaults to false."""
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


def build_partial_index(name: str, *columns: str, where: str) -> sa.Index:
    """Build an index called `name` on `columns`, over the rows that meet the SQL in `where`."""
    return sa.Index(name, *columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


# One row, which every writing transaction locks first.
head = sa.Table(
    "head",
    metadata,
    sa.Column("ledger", sa.Text, primary_key=True),  # this ledger's unique id
    sa.Column("term", BIG_INTEGER, nullable=False),  # drawn at random by the coordinator that leads
    sa.Column("revision", BIG_INTEGER, nullable=False),  # of the last change
    sa.Column("serial", BIG_INTEGER, nullable=False),  # the last essay number or job id allocated
    sa.Column("queued", BIG_INTEGER, nullable=False),  # the number of queued essays
    sa.Column("commits", BIG_INTEGER, nullable=False, server_default="0"),  # a rewind lowers it
)

# Revisions above `after`, up to `until`, that the feed skips in case the ledger was rewound.
gaps = sa.Table(
    "gaps",
    metadata,
    sa.Column("after", BIG_INTEGER, primary_key=True, autoincrement=False),
    sa.Column("until", BIG_INTEGER, nullable=False),
)

# One row that a copy of the database cannot reproduce. See `Backend.is_original`.
origin = sa.Table("origin", metadata, sa.Column("mark", sa.Text, nullable=False))

# Rewritten to test whether the database accepts writes.
write_probe = sa.Table(
    "write_probe", metadata, sa.Column("padding", sa.LargeBinary, nullable=False)
)

# Running counts: see `essays.counters`.
tallies = sa.Table(
    "tallies",
    metadata,
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("prompt", sa.Text, primary_key=True),
    sa.Column("model_version", sa.Text, primary_key=True),
    sa.Column("label", sa.Text, primary_key=True),
    sa.Column("total", BIG_INTEGER, nullable=False),
)

# The audit log.
trail = sa.Table(
    "trail",
    metadata,
    sa.Column("number", BIG_INTEGER, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("prompt", sa.Text),
    sa.Column("essay_id", sa.Text),
    sa.Column("detail", sa.JSON, nullable=False),
    sa.Column("sitting", sa.Text),  # of an action on a whole sitting
    sa.Index("trail_essay", "essay_id"),
)
