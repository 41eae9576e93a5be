"""Ratings, policies, the audit sample and drift."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

BIG_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "policies",
        *_build_key_columns(prompt=sa.Text),
        *_build_required_columns(policy=sa.Text),
        *_build_nullable_columns(tolerance=sa.Double, audit_rate=sa.Double),
    )
    op.create_table(
        "reads",
        *_build_key_columns(essay=BIG_INTEGER, turn=sa.Integer),
        *_build_required_columns(
            prompt=sa.Text, model_version=sa.Text, rater=sa.Text, score=sa.Double
        ),
        *_build_required_columns(purpose=sa.Text, key_name=sa.Text, blind=sa.Boolean, at=sa.Double),
        *_build_nullable_columns(corrected_at=sa.Double),
        sa.Index("reads_prompt", "prompt", "turn", "essay"),
    )
    op.create_table(
        "cases",
        *_build_key_columns(essay=BIG_INTEGER),
        *_build_required_columns(
            prompt=sa.Text, policy=sa.Text, overruled=sa.Boolean, audit_held=sa.Boolean
        ),
        *_build_nullable_columns(
            tolerance=sa.Double, engine_reason=sa.Text, waiting_since=sa.Double
        ),
        *_build_nullable_columns(
            claimed_by=sa.Text, claimed_until=sa.Double, audit_probability=sa.Double
        ),
        *_build_nullable_columns(
            audit_version=sa.Text, audit_machine=sa.Double, audit_rater=sa.Text
        ),
        *_build_nullable_columns(audit_score=sa.Double, audit_position=BIG_INTEGER),
        sa.Index("cases_audit", "prompt", "audit_version", "audit_position", "audit_held", "essay"),
    )
    is_waiting = sa.text("waiting_since IS NOT NULL")
    for name, columns in (
        ("cases_waiting", ["essay"]),
        ("cases_waiting_prompt", ["prompt", "essay"]),
        ("cases_waiting_claim", ["claimed_by", "essay"]),
    ):
        op.create_index(
            name, "cases", columns, sqlite_where=is_waiting, postgresql_where=is_waiting
        )
    op.create_table("passes", *_build_key_columns(essay=BIG_INTEGER, rater=sa.Text))
    op.create_table(
        "waiting_totals",
        *_build_key_columns(prompt=sa.Text),
        *_build_required_columns(total=BIG_INTEGER),
    )
    op.create_table(
        "monitors",
        *_build_key_columns(prompt=sa.Text, model_version=sa.Text),
        *_build_required_columns(state=sa.Text, reads_state=sa.Text),
    )
    op.create_table(
        "audit_cells",
        *_build_key_columns(prompt=sa.Text, model_version=sa.Text, facet=sa.Text, name=sa.Text),
        *_build_key_columns(human=sa.Double, machine=sa.Double),
        *_build_required_columns(total=BIG_INTEGER),
    )
    op.create_table(
        "drift_points",
        sa.Column("number", BIG_INTEGER, primary_key=True),
        *_build_required_columns(prompt=sa.Text, model_version=sa.Text, point=sa.Text),
        sa.Index("drift_points_monitor", "prompt", "model_version", "number"),
    )
    op.create_table(
        "alarms",
        sa.Column("id", BIG_INTEGER, primary_key=True),
        *_build_required_columns(
            prompt=sa.Text, model_version=sa.Text, kind=sa.Text, detail=sa.Text
        ),
        *_build_required_columns(raised_at=sa.Double, reads=BIG_INTEGER, essays=BIG_INTEGER),
        *_build_nullable_columns(acknowledged_at=sa.Double, acknowledged_by=sa.Text, note=sa.Text),
        sa.Index("alarms_open", "acknowledged_at", "prompt"),
    )


def _build_key_columns(**types: Any) -> list[sa.Column[Any]]:
    return [
        sa.Column(name, sql_type, primary_key=True, autoincrement=False)
        for name, sql_type in types.items()
    ]


def _build_required_columns(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, sql_type, nullable=False) for name, sql_type in types.items()]


def _build_nullable_columns(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, sql_type) for name, sql_type in types.items()]
