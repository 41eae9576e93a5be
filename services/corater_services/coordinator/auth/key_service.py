"""Creating, authenticating and revoking API keys."""

import hashlib
import logging
import os
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from corater_services.coordinator.auth import key_repository, permissions
from corater_services.coordinator.db import audit_log
from corater_services.coordinator.db.database import Database, Transaction
from corater_services.logs import log_event
from corater_services.schemas.auth import ApiKey, NewApiKey, Role
from corater_services.schemas.errors import ConflictError, NotFoundError, UnavailableError

_STARTUP_ACTOR = "start-up"

logger = logging.getLogger(__name__)


class ApiKeyService:
    """Manages API keys, and caches them all so that authenticating a request needs no query."""

    def __init__(
        self, database: Database, release_claims: Callable[[Transaction, str], None]
    ) -> None:
        """Create the service with an empty cache.

        Args:
            database: Stores the keys.
            release_claims: Releases the rating claims that were made under a key id. It is
                called in the transaction that revokes that key.
        """
        self._database = database
        self._release_claims = release_claims
        self._cache_lock = threading.Lock()
        self._cached_keys_by_digest: dict[str, ApiKey] | None = None

    def install_startup_keys(
        self, admin_secret: str | None, monitor_secret: str | None, admin_key_file: Path
    ) -> None:
        """Store the keys from the settings, and ensure that an admin key exists.

        Args:
            admin_secret: The admin secret from the settings, or None to read `admin_key_file`.
            monitor_secret: The monitor secret from the settings, or None.
            admin_key_file: Receives a new secret if there is no unlimited, unrevoked admin key.
        """
        with self._write_and_refresh_cache() as tx:
            if not admin_secret and admin_key_file.exists():
                admin_secret = admin_key_file.read_text().strip()
            if admin_secret:
                self._install_startup_key(tx, Role.ADMIN, admin_secret)
            stored_keys = key_repository.fetch_keys_by_digest(tx.connection).values()
            if not any(map(_is_active_unlimited_admin, stored_keys)):
                admin_secret = _generate_secret()
                _write_secret_file(admin_key_file, admin_secret)
                self._install_startup_key(tx, Role.ADMIN, admin_secret)
                log_event(logger, "admin_key.made", file=admin_key_file)
            if monitor_secret:
                self._install_startup_key(tx, Role.MONITOR, monitor_secret)

    def authenticate(self, secret: str) -> ApiKey | None:
        """Return the key that has `secret`, or None if there is none or it is revoked."""
        key = self._get_keys_by_digest().get(hash_secret(secret))
        return key if key and key.revoked_at is None else None

    def list_keys(self) -> list[ApiKey]:
        """Return every key, including revoked keys, oldest first."""
        return list(self._get_keys_by_digest().values())

    def create_key(
        self,
        name: str,
        role: Role,
        prompts: Sequence[str] | None = None,
        sittings: Sequence[str] | None = None,
        *,
        actor: str,
    ) -> NewApiKey:
        """Create a key, and return it with its secret, which is not stored.

        Args:
            name: The key's holder. On the pages, all keys with one name are one rater.
            role: Decides what the key may do. See `permissions`.
            prompts: The prompts to limit the key to, or None for all.
            sittings: The sittings to limit the key to, or None for all.
            actor: Who the audit log names as the key's creator.
        """
        secret = _generate_secret()
        with self._write_and_refresh_cache() as tx:
            key = ApiKey(
                id=secrets.token_hex(6),
                name=name,
                role=role,
                prompts=None if prompts is None else tuple(prompts),
                sittings=None if sittings is None else tuple(sittings),
                created_at=tx.now,
            )
            _store_key(tx, key, secret, actor)
        return NewApiKey(**vars(key), key=secret)

    def revoke_key(self, key_id: str, *, actor: str) -> ApiKey:
        """Revoke the key `key_id` on behalf of `actor`, unless it is revoked already.

        Raises:
            NotFoundError: No key has that id.
            ConflictError: The key is the last admin key without limits.
        """
        with self._write_and_refresh_cache() as tx:
            stored_keys = key_repository.fetch_keys_by_digest(tx.connection).values()
            keys_by_id = {key.id: key for key in stored_keys}
            if key_id not in keys_by_id:
                raise NotFoundError(
                    f"There is no key with the id {key_id!r}. List the keys to find it."
                )
            if [key.id for key in stored_keys if _is_active_unlimited_admin(key)] == [key_id]:
                raise ConflictError(
                    "This is the last admin key without limits. Create another first."
                )
            key = keys_by_id[key_id]
            return key if key.revoked_at else self._revoke(tx, key, actor)

    def _install_startup_key(self, tx: Transaction, role: Role, secret: str) -> None:
        """Store a key for `secret`, and revoke any earlier start-up key of `role`.

        A start-up key's id starts with its role. A secret that has been revoked stays revoked.
        """
        keys_by_digest = key_repository.fetch_keys_by_digest(tx.connection)
        if existing_key := keys_by_digest.get(hash_secret(secret)):
            if existing_key.revoked_at:
                log_event(
                    logger, "key.stays_revoked", logging.WARNING, role=role, key=existing_key.id
                )
            return
        for key in keys_by_digest.values():
            if key.id.startswith(role) and key.revoked_at is None:
                self._revoke(tx, key, _STARTUP_ACTOR)
        new_key = ApiKey(
            id=f"{role}-{secrets.token_hex(4)}", name=role, role=role, created_at=tx.now
        )
        _store_key(tx, new_key, secret, _STARTUP_ACTOR)

    def _revoke(self, tx: Transaction, key: ApiKey, actor: str) -> ApiKey:
        key_repository.revoke_key(tx, key.id)
        self._release_claims(tx, key.id)
        audit_log.record_action(tx, actor, "key.revoked", key=key.actor)
        return key.model_copy(update={"revoked_at": tx.now})

    def _get_keys_by_digest(self) -> dict[str, ApiKey]:
        with self._cache_lock:
            if self._cached_keys_by_digest is None:
                with self._database.read() as connection:
                    self._cached_keys_by_digest = key_repository.fetch_keys_by_digest(connection)
            return self._cached_keys_by_digest

    @contextmanager
    def _write_and_refresh_cache(self) -> Iterator[Transaction]:
        try:
            with self._database.write() as tx:
                yield tx
        finally:  # even a commit that raised may have succeeded
            with self._cache_lock:
                self._cached_keys_by_digest = None
            # Refill the cache now, so that keys still authenticate if the database goes down later.
            with suppress(UnavailableError):
                self._get_keys_by_digest()


def hash_secret(secret: str) -> str:
    """Return the hex SHA-256 of `secret`. Secrets are random, so a fast unsalted hash suffices."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _store_key(tx: Transaction, key: ApiKey, secret: str, actor: str) -> None:
    key_repository.insert_key(tx, key, hash_secret(secret))
    access_fields = key.model_dump(include={"role", "prompts", "sittings"})
    audit_log.record_action(tx, actor, "key.created", key=key.actor, **access_fields)


def _is_active_unlimited_admin(key: ApiKey) -> bool:
    return permissions.can_manage_service(key) and key.revoked_at is None


def _generate_secret() -> str:
    return f"crk_{secrets.token_urlsafe(32)}"


def _write_secret_file(path: Path, secret: str) -> None:
    """Write `secret` to a new file at `path` with mode 0600, and fsync it."""
    path.unlink(missing_ok=True)
    with os.fdopen(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600), "w") as file:
        file.write(secret + "\n")
        file.flush()
        os.fsync(file.fileno())
