"""Queries of the audit log, which join the essays to limit an API key to its sittings."""

import sqlalchemy as sa

from corater_services.coordinator.db.tables import trail
from corater_services.coordinator.essays.tables import essays
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.essays import AuditEntry


def list_entries(
    connection: sa.Connection,
    *,
    after: int = 0,
    limit: int = 1000,
    key: ApiKey | None = None,
    essay_id: str | None = None,
) -> list[AuditEntry]:
    """List audit entries, oldest first.

    Args:
        connection: The connection to read from.
        after: Start after the entry with this number.
        limit: The maximum number of entries.
        key: If given, return only the entries of this key's prompts and sittings.
        essay_id: If given, return only the entries about this essay.
    """
    query = trail.select().where(trail.c.number > after).order_by(trail.c.number).limit(limit)
    if key and key.prompts is not None:
        query = query.where(trail.c.prompt.in_(key.prompts))
    if key and key.sittings is not None:
        has_visible_essay = sa.exists().where(
            essays.c.id == trail.c.essay_id, essays.c.sitting.in_(key.sittings)
        )
        query = query.where(trail.c.sitting.in_(key.sittings) | has_visible_essay)
    if essay_id is not None:
        query = query.where(trail.c.essay_id == essay_id)
    return [AuditEntry(**row) for row in connection.execute(query).mappings()]
