"""Columns for three facts that were recorded only in the wording of a message or an actor."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

HOLD_REASON = "The model fails acceptance, so a reader must give the score."
STARTUP_ACTOR = "serve --models"
"""Release 0.1.0 recorded this actor's activations as forced, although nobody gave a reason."""


def upgrade() -> None:
    _add_flag("cases", "held_for_acceptance")
    op.execute(
        sa.text(
            "UPDATE cases SET held_for_acceptance = TRUE WHERE engine_reason = :reason"
        ).bindparams(reason=HOLD_REASON)
    )
    _add_flag("activations", "waives_acceptance")
    op.execute(
        sa.text(
            "UPDATE activations SET waives_acceptance = TRUE WHERE forced AND actor <> :actor"
        ).bindparams(actor=STARTUP_ACTOR)
    )
    op.add_column("alarms", sa.Column("finding", sa.Text, nullable=False, server_default=""))
    _backfill_findings()


def _add_flag(table: str, name: str) -> None:
    op.add_column(table, sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false()))


def _backfill_findings() -> None:
    """Set each alarm's `finding` to its `detail`, without a bias or agreement diagnosis."""
    op.execute("UPDATE alarms SET finding = detail")
    connection = op.get_bind()
    query = sa.text("SELECT id, detail FROM alarms WHERE kind IN ('bias', 'agreement')")
    update = sa.text("UPDATE alarms SET finding = :finding WHERE id = :id")
    for alarm_id, detail in connection.execute(query).all():
        first_sentence = detail.partition(". ")[0].removesuffix(".")
        connection.execute(update, {"id": alarm_id, "finding": f"{first_sentence}."})
