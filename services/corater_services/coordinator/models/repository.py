"""SQL for stored models, their activations, and which of them scores each prompt."""

from typing import NamedTuple

import sqlalchemy as sa

from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.models.tables import activations, models, prompts
from corater_services.schemas.models import Activation, ModelInfo


class PromptModels(NamedTuple):
    """The model versions assigned to one prompt."""

    prompt: str
    active_version: str
    previous_version: str | None
    """The version that was active before the current one."""
    shadow_version: str | None


_SELECT_PROMPT_MODELS = prompts.select().order_by(prompts.c.name)


def insert_model(tx: Transaction, info: ModelInfo, model_bytes: bytes) -> None:
    """Store in `tx` a model file's content `model_bytes`, with its summary `info`."""
    row = {"version": info.version, "info": info.model_dump_json(), "data": model_bytes}
    tx.connection.execute(models.insert(), row)


def load_model_bytes(connection: sa.Connection, version: str) -> bytes | None:
    """Read from `connection` the file of model `version`, if it is stored."""
    query = sa.select(models.c.data).where(models.c.version == version)
    model_bytes: bytes | None = connection.scalar(query)
    return model_bytes


def list_model_infos(connection: sa.Connection, version: str | None = None) -> list[ModelInfo]:
    """Read from `connection` the summaries of all models, newest first, or of `version`."""
    query = sa.select(models.c.info)
    if version is not None:
        query = query.where(models.c.version == version)
    model_infos = map(ModelInfo.model_validate_json, connection.scalars(query))
    return sorted(model_infos, key=lambda info: -info.uploaded_at)


def list_versions(connection: sa.Connection) -> list[str]:
    """Read from `connection` the versions of all stored models."""
    return list(connection.scalars(sa.select(models.c.version)))


def load_prompt_models(connection: sa.Connection) -> dict[str, PromptModels]:
    """Read from `connection` the versions of each prompt that has a model, by its name."""
    return {row[0]: PromptModels(*row) for row in connection.execute(_SELECT_PROMPT_MODELS).all()}


def save_prompt_models(tx: Transaction, prompt_models: PromptModels) -> None:
    """Replace a prompt's assigned versions with `prompt_models`, in `tx`."""
    tx.connection.execute(prompts.delete().where(prompts.c.name == prompt_models.prompt))
    row = {
        "name": prompt_models.prompt,
        "active": prompt_models.active_version,
        "previous": prompt_models.previous_version,
        "shadow": prompt_models.shadow_version,
    }
    tx.connection.execute(prompts.insert(), row)


def record_activation(tx: Transaction, prompt: str, activation: Activation) -> None:
    """Append `activation` to the history of `prompt`, in `tx`. If forced, it waives acceptance."""
    row = {"prompt": prompt, "waives_acceptance": activation.forced, **activation.model_dump()}
    tx.connection.execute(activations.insert(), row)


def mark_last_activation_rolled_back(tx: Transaction, prompt: str) -> None:
    """Set `rolled_back`, in `tx`, on the latest activation of `prompt` where it is false."""
    latest_number = sa.select(sa.func.max(activations.c.number)).where(
        activations.c.prompt == prompt, ~activations.c.rolled_back
    )
    update = activations.update().where(activations.c.number == latest_number.scalar_subquery())
    tx.connection.execute(update.values(rolled_back=True))


def list_activations(connection: sa.Connection, prompt: str) -> list[Activation]:
    """Read from `connection` the activations of `prompt`, newest first."""
    query = (
        sa.select(*activations.c["version", "at", "actor", "forced", "reason", "rolled_back"])
        .where(activations.c.prompt == prompt)
        .order_by(activations.c.number.desc())
    )
    return [Activation(**row) for row in connection.execute(query).mappings()]


def has_acceptance_waiver(connection: sa.Connection, prompt: str, version: str) -> bool:
    """Read from `connection` whether an activation of `version` on `prompt` waived acceptance.

    A rollback does not withdraw a waiver.
    """
    has_waiver = sa.exists().where(
        activations.c.prompt == prompt,
        activations.c.version == version,
        activations.c.waives_acceptance,
    )
    return bool(connection.scalar(sa.select(has_waiver)))
