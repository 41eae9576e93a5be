"""The tables of models and prompts."""

import sqlalchemy as sa

from corater_services.coordinator.db.tables import BIG_INTEGER, build_flag_column, metadata

descriptions = sa.Table(
    "descriptions",
    metadata,
    sa.Column("prompt", sa.Text, primary_key=True),
    sa.Column("description", sa.Text, nullable=False),  # JSON: `PromptDescription`
)

models = sa.Table(
    "models",
    metadata,
    sa.Column("version", sa.Text, primary_key=True),
    sa.Column("info", sa.Text, nullable=False),  # JSON: `ModelInfo`
    sa.Column("data", sa.LargeBinary, nullable=False),
)

prompts = sa.Table(
    "prompts",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("active", sa.Text, nullable=False),
    sa.Column("previous", sa.Text),
    sa.Column("shadow", sa.Text),
)

activations = sa.Table(
    "activations",
    metadata,
    sa.Column("number", BIG_INTEGER, primary_key=True),
    sa.Column("prompt", sa.Text, nullable=False),
    sa.Column("version", sa.Text, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("forced", sa.Boolean, nullable=False),
    sa.Column("reason", sa.Text),
    sa.Column("rolled_back", sa.Boolean, nullable=False),
    # Whether the model releases scores on this prompt even if it fails acceptance.
    build_flag_column("waives_acceptance"),
)

shadows = sa.Table(
    "shadows",
    metadata,
    sa.Column("essay", BIG_INTEGER, primary_key=True, autoincrement=False),
    sa.Column("model_version", sa.Text, primary_key=True),
    sa.Column("prompt", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("machine_score", sa.Double),
    sa.Index("shadows_prompt", "prompt", "model_version", "essay"),
)
