"""Write the audit log, which records who did what in the transaction that did it."""

from collections.abc import Collection, Mapping, Sequence

import sqlalchemy as sa

from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.db.tables import trail


def record_action(
    tx: Transaction,
    actor: str,
    action: str,
    prompt: str | None = None,
    essay_id: str | None = None,
    **detail: object,
) -> None:
    """Add one entry to the audit log.

    Args:
        tx: The transaction that performs the action.
        actor: Who acted, usually `ApiKey.actor`.
        action: The stable name of the action, such as "essay.erased".
        prompt: The prompt that the action concerns, if any.
        essay_id: The essay that the action concerns, if any.
        **detail: Further values, stored as JSON.
    """
    record_actions(tx, actor, action, [(prompt, essay_id, detail)])


def record_actions(
    tx: Transaction,
    actor: str,
    action: str,
    entries: Sequence[tuple[str | None, str | None, Mapping[str, object]]],
) -> None:
    """Record in `tx` that `actor` performed `action` once for each of `entries`.

    An entry is a tuple of the prompt, the essay id and the details.
    """
    common_columns = {"at": tx.now, "actor": actor, "action": action}
    if entries:
        rows = [
            common_columns | {"prompt": prompt, "essay_id": essay_id, "detail": detail}
            for prompt, essay_id, detail in entries
        ]
        tx.connection.execute(trail.insert(), rows)


def record_sitting_action(
    tx: Transaction, actor: str, action: str, sitting: str, **detail: object
) -> None:
    """Record in `tx` that `actor` performed `action` on a whole `sitting`, with its `detail`."""
    row = {"at": tx.now, "actor": actor, "action": action, "sitting": sitting, "detail": detail}
    tx.connection.execute(trail.insert(), row)


def erase_reasons(tx: Transaction, essay_ids: Collection[str]) -> None:
    """Remove, in `tx`, the `reason` key from the detail of each entry about `essay_ids`."""
    query = sa.select(trail.c.number, trail.c.detail).where(trail.c.essay_id.in_(essay_ids))
    for entry_number, detail in tx.connection.execute(query).all():
        if detail.pop("reason", None):
            tx.connection.execute(
                trail.update().where(trail.c.number == entry_number), {"detail": detail}
            )
