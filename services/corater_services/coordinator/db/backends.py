"""The differences between SQLite and PostgreSQL.

They are connecting, the leader's lock, detecting a restored copy, and scrubbing erased rows.
"""

import fcntl
import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, override

import pydantic_core
import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from corater.errors import InputError
from corater_services.coordinator.db.bulk import serialize_json
from corater_services.coordinator.db.tables import origin
lazy from corater_services.coordinator.db.pg_connection import TimedConnection

_ADVISORY_LOCK_ID = 0x636F7261746572  # "corater"
_WRITER_APPLICATION_NAME = "corater writer"
_PING_INTERVAL_SECONDS = 0.5
_PING_TIMEOUT_SECONDS = 5
"""A PostgreSQL server that has answered no ping for this long counts as down."""
_STATEMENT_TIMEOUT_SECONDS = 60
_LOCK_TIMEOUT_SECONDS = 10
"""PostgreSQL releases the lock of a coordinator that has sent no ping for this long."""
_PING = sa.text("SELECT 1")
_SET_IDLE_TIMEOUT = sa.text(  # a no-op before PostgreSQL 14, which `migrate` rejects
    f"SELECT set_config(name, '{_LOCK_TIMEOUT_SECONDS}s', false) FROM pg_settings "
    "WHERE name = 'idle_session_timeout'"
)
_TERMINATE_WRITERS = sa.text(
    "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity "
    "WHERE datname = current_database() AND usename = current_user "
    f"AND application_name = '{_WRITER_APPLICATION_NAME}' AND xact_start IS NOT NULL"
)


class Backend(ABC):
    """A writing and a reading engine for one database, and its dialect's operations."""

    outage_cause: str | None = None
    """The connection error that made the server unreachable, or None if no outage is known."""
    was_interrupted = False
    """Set when the connections were dropped, so the server may have crashed."""

    def __init__(self, url: sa.URL, **connect_args: Any) -> None:
        """Create the engines for `url`, passing `connect_args` to the driver."""
        options: dict[str, Any] = {
            "connect_args": connect_args,
            "hide_parameters": True,
            "json_serializer": serialize_json,
            "json_deserializer": pydantic_core.from_json,
        }
        self.write_engine = sa.create_engine(url, pool_size=1, **options)
        self.read_engine = sa.create_engine(
            url, isolation_level="AUTOCOMMIT", pool_size=8, max_overflow=48, **options
        )

    @abstractmethod
    def try_acquire_lock(self) -> bool:
        """Acquire the leader's lock without waiting. Return whether this process holds it."""

    @abstractmethod
    def is_original(self, connection: sa.Connection, term: int, commit_count: int) -> bool:
        """Return False if the database is detectably a copy, such as a restored backup.

        This only drives the rewind alert. A storage snapshot passes the check, so the feed does
        not rely on it: see `revision_gaps`.

        Args:
            connection: A connection to the database to check.
            term: The `term` in its head row.
            commit_count: The `commits` in its head row.
        """

    @abstractmethod
    def mark_original(self, connection: sa.Connection) -> None:
        """Write, on `connection`, a marker that a copy of the database cannot reproduce."""

    def record_commit(self, term: int, commit_count: int) -> None:  # noqa: B027
        """Record the head row's `term` and `commit_count` after a commit, for `is_original`."""

    def evict_writers(self) -> None:  # noqa: B027
        """Terminate transactions that dead writers left open. The caller must hold the lock."""

    def reset_connections(self) -> None:  # noqa: B027
        """Drop every connection and the lock, since the address may now lead to another server."""

    @contextmanager
    def disable_statement_timeout(self) -> Iterator[None]:
        """Let this thread's statements run without a timeout, while the server answers pings."""
        yield

    @abstractmethod
    def scrub(self) -> bool:
        """Drop the old versions of erased rows. Return False if a running query prevents it."""

    def close(self) -> None:
        self.write_engine.dispose()
        self.read_engine.dispose()


