"""SQL for API keys, which are stored by the hash of their secret."""

import sqlalchemy as sa

from corater_services.coordinator.auth.tables import keys
from corater_services.coordinator.db.database import Transaction
from corater_services.schemas.auth import ApiKey


def insert_key(tx: Transaction, key: ApiKey, digest: str) -> None:
    """Store `key` in `tx`, with the hex SHA-256 `digest` of its secret."""
    tx.connection.execute(keys.insert(), key.model_dump(mode="json") | {"digest": digest})


def revoke_key(tx: Transaction, key_id: str) -> None:
    """Mark the key `key_id` as revoked at the time of `tx`."""
    tx.connection.execute(keys.update().where(keys.c.id == key_id).values(revoked_at=tx.now))


def fetch_keys_by_digest(connection: sa.Connection) -> dict[str, ApiKey]:
    """Read from `connection` every key, including revoked keys, oldest first."""
    rows = connection.execute(keys.select().order_by(keys.c.created_at)).mappings()
    return {
        row["digest"]: ApiKey(**{name: row[name] for name in ApiKey.model_fields}) for row in rows
    }
