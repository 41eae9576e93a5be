"""Essays, their backlog and feed; models, keys and the audit trail."""

import uuid
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

BIG_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    head = _create_table(
        "head",
        {"ledger": sa.Text},
        term=BIG_INTEGER,
        revision=BIG_INTEGER,
        serial=BIG_INTEGER,
        queued=BIG_INTEGER,
    )
    op.bulk_insert(
        head, [{"ledger": uuid.uuid4().hex, "term": 0, "revision": 0, "serial": 0, "queued": 0}]
    )
    _create_table(
        "essays",
        {"number": BIG_INTEGER},
        optional={
            "groups": sa.JSON,
            "engine_status": sa.Text,
            "machine_score": sa.Double,
            "unrounded_score": sa.Double,
            "final_score": sa.Double,
            "advisories": sa.Text,
            "reason": sa.Text,
            "p_exact": sa.Double,
            "traits": sa.JSON,
            "indicators": sa.JSON,
            "scored_at": sa.Double,
        },
        id=sa.Text,
        prompt=sa.Text,
        model_version=sa.Text,
        digest=sa.LargeBinary,
        accepted_at=sa.Double,
        status=sa.Text,
        revision=BIG_INTEGER,
    )
    _create_table("texts", {"essay": BIG_INTEGER}, optional={"text": sa.LargeBinary})
    _create_table(
        "backlog",
        {"ticket": BIG_INTEGER},
        essay=BIG_INTEGER,
        lane=sa.Integer,
        model_version=sa.Text,
        size=sa.Integer,
        queued_at=sa.Double,
        strikes=sa.Integer,
    )
    _create_table(
        "changes",
        {"revision": BIG_INTEGER},
        essay=BIG_INTEGER,
        prompt=sa.Text,
        at=sa.Double,
        outcome=sa.Text,
    )
    _create_table(
        "tallies",
        dict.fromkeys(("kind", "prompt", "model_version", "label"), sa.Text),
        total=BIG_INTEGER,
    )
    _create_table("models", {"version": sa.Text}, info=sa.Text, data=sa.LargeBinary)
    _create_table(
        "prompts",
        {"name": sa.Text},
        optional={"previous": sa.Text, "shadow": sa.Text},
        active=sa.Text,
    )
    _create_table(
        "activations",
        {"number": BIG_INTEGER},
        optional={"reason": sa.Text},
        autoincrement=True,
        prompt=sa.Text,
        version=sa.Text,
        at=sa.Double,
        actor=sa.Text,
        forced=sa.Boolean,
        rolled_back=sa.Boolean,
    )
    _create_table(
        "shadows",
        {"essay": BIG_INTEGER, "model_version": sa.Text},
        optional={"machine_score": sa.Double},
        prompt=sa.Text,
        status=sa.Text,
    )
    _create_table(
        "keys",
        {"id": sa.Text},
        optional={"prompts": sa.JSON, "revoked_at": sa.Double},
        digest=sa.Text,
        name=sa.Text,
        role=sa.Text,
        created_at=sa.Double,
    )
    _create_table(
        "trail",
        {"number": BIG_INTEGER},
        optional={"prompt": sa.Text, "essay_id": sa.Text},
        autoincrement=True,
        at=sa.Double,
        actor=sa.Text,
        action=sa.Text,
        detail=sa.JSON,
    )
    op.create_index("essays_id", "essays", ["id"], unique=True)
    op.create_index("essays_prompt", "essays", ["prompt", "status", "number"])
    op.create_index("backlog_lane", "backlog", ["lane", "ticket"])
    op.create_index("backlog_essay", "backlog", ["essay"])
    op.create_index("changes_essay", "changes", ["essay"])
    op.create_index("shadows_prompt", "shadows", ["prompt", "model_version", "essay"])
    op.create_index("trail_essay", "trail", ["essay_id"])


def _create_table(
    table: str,
    primary_key: dict[str, Any],
    optional: dict[str, Any] | None = None,
    autoincrement: bool = False,
    **required: Any,
) -> sa.Table:
    """Create `table`, with `autoincrement` applied to its primary key.

    `primary_key`, `optional` (nullable) and `required` (not null) map column names to SQL types.
    """
    return op.create_table(
        table,
        *(
            sa.Column(name, sql_type, primary_key=True, autoincrement=autoincrement)
            for name, sql_type in primary_key.items()
        ),
        *(sa.Column(name, sql_type, nullable=False) for name, sql_type in required.items()),
        *(sa.Column(name, sql_type) for name, sql_type in (optional or {}).items()),
    )