class SqliteBackend(Backend):
    """A SQLite file, with a lock file in the same directory that also records the last commit."""

    def __init__(self, url: sa.URL) -> None:
        """Open the file that `url` names, and create it if it is missing."""
        if url.database in (None, "", ":memory:"):
            raise InputError("The ledger must be a file, such as sqlite:///ledger.sqlite3.")
        self.path = Path(str(url.database)).resolve()
        # SQLite gives its other files the mode of this one. An existing file is not opened here:
        # closing it would drop the POSIX locks of this process's connections.
        if not self.path.exists():
            self.path.touch(0o600)
        self._lock_descriptor = os.open(f"{self.path}.lock", os.O_CREAT | os.O_RDWR, 0o600)
        super().__init__(url, timeout=5)
        for engine in (self.write_engine, self.read_engine):
            sa.event.listen(engine, "connect", self._configure_connection)
        # The driver would not begin a transaction before DDL, and a migration must be atomic.
        sa.event.listen(
            self.write_engine,
            "begin",
            lambda connection: connection.exec_driver_sql("BEGIN IMMEDIATE"),
        )

    @staticmethod
    def _configure_connection(connection: Any, _record: object) -> None:
        connection.isolation_level = None
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "secure_delete=ON"):
            connection.execute(f"PRAGMA {pragma}")

    @override
    def try_acquire_lock(self) -> bool:
        try:
            fcntl.flock(self._lock_descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    @override
    def is_original(self, connection: sa.Connection, term: int, commit_count: int) -> bool:
        # A copy has another inode, or lacks the last commit that the lock file records. That
        # record is 40 bytes: `term`, then `commit_count`, each zero-padded to 20 digits.
        last_commit = os.pread(self._lock_descriptor, 40, 0)
        is_same_file = connection.scalar(origin.select()) == str(self.path.stat().st_ino)
        return is_same_file and (
            b"%020d" % term <= last_commit <= b"%020d%020d" % (term, commit_count)
        )

    @override
    def mark_original(self, connection: sa.Connection) -> None:
        connection.execute(origin.delete())
        connection.execute(origin.insert(), {"mark": str(self.path.stat().st_ino)})

    @override
    def record_commit(self, term: int, commit_count: int) -> None:
        with suppress(OSError):  # a full disk
            os.pwrite(self._lock_descriptor, b"%020d%020d" % (term, commit_count), 0)

    @override
    def scrub(self) -> bool:
        with self.read_engine.connect() as connection:
            # The checkpoint blocks writers, so it must not wait for a long read such as a backup.
            connection.exec_driver_sql("PRAGMA busy_timeout=250")  # milliseconds
            try:
                return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            finally:
                connection.exec_driver_sql("PRAGMA busy_timeout=5000")  # as set in `__init__`

    @override
    def close(self) -> None:
        super().close()
        os.close(self._lock_descriptor)


class PostgresBackend(Backend):
    """A PostgreSQL database, with one session that is pinged and holds an advisory lock."""

    def __init__(self, url: sa.URL) -> None:
        """Start pinging the server at `url`."""
        if find_spec("psycopg") is None:
            raise InputError("PostgreSQL needs its driver: install corater with [postgres].")
        super().__init__(
            url.set(drivername="postgresql+psycopg"),
            client_encoding="utf8",  # else a SQL_ASCII database sends bytes for text
            connect_timeout=5,
            tcp_user_timeout=15_000,  # milliseconds; the other values are seconds
            keepalives_idle=5,
            keepalives_interval=2,
        )
        for engine, application_name in (
            (self.write_engine, _WRITER_APPLICATION_NAME),
            (self.read_engine, "corater"),
        ):
            sa.event.listen(engine, "do_connect", partial(self._connect, application_name))
        self._session: sa.Connection | None = None
        self._session_mutex = threading.RLock()
        self._holds_lock = False
        self._last_response_time = -float("inf")
        self._thread_state = threading.local()
        self._close_event = threading.Event()
        # A separate thread pings, so that a long migration or start-up does not lose the lock.
        threading.Thread(target=self._ping_until_closed, name="corater-ping", daemon=True).start()

    @override
    def try_acquire_lock(self) -> bool:
        with self._session_mutex:
            if not self._holds_lock:
                lock_query = sa.func.pg_try_advisory_lock(_ADVISORY_LOCK_ID).select()
                self._holds_lock = bool(self._query_in_session(lock_query))
            return self._holds_lock

    @override
    def is_original(self, connection: sa.Connection, term: int, commit_count: int) -> bool:
        # The table is unlogged, so it is empty in a base backup, on a replica and after a crash.
        # Its row holds the id of the transaction that wrote it, which a restored dump's does not.
        return bool(connection.exec_driver_sql("SELECT mark = xmin::text FROM origin").scalar())

    @override
    def mark_original(self, connection: sa.Connection) -> None:
        connection.execute(origin.delete())
        connection.exec_driver_sql("INSERT INTO origin VALUES (pg_current_xact_id()::xid::text)")

    @override
    def evict_writers(self) -> None:
        self._query_in_session(_TERMINATE_WRITERS)

    @override
    def reset_connections(self) -> None:
        self.was_interrupted = True
        self._close_session()
        super().close()

    @override
    @contextmanager
    def disable_statement_timeout(self) -> Iterator[None]:
        self._thread_state.timeout_disabled = True
        try:
            yield
        finally:
            self._thread_state.timeout_disabled = False

    @override
    def scrub(self) -> bool:
        with self.read_engine.connect() as connection:
            connection.exec_driver_sql("VACUUM (SKIP_LOCKED, TRUNCATE false) texts")
        return True

    @override
    def close(self) -> None:
        self._close_event.set()
        self.reset_connections()

    def _connect(
        self, application_name: str, _dialect: Any, _record: Any, args: Any, options: Any
    ) -> Any:
        connection = TimedConnection.connect(
            *args, **options | {"application_name": application_name}
        )
        connection.has_timed_out = self._has_timed_out
        return connection

    def _has_timed_out(self, elapsed_seconds: float) -> bool:
        if elapsed_seconds > _STATEMENT_TIMEOUT_SECONDS and not getattr(
            self._thread_state, "timeout_disabled", False
        ):
            return True
        seconds_without_response = min(elapsed_seconds, time.monotonic() - self._last_response_time)
        return seconds_without_response > _PING_TIMEOUT_SECONDS

    def _ping_until_closed(self) -> None:
        while not self._close_event.wait(_PING_INTERVAL_SECONDS):
            with self._session_mutex, suppress(SQLAlchemyError):
                if not self._close_event.is_set():
                    self._query_in_session(_PING)

    def _query_in_session(self, query: sa.Executable) -> Any:
        """Run `query` in the advisory lock's session. An error drops the session and lock."""
        with self._session_mutex:
            is_new_session = self._session is None
            try:
                if self._session is None:
                    self._session = self.read_engine.connect()
                    self._session.execute(_SET_IDLE_TIMEOUT)
                result = self._session.scalar(query)
            except DBAPIError as error:
                # An existing session can also end while its server is healthy.
                seconds_without_response = time.monotonic() - self._last_response_time
                if is_new_session or seconds_without_response > _PING_TIMEOUT_SECONDS:
                    self.outage_cause = describe_error(error)
                self.reset_connections()
                raise
            self.outage_cause, self._last_response_time = None, time.monotonic()
            return result

    def _close_session(self) -> None:
        with self._session_mutex:
            if self._session is not None:
                self._session.invalidate()  # a pooled connection would keep the advisory lock
                self._session.close()
            self._session, self._holds_lock = None, False


_BACKENDS: frozendict[str, Callable[[sa.URL], Backend]] = frozendict(
    sqlite=SqliteBackend, postgresql=PostgresBackend, postgres=PostgresBackend
)


def describe_error(error: DBAPIError) -> str:
    """Return the first line of the driver's message in `error`. Later lines may quote a row."""
    return str(error.orig).partition("\n")[0]


def create_backend(url: str) -> Backend:
    """Create the backend for a database `url`, or raise `InputError` if it is unsupported."""
    try:
        parsed_url = sa.make_url(url)
        backend_class = _BACKENDS[parsed_url.get_backend_name()]
    except ArgumentError, KeyError, ValueError:
        raise InputError(
            "The database URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE."
        ) from None
    return backend_class(parsed_url)
