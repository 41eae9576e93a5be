"""The tables of ratings, policies, the raters' queue and validity essays."""

import sqlalchemy as sa

from corater_services.coordinator.db.tables import (
    BIG_INTEGER,
    build_flag_column,
    build_partial_index,
    metadata,
)

policies = sa.Table(
    "policies",
    metadata,
    sa.Column("prompt", sa.Text, primary_key=True),
    sa.Column("policy", sa.Text, nullable=False),
    sa.Column("tolerance", sa.Double),
    sa.Column("audit_rate", sa.Double),
    sa.Column("double_rate", sa.Double),
    sa.Column("automatic_codes", sa.JSON(none_as_null=True)),
    sa.Column("code_scores", sa.JSON(none_as_null=True)),
    sa.Column("validity_rate", sa.Double),
    sa.Column("qualification_count", sa.Integer),
)

reads = sa.Table(
    "reads",
    metadata,
    sa.Column("essay", BIG_INTEGER, primary_key=True, autoincrement=False),
    # The rating's index, from 0. Invalidated ratings come after all the valid ones.
    sa.Column("turn", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("prompt", sa.Text, nullable=False),
    sa.Column("model_version", sa.Text, nullable=False),  # determines the rating's scale
    sa.Column("rater", sa.Text, nullable=False),
    sa.Column("score", sa.Double),
    sa.Column("purpose", sa.Text, nullable=False),
    sa.Column("key_name", sa.Text, nullable=False),
    sa.Column("blind", sa.Boolean, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("corrected_at", sa.Double),
    sa.Column("code", sa.Text),
    sa.Column("traits", sa.JSON(none_as_null=True)),
    sa.Column("note", sa.Text),
    sa.Column("reader", sa.Text),  # `normalize_rater_name(rater)`
    sa.Column("earlier", sa.JSON(none_as_null=True)),  # the values that corrections replaced
    sa.Column("seconds", sa.Double),
    sa.Column("invalidated_at", sa.Double),
    sa.Index("reads_prompt", "prompt", "turn", "essay"),
    sa.Index("reads_reader", "reader", "at"),
)

_IS_WAITING = "waiting_since IS NOT NULL"

# A `ReviewState` for each essay that was held for raters, drawn for the audit, or rated.
cases = sa.Table(
    "cases",
    metadata,
    sa.Column("essay", BIG_INTEGER, primary_key=True, autoincrement=False),
    sa.Column("prompt", sa.Text, nullable=False),
    sa.Column("policy", sa.Text, nullable=False),
    sa.Column("tolerance", sa.Double),
    sa.Column("engine_reason", sa.Text),
    sa.Column("overruled", sa.Boolean, nullable=False),
    sa.Column("waiting_since", sa.Double),
    sa.Column("claimed_by", sa.Text),
    sa.Column("claimed_until", sa.Double),
    sa.Column("audit_probability", sa.Double),
    sa.Column("audit_version", sa.Text),
    sa.Column("audit_held", sa.Boolean, nullable=False),
    sa.Column("audit_machine", sa.Double),
    sa.Column("audit_rater", sa.Text),
    sa.Column("audit_score", sa.Double),
    sa.Column("audit_position", BIG_INTEGER),
    sa.Column("sitting", sa.Text),
    sa.Column("engine_code", sa.Text),
    sa.Column("standing", sa.JSON(none_as_null=True)),
    sa.Column("claimed_key", sa.Text),
    *map(build_flag_column, ("adjudicated", "read_twice", "blind_only", "held_for_acceptance")),
    sa.Column("review_cause", sa.Text),
    sa.Column("review_start", sa.Integer),
    build_flag_column("unchecked"),
    sa.Index("cases_audit", "prompt", "audit_version", "audit_position", "audit_held", "essay"),
    build_partial_index("cases_waiting", "essay", where=_IS_WAITING),
    build_partial_index("cases_waiting_prompt", "prompt", "essay", where=_IS_WAITING),
    build_partial_index("cases_waiting_claim", "claimed_by", "essay", where=_IS_WAITING),
    build_partial_index(
        "cases_waiting_sitting", "sitting", "essay", where=f"{_IS_WAITING} AND sitting IS NOT NULL"
    ),
)

# A `RaterAssignment` for each essay that a rater has been shown.
handouts = sa.Table(
    "handouts",
    metadata,
    sa.Column("essay", BIG_INTEGER, primary_key=True, autoincrement=False),
    sa.Column("reader", sa.Text, primary_key=True),
    sa.Column("scale", sa.Text),  # the scale that was last shown with the essay
    sa.Column("passed_at", sa.Double),
    sa.Column("barred", sa.Boolean, nullable=False),  # skipped, or seen before an appeal
    sa.Column("shown_at", sa.Double),  # when the essay was first shown
)

# The running count of each prompt's essays in the raters' queue.
waiting_totals = sa.Table(
    "waiting_totals",
    metadata,
    sa.Column("prompt", sa.Text, primary_key=True),
    sa.Column("total", BIG_INTEGER, nullable=False),
)

# Essays with agreed scores. They have no row in `essays`, so no outcome, feed or export holds them.
validity_essays = sa.Table(
    "validity_essays",
    metadata,
    sa.Column("number", BIG_INTEGER, primary_key=True),
    sa.Column("prompt", sa.Text, nullable=False),
    sa.Column("scale", sa.Text, nullable=False),  # JSON: the `Scale` of one rater
    sa.Column("score", sa.Double, nullable=False),
    sa.Column("traits", sa.JSON(none_as_null=True)),
    sa.Column("text", sa.LargeBinary),  # UTF-8. Erasure sets it and the next two columns to null.
    sa.Column("digest", sa.LargeBinary),
    sa.Column("rationale", sa.Text),
    sa.Column("added_at", sa.Double, nullable=False),
    sa.Index("validity_essays_prompt", "prompt"),
)

# A `ValidityAssignment` for each validity essay that a rater has been shown.
validity_reads = sa.Table(
    "validity_reads",
    metadata,
    sa.Column("reader", sa.Text, primary_key=True),
    sa.Column("essay", BIG_INTEGER, primary_key=True, autoincrement=False),
    sa.Column("id", sa.Text, nullable=False),  # the essay id that the rater was given
    sa.Column("prompt", sa.Text, nullable=False),
    sa.Column("key_id", sa.Text, nullable=False),
    sa.Column("receipt_purpose", sa.Text, nullable=False),
    sa.Column("receipt_shows_score", sa.Boolean, nullable=False),
    sa.Column("shown_at", sa.Double, nullable=False),
    sa.Column("claimed_until", sa.Double),
    sa.Column("passed_at", sa.Double),
    sa.Column("at", sa.Double),  # `Rating.rated_at`
    sa.Column("rating", sa.Text),  # JSON: `Rating`
    sa.Index("validity_reads_id", "id", unique=True),
    sa.Index("validity_reads_prompt", "prompt", "at"),
)
