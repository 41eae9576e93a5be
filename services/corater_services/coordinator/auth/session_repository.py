"""SQL for browser sessions, which are stored by the hash of their cookie."""

import sqlalchemy as sa

from corater_services.coordinator.auth.tables import sessions
from corater_services.coordinator.db.database import Transaction


def insert_session(tx: Transaction, digest: str, key_id: str, expires_at: float) -> None:
    """Store a session, and delete all expired sessions.

    Args:
        tx: The transaction to write in.
        digest: The hex SHA-256 of the session's secret.
        key_id: The id of the key that signed in.
        expires_at: When the session ends, in seconds since the epoch.
    """
    tx.connection.execute(sessions.delete().where(sessions.c.expires_at <= tx.now))
    row = {"digest": digest, "key": key_id, "expires_at": expires_at}
    tx.connection.execute(sessions.insert(), row)


def find_key_id(connection: sa.Connection, digest: str, now: float) -> str | None:
    """Read from `connection` the key id of session `digest`, or None if expired by `now`."""
    conditions = sessions.c.digest == digest, sessions.c.expires_at > now
    key_id: str | None = connection.scalar(sa.select(sessions.c.key).where(*conditions))
    return key_id


def delete_session(tx: Transaction, digest: str) -> None:
    """Delete in `tx` the session whose secret has the hash `digest`."""
    tx.connection.execute(sessions.delete().where(sessions.c.digest == digest))
