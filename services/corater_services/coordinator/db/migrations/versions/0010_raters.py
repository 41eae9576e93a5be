"""Invalidated ratings, review requests, validity essays, and one rater for each key name."""

import unicodedata

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

BIG_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("policies", sa.Column("validity_rate", sa.Double))
    op.add_column("policies", sa.Column("qualification_count", sa.Integer))
    op.add_column("reads", sa.Column("seconds", sa.Double))
    op.add_column("reads", sa.Column("invalidated_at", sa.Double))
    op.add_column("handouts", sa.Column("shown_at", sa.Double))
    op.add_column("cases", sa.Column("review_cause", sa.Text))
    op.add_column("cases", sa.Column("review_start", sa.Integer))
    op.add_column(
        "cases", sa.Column("unchecked", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.execute(
        "UPDATE cases SET unchecked = TRUE "
        "WHERE essay IN (SELECT essay FROM reads WHERE purpose <> 'volunteered')"
    )
    _create_validity_tables()
    _bar_raters_with_qualified_names()


def _create_validity_tables() -> None:
    op.create_table(
        "validity_essays",
        sa.Column("number", BIG_INTEGER, primary_key=True),
        sa.Column("prompt", sa.Text, nullable=False),
        sa.Column("scale", sa.Text, nullable=False),
        sa.Column("score", sa.Double, nullable=False),
        sa.Column("traits", sa.JSON(none_as_null=True)),
        sa.Column("text", sa.LargeBinary),
        sa.Column("digest", sa.LargeBinary),
        sa.Column("rationale", sa.Text),
        sa.Column("added_at", sa.Double, nullable=False),
    )
    op.create_index("validity_essays_prompt", "validity_essays", ["prompt"])
    op.create_table(
        "validity_reads",
        sa.Column("reader", sa.Text, primary_key=True),
        sa.Column("essay", BIG_INTEGER, primary_key=True, autoincrement=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("prompt", sa.Text, nullable=False),
        sa.Column("key_id", sa.Text, nullable=False),
        sa.Column("receipt_purpose", sa.Text, nullable=False),
        sa.Column("receipt_shows_score", sa.Boolean, nullable=False),
        sa.Column("shown_at", sa.Double, nullable=False),
        sa.Column("claimed_until", sa.Double),
        sa.Column("passed_at", sa.Double),
        sa.Column("at", sa.Double),
        sa.Column("rating", sa.Text),
    )
    op.create_index("validity_reads_id", "validity_reads", ["id"], unique=True)
    op.create_index("validity_reads_prompt", "validity_reads", ["prompt", "at"])


def _bar_raters_with_qualified_names() -> None:
    """Bar each key's name from the essays that the key saw under the name "NAME (KEY_ID)"."""
    connection = op.get_bind()
    insert = sa.text(
        "INSERT INTO handouts (essay, reader, barred) "
        "SELECT essay, :name, TRUE FROM ("
        "SELECT essay FROM reads WHERE reader = :qualified_name "
        "UNION SELECT essay FROM handouts WHERE reader = :qualified_name) AS seen WHERE TRUE "
        "ON CONFLICT (essay, reader) DO UPDATE SET barred = TRUE"
    )
    used_names = set(
        connection.scalars(sa.text("SELECT reader FROM reads UNION SELECT reader FROM handouts"))
    )
    for key_id, name in connection.execute(sa.text("SELECT id, name FROM keys")).all():
        if (qualified_name := _normalize_name(f"{name[:180]} ({key_id})")) in used_names:
            connection.execute(
                insert, {"name": _normalize_name(name), "qualified_name": qualified_name}
            )


def _normalize_name(name: str) -> str:
    folded_name = unicodedata.normalize("NFKC", name).casefold()
    return " ".join(unicodedata.normalize("NFKC", folded_name).split())
