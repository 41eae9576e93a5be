"""The tables of essays, their changes and their sittings."""

import sqlalchemy as sa

from corater_services.coordinator.db.tables import (
    BIG_INTEGER,
    build_flag_column,
    build_partial_index,
    metadata,
)

# A query uses a partial index only if it contains the index's condition verbatim.
WAITS_FOR_PERSON = "waits_for <> 'engine'"
"""The condition for essays that wait for a person."""
IS_UNRATED_WITHOUT_MODEL = "model_version = '' AND waits_for = 'reader'"
"""The condition for essays that have neither a model nor a rating."""

essays = sa.Table(
    "essays",
    metadata,
    sa.Column("number", BIG_INTEGER, primary_key=True, autoincrement=False),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("prompt", sa.Text, nullable=False),
    sa.Column("model_version", sa.Text, nullable=False),
    sa.Column("digest", sa.LargeBinary, nullable=False),
    sa.Column("accepted_at", sa.Double, nullable=False),
    sa.Column("groups", sa.JSON(none_as_null=True)),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("engine_status", sa.Text),
    sa.Column("machine_score", sa.Double),
    sa.Column("unrounded_score", sa.Double),
    sa.Column("final_score", sa.Double),
    sa.Column("advisories", sa.Text),  # codes, separated by ";"
    sa.Column("reason", sa.Text),
    sa.Column("p_exact", sa.Double),
    sa.Column("traits", sa.JSON(none_as_null=True)),
    sa.Column("indicators", sa.JSON(none_as_null=True)),
    sa.Column("revision", BIG_INTEGER, nullable=False),
    sa.Column("scored_at", sa.Double),
    sa.Column("release", sa.Text),
    sa.Column("sitting", sa.Text),
    sa.Column("candidate", sa.Text),
    sa.Column("condition_code", sa.Text),
    sa.Column("decided_by", sa.Text),
    sa.Column("final_traits", sa.JSON(none_as_null=True)),
    sa.Column("waits_for", sa.Text),
    build_flag_column("appeal_open"),
    sa.Column("referrals", sa.Text),  # kinds, separated by ";"; see the `referrals` table
    sa.Index("essays_id", "id", unique=True),
    sa.Index("essays_prompt", "prompt", "status", "number"),
    build_partial_index("essays_sitting", "sitting", "number", where="sitting IS NOT NULL"),
    build_partial_index(
        "essays_undecided",
        *("sitting", "waits_for", "number"),
        where="sitting IS NOT NULL AND waits_for IS NOT NULL",
    ),
    build_partial_index(
        "essays_candidate",
        *("sitting", "candidate", "number"),
        where="sitting IS NOT NULL AND candidate IS NOT NULL",
    ),
    build_partial_index("essays_held", "prompt", "number", where=WAITS_FOR_PERSON),
    build_partial_index("essays_unread", "prompt", "number", where=IS_UNRATED_WITHOUT_MODEL),
)

# UTF-8 bytes, since PostgreSQL's text cannot hold NUL. Erasure sets both columns to null:
# deleting the row would make SQLite move adjacent rows, and leave copies that cannot be erased.
texts = sa.Table(
    "texts",
    metadata,
    sa.Column("essay", BIG_INTEGER, primary_key=True, autoincrement=False),
    sa.Column("text", sa.LargeBinary),
    sa.Column("excluded_spans", sa.LargeBinary),  # JSON, or null if there are none
)

# The feed.
changes = sa.Table(
    "changes",
    metadata,
    sa.Column("revision", BIG_INTEGER, primary_key=True, autoincrement=False),
    sa.Column("essay", BIG_INTEGER, nullable=False),
    sa.Column("prompt", sa.Text, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("outcome", sa.Text, nullable=False),  # JSON, as the feed serves it
    sa.Column("sitting", sa.Text),
    sa.Index("changes_essay", "essay"),
)

sittings = sa.Table(
    "sittings",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("opened_at", sa.Double, nullable=False),
    sa.Column("closed_at", sa.Double),
    sa.Column("closed_by", sa.Text),
    sa.Column("forced", sa.Boolean),
    sa.Column("reason", sa.Text),
    build_flag_column("closing"),  # closed, but its undecided essays are not yet settled
)

# Running counts of each sitting's essays. An empty string stands for null.
sitting_totals = sa.Table(
    "sitting_totals",
    metadata,
    *(
        sa.Column(name, sa.Text, primary_key=True)
        for name in ("sitting", "prompt", "status", "waits_for", "decided_by", "code")
    ),
    sa.Column("total", BIG_INTEGER, nullable=False),
)
