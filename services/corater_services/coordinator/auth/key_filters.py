"""A key's limits to some prompts and sittings, as SQL conditions."""

import sqlalchemy as sa

from corater_services.schemas.auth import ApiKey


def build_access_conditions(
    table: sa.Table, key: ApiKey, prompt: str | None = None
) -> list[sa.ColumnElement[bool]]:
    """Build the SQL equivalent of `ApiKey.can_access_essay`.

    Args:
        table: A table that has the columns `prompt` and `sitting`.
        key: The key whose limits the rows must be within.
        prompt: If not None, the only prompt to select.

    Returns:
        Conditions that must all hold. The list is empty if there are no limits.
    """
    limits = (
        (table.c.prompt, key.prompts),
        (table.c.sitting, key.sittings),
        (table.c.prompt, None if prompt is None else [prompt]),
    )
    return [column.in_(names) for column, names in limits if names is not None]
