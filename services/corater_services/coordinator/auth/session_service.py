"""Browser sessions. A session's cookie is a random secret, and the ledger stores only its hash."""

import hmac
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from corater_services.coordinator.auth import session_repository
from corater_services.coordinator.auth.key_service import ApiKeyService, hash_secret
from corater_services.coordinator.db import audit_log
from corater_services.coordinator.db.database import Database, Transaction
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.ratings import normalize_rater_name

SESSION_LIFETIME_SECONDS = 12 * 3600
_CSRF_MESSAGE = "form"
"""The message whose signature is a session's CSRF token."""


@dataclass(frozen=True)
class Session:
    """A browser that has signed in with an API key."""

    secret: str = field(repr=False)
    key: ApiKey

    @property
    def rater(self) -> str:
        """The name that the session's ratings are recorded under."""
        return self.key.name

    @property
    def csrf_token(self) -> str:
        return self.sign(_CSRF_MESSAGE)

    def is_valid_csrf_token(self, token: str) -> bool:
        """Return whether `token` is this session's CSRF token."""
        return self.is_valid_signature(_CSRF_MESSAGE, token)

    def sign(self, message: str) -> str:
        """Return the hex HMAC-SHA256 of `message`, keyed by the session's secret."""
        return hmac.new(self.secret.encode(), message.encode(), "sha256").hexdigest()

    def is_valid_signature(self, message: str, signature: str) -> bool:
        """Check in constant time whether `signature` is this session's signature of `message`."""
        return hmac.compare_digest(self.sign(message).encode(), signature.encode())


class SessionService:
    """Creates, finds and ends sessions."""

    def __init__(
        self,
        database: Database,
        keys: ApiKeyService,
        release_claims: Callable[[Transaction, str, str], None],
    ) -> None:
        """Create the service.

        Args:
            database: Stores the sessions.
            keys: Resolves a session's key.
            release_claims: Releases the claims made under a key id and a normalized rater
                name. It is called in the transaction that ends a session.
        """
        self._database = database
        self._keys = keys
        self._release_claims = release_claims

    @property
    def cookie_suffix(self) -> str:
        """A ledger-specific suffix for cookie names, since all ports of a host share cookies."""
        return hash_secret(self._database.ledger_id)[:8]

    def create_session(self, key: ApiKey) -> Session:
        """Sign `key` in, and record that in the audit log."""
        session = Session(secrets.token_urlsafe(32), key)
        with self._database.write() as tx:
            expires_at = tx.now + SESSION_LIFETIME_SECONDS
            session_repository.insert_session(tx, hash_secret(session.secret), key.id, expires_at)
            audit_log.record_action(tx, key.actor, "pages.signed_in")
        return session

    def end_session(self, session: Session) -> None:
        """Delete `session`, and release its rater's claims."""
        with self._database.write() as tx:
            session_repository.delete_session(tx, hash_secret(session.secret))
            self._release_claims(tx, session.key.id, normalize_rater_name(session.rater))

    def find_session(self, secret: str) -> Session | None:
        """Return the session that has `secret`, unless it has expired or its key is revoked."""
        with self._database.read() as connection:
            key_id = session_repository.find_key_id(connection, hash_secret(secret), time.time())
        for key in self._keys.list_keys():
            if key.id == key_id and key.revoked_at is None:
                return Session(secret, key)
        return None
