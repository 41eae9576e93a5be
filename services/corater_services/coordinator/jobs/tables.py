"""The tables of scoring jobs."""

import sqlalchemy as sa

from corater_services.coordinator.db.tables import BIG_INTEGER, metadata

# The open jobs. A verdict is recorded only while its job has a row, so at most once.
backlog = sa.Table(
    "backlog",
    metadata,
    sa.Column("ticket", BIG_INTEGER, primary_key=True, autoincrement=False),  # the job id
    sa.Column("essay", BIG_INTEGER, nullable=False),
    sa.Column("lane", sa.Integer, nullable=False),  # a `QueuePriority`
    sa.Column("model_version", sa.Text, nullable=False),
    sa.Column("size", sa.Integer, nullable=False),  # of the text, in bytes
    sa.Column("queued_at", sa.Double, nullable=False),
    sa.Column("strikes", sa.Integer, nullable=False),  # the failure count
    sa.Index("backlog_lane", "lane", "ticket"),
    sa.Index("backlog_essay", "essay"),
)
