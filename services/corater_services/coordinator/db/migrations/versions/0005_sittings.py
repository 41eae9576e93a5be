"""Sittings, condition codes, appeals, prompts with no model, and raters' trait scores."""

import unicodedata
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

BIG_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
JSON = sa.JSON(none_as_null=True)


def upgrade() -> None:
    for table in ("essays", "changes", "cases", "trail"):
        _add_columns(table, sitting=sa.Text)
    _add_columns("keys", sittings=JSON)
    _add_columns("policies", double_rate=sa.Double, automatic_codes=JSON, code_scores=JSON)
    op.create_table(
        "descriptions",
        *_build_key_columns(prompt=sa.Text),
        *_build_required_columns(description=sa.Text),
    )
    op.create_table(
        "sittings",
        *_build_key_columns(name=sa.Text),
        *_build_required_columns(opened_at=sa.Double),
        *_build_nullable_columns(
            closed_at=sa.Double, closed_by=sa.Text, forced=sa.Boolean, reason=sa.Text
        ),
    )
    op.create_table(
        "sitting_totals",
        *_build_key_columns(sitting=sa.Text, prompt=sa.Text, status=sa.Text),
        *_build_key_columns(waits_for=sa.Text, decided_by=sa.Text, code=sa.Text),
        *_build_required_columns(total=BIG_INTEGER),
    )
    op.drop_column("sessions", "rater")
    _upgrade_cases()
    _upgrade_essays()
    _upgrade_raters()


def _upgrade_cases() -> None:
    _add_columns("cases", engine_code=sa.Text, standing=JSON, claimed_key=sa.Text)
    _add_flags("cases", "adjudicated", "read_twice", "blind_only")
    op.execute("UPDATE cases SET claimed_by = NULL, claimed_until = NULL WHERE claimed_by <> ''")
    op.execute(
        "UPDATE cases SET adjudicated = TRUE WHERE essay IN "
        "(SELECT number FROM essays WHERE reason LIKE '%another reader adjudicated.')"
    )
    op.execute(
        "UPDATE cases SET blind_only = TRUE WHERE waiting_since IS NOT NULL AND essay IN "
        "(SELECT number FROM essays WHERE final_score IS NOT NULL)"
    )
    condition = "waiting_since IS NOT NULL AND sitting IS NOT NULL"
    _create_partial_index("cases_waiting_sitting", "cases", ["sitting", "essay"], condition)


def _upgrade_essays() -> None:
    _add_columns("essays", candidate=sa.Text, condition_code=sa.Text, decided_by=sa.Text)
    _add_columns("essays", final_traits=JSON, waits_for=sa.Text)
    _add_flags("essays", "appeal_open")
    op.execute(
        """
        UPDATE essays SET
            decided_by = CASE
                WHEN final_score IS NULL THEN NULL
                WHEN EXISTS (
                    SELECT 1 FROM cases
                    WHERE cases.essay = essays.number AND (overruled OR policy <> 'engine')
                ) THEN 'reader'
                ELSE 'engine'
            END,
            waits_for = CASE
                WHEN status = 'queued' THEN 'engine'
                WHEN status NOT IN ('scored', 'erased') THEN 'reader'
            END
        """
    )
    # Copy the engine's traits to rater-decided results, so that released outcomes do not change.
    op.execute("UPDATE essays SET final_traits = traits WHERE decided_by = 'reader'")
    for name, columns, where in (
        ("essays_sitting", ["sitting"], "sitting IS NOT NULL"),
        (
            "essays_undecided",
            ["sitting", "waits_for"],
            "sitting IS NOT NULL AND waits_for IS NOT NULL",
        ),
        ("essays_held", ["prompt"], "waits_for <> 'engine'"),
        ("essays_unread", ["prompt"], "model_version = '' AND waits_for = 'reader'"),
    ):
        _create_partial_index(name, "essays", [*columns, "number"], where)


def _upgrade_raters() -> None:
    """Store each rater's normalized name, and convert the rows of `passes` to `handouts`."""
    with op.batch_alter_table("reads") as reads:
        reads.alter_column("score", nullable=True)
    _add_columns("reads", code=sa.Text, traits=JSON, note=sa.Text, reader=sa.Text, earlier=JSON)
    op.create_table(
        "handouts",
        *_build_key_columns(essay=BIG_INTEGER, reader=sa.Text),
        *_build_nullable_columns(scale=sa.Text, passed_at=sa.Double),
        *_build_required_columns(barred=sa.Boolean),
    )
    name_table = op.create_table(
        "folded_names", *_build_key_columns(rater=sa.Text), *_build_required_columns(reader=sa.Text)
    )
    rater_query = sa.text("SELECT rater FROM reads UNION SELECT rater FROM passes")
    op.bulk_insert(
        name_table,
        [
            {"rater": rater, "reader": _normalize_rater_name(rater)}
            for rater in op.get_bind().scalars(rater_query)
        ],
    )
    op.execute(
        "UPDATE reads SET reader = (SELECT reader FROM folded_names WHERE rater = reads.rater)"
    )
    op.execute(
        "INSERT INTO handouts (essay, reader, passed_at, barred) "
        "SELECT DISTINCT essay, reader, 0, TRUE FROM passes JOIN folded_names USING (rater)"
    )
    op.drop_table("folded_names")
    op.drop_table("passes")
    op.create_index("reads_reader", "reads", ["reader", "at"])


def _normalize_rater_name(name: str) -> str:
    folded = unicodedata.normalize("NFKC", name).casefold()
    return " ".join(unicodedata.normalize("NFKC", folded).split())


def _add_columns(table: str, **types: Any) -> None:
    for column in _build_nullable_columns(**types):
        op.add_column(table, column)


def _add_flags(table: str, *names: str) -> None:
    for name in names:
        op.add_column(table, sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false()))


def _create_partial_index(name: str, table: str, columns: list[str], where: str) -> None:
    condition = sa.text(where)
    op.create_index(name, table, columns, sqlite_where=condition, postgresql_where=condition)


def _build_key_columns(**types: Any) -> list[sa.Column[Any]]:
    return [
        sa.Column(name, sql_type, primary_key=True, autoincrement=False)
        for name, sql_type in types.items()
    ]


def _build_required_columns(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, sql_type, nullable=False) for name, sql_type in types.items()]


def _build_nullable_columns(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, sql_type) for name, sql_type in types.items()]
