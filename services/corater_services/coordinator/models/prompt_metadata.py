"""SQL for the descriptions that admins give prompts. A described prompt needs no model."""

import sqlalchemy as sa

from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.models.tables import descriptions
from corater_services.schemas.ratings import PromptDescription

_SELECT_DESCRIPTION = sa.select(descriptions.c.description).where(
    descriptions.c.prompt == sa.bindparam("prompt")
)


def list_described_prompts(connection: sa.Connection) -> list[str]:
    """Read from `connection` the names of the prompts that have a description."""
    return list(connection.scalars(sa.select(descriptions.c.prompt)))


def find_description(connection: sa.Connection, prompt: str) -> PromptDescription | None:
    """Read from `connection` the description of `prompt`, if it has one."""
    description_json = connection.scalar(_SELECT_DESCRIPTION, {"prompt": prompt})
    return (
        None
        if description_json is None
        else PromptDescription.model_validate_json(description_json)
    )


def save_description(tx: Transaction, prompt: str, description: PromptDescription) -> None:
    """Replace the description of `prompt` with `description`, in `tx`."""
    tx.connection.execute(descriptions.delete().where(descriptions.c.prompt == prompt))
    row = {"prompt": prompt, "description": description.model_dump_json()}
    tx.connection.execute(descriptions.insert(), row)
