"""The tables of drift monitoring."""

import sqlalchemy as sa

from corater_services.coordinator.db.tables import BIG_INTEGER, metadata

# Two state columns, because every batch rewrites `state`, and `reads_state` is large.
monitors = sa.Table(
    "monitors",
    metadata,
    sa.Column("prompt", sa.Text, primary_key=True),
    sa.Column("model_version", sa.Text, primary_key=True),
    sa.Column("state", sa.Text, nullable=False),  # JSON: `MonitorState`
    sa.Column("reads_state", sa.Text, nullable=False),  # JSON: `RatingDriftState`
)

# Confusion matrices of the audit ratings: overall, for each rater, and for each group.
audit_cells = sa.Table(
    "audit_cells",
    metadata,
    sa.Column("prompt", sa.Text, primary_key=True),
    sa.Column("model_version", sa.Text, primary_key=True),
    sa.Column("facet", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("human", sa.Double, primary_key=True),
    sa.Column("machine", sa.Double, primary_key=True),
    sa.Column("total", BIG_INTEGER, nullable=False),
)

drift_points = sa.Table(
    "drift_points",
    metadata,
    sa.Column("number", BIG_INTEGER, primary_key=True),
    sa.Column("prompt", sa.Text, nullable=False),
    sa.Column("model_version", sa.Text, nullable=False),
    sa.Column("point", sa.Text, nullable=False),  # JSON: `DriftPoint`
    sa.Index("drift_points_monitor", "prompt", "model_version", "number"),
)

alarms = sa.Table(
    "alarms",
    metadata,
    sa.Column("id", BIG_INTEGER, primary_key=True),
    sa.Column("prompt", sa.Text, nullable=False),
    sa.Column("model_version", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("detail", sa.Text, nullable=False),
    sa.Column("raised_at", sa.Double, nullable=False),
    sa.Column("reads", BIG_INTEGER, nullable=False),
    sa.Column("essays", BIG_INTEGER, nullable=False),
    sa.Column("acknowledged_at", sa.Double),
    sa.Column("acknowledged_by", sa.Text),
    sa.Column("note", sa.Text),
    # What the drift test found. `detail` is this text, followed by any diagnosis.
    sa.Column("finding", sa.Text, nullable=False, server_default=""),
    sa.Index("alarms_open", "acknowledged_at", "prompt"),
)
