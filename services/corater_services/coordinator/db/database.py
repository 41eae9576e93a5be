"""The database that stores the ledger, and the transaction that every change goes through."""

import logging
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import DatabaseError, DBAPIError, InterfaceError, OperationalError

from corater.errors import InputError
from corater_services.coordinator.db import backends, migrate, revision_gaps
from corater_services.coordinator.db.revision_gaps import RevisionGap
from corater_services.coordinator.db.tables import head, write_probe
from corater_services.logs import log_event
from corater_services.schemas.errors import StandbyError, UnavailableError

type Connection = sa.Connection
"""Lets a service pass a connection to a repository without importing SQLAlchemy."""

_SELECT_HEAD = sa.select(head.c.term, head.c.commits, head.c.revision, head.c.serial, head.c.queued)
_LOCK_HEAD = _SELECT_HEAD.with_for_update()
_UPDATE_HEAD = head.update()
_READ_ONLY_SQLSTATE = "25006"  # PostgreSQL's read_only_sql_transaction, as on a replica
_PROBE_INTERVAL_SECONDS = 3
"""After this long without a commit, a small write tests the database."""
_SMALL_PROBE_BYTES, _LARGE_PROBE_BYTES = 8, 2**20
_WRITE_TIMEOUT_SECONDS = 10
"""Writers stop waiting for the write lock once its holder has had it for this long."""

logger = logging.getLogger(__name__)


@dataclass
class Transaction:
    """A write transaction, with the head row's counters, which are saved when it commits."""

    connection: sa.Connection
    now: float
    """The transaction's timestamp, in seconds since the epoch."""
    revision_floor: int
    """This coordinator allocates only revisions above this value. See `revision_gaps`."""
    revision: int
    """The last revision allocated."""
    serial: int
    """The last essay number or job id allocated."""
    queued_count: int
    """The number of essays whose status is `queued`."""
    changed_essay_prompts: dict[str, str] = field(default_factory=dict)
    """The prompt of each essay whose outcome this transaction changed, by essay id."""
    has_new_jobs: bool = False
    callbacks: list[Callable[[], object]] = field(default_factory=list)

    def allocate_revision(self) -> int:
        """Allocate the next revision, first recording any gap up to `revision_floor`."""
        if self.revision < self.revision_floor:
            revision_gaps.insert_gap(
                self.connection, RevisionGap(self.revision, self.revision_floor)
            )
            self.revision = self.revision_floor
        self.revision += 1
        return self.revision

    def allocate_serial(self) -> int:
        """Allocate the next essay number or job id."""
        self.serial += 1
        return self.serial

    def call_after_commit(self, callback: Callable[[], object]) -> None:
        """Call `callback` once this transaction has committed."""
        self.callbacks.append(callback)


class Database:
    """The ledger's database. Writers lock the head row, so revisions rise in commit order.

    Every write first checks that no other coordinator has taken over, and that the ledger has not
    been rewound to an earlier state, as it can be by a failover or a restore. A term is the
    period in which one coordinator leads.
    """

    def __init__(self, url: str) -> None:
        """Prepare to use the database at `url`. Nothing can be written before `try_take_over`."""
        self._backend = backends.create_backend(url)
        self._write_lock = threading.Lock()
        self._last_lock_time = self._last_commit_time = time.monotonic()
        self._term: int | None = None
        self._revision_floor = 0
        self._max_seen_commit_count = self._max_seen_revision = 0
        self._revision_lock = threading.Lock()
        self._write_failure: str | None = None
        self.ledger_id = ""
        """The ledger's unique id, once this process has taken over."""
        self.queued_count = 0
        """The number of queued essays at the last commit."""
        self.commit_listeners: list[Callable[[Transaction], None]] = []
        """Called after each commit."""

    @property
    def write_failure(self) -> str | None:
        """Why the database does not accept writes, as far as is known without a query."""
        outage_cause = self._backend.outage_cause
        return self._write_failure or (outage_cause and _format_outage(outage_cause))

    def try_take_over(self) -> bool:
        """Become the only writer and migrate the schema. Return False if another process leads."""
        try:
            with self._record_write_failure():
                if not self._backend.try_acquire_lock():
                    self._write_failure = None
                    return False
                with self._hold_write_lock(), self._backend.disable_statement_timeout():
                    self._begin_term()
        except DatabaseError as error:
            raise InputError(
                f"The database cannot be used as a ledger ({backends.describe_error(error)}). "
                "Give corater an empty one of its own, or restore a backup."
            ) from None
        return True

    def verify_leadership(self) -> bool:
        """Return False if another coordinator has taken over, or if the ledger was rewound.

        Raises:
            UnavailableError: The database does not accept writes.
        """
        try:
            with self._record_write_failure(DBAPIError):
                if not self._backend.try_acquire_lock():
                    return False
                with self.read() as connection:
                    self._read_head(connection, _SELECT_HEAD)
                is_idle = time.monotonic() > self._last_commit_time + _PROBE_INTERVAL_SECONDS
                if is_idle or self._write_failure or self._backend.was_interrupted:
                    self._probe_writes()
        except StandbyError:
            return False
        return True

    def read_revision(self) -> int:
        """Read the last committed revision."""
        with self.read() as connection:
            revision = int(connection.execute(_SELECT_HEAD).one().revision)
        self.observe_revision(revision)
        return revision

    def observe_revision(self, revision: int) -> None:
        """Remember that `revision` exists, since its commit's acknowledgement may never arrive."""
        with self._revision_lock:
            self._max_seen_revision = max(self._max_seen_revision, revision)

    def record_rewind(self, last_valid_revision: int) -> RevisionGap:
        """Record that the gap after `last_valid_revision` holds lost changes, and return it."""
        with self.write() as tx:
            gap = revision_gaps.get_gap_after(tx.connection, last_valid_revision)
            revision_gaps.mark_rewind(tx.connection, gap)
        _log_rewind(gap)
        return gap

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """Yield a connection in autocommit mode. Raise `UnavailableError` during an outage."""
        with self._translate_outages():
            self._require_reachable()
            with self._backend.read_engine.connect() as connection:
                yield connection

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """Yield a transaction and commit it, then call its callbacks and the commit listeners.

        Raises:
            StandbyError: This process does not lead.
            UnavailableError: The database does not accept writes.
        """
        with self._record_write_failure(), self._hold_write_lock():
            with self._backend.write_engine.begin() as connection:
                term, commit_count, *counters = self._read_head(connection, _LOCK_HEAD)
                tx = Transaction(connection, time.time(), self._revision_floor, *counters)
                yield tx
                head_values = {
                    "revision": tx.revision,
                    "serial": tx.serial,
                    "queued": tx.queued_count,
                }
                connection.execute(_UPDATE_HEAD, head_values | {"commits": commit_count + 1})
            self._record_commit(term, commit_count + 1, tx.revision, tx.queued_count)
        for callback in tx.callbacks:
            callback()
        for listener in self.commit_listeners:
            listener(tx)

    def scrub(self) -> bool:
        """Remove leftover copies of erased text. Return False if it must be retried."""
        with self._translate_outages(), self._backend.disable_statement_timeout():
            self._require_reachable()
            return self._backend.scrub()

    def close(self) -> None:
        self._backend.close()

    def _begin_term(self) -> None:
        self._backend.evict_writers()
        with self._backend.write_engine.begin() as connection:
            migrate.upgrade_schema(connection)
            row, gap = connection.execute(head.select().with_for_update()).one(), None
            if row.ledger != self.ledger_id:  # the maxima seen so far belong to another ledger
                self._max_seen_commit_count = self._max_seen_revision = 0
            is_behind = (
                row.commits < self._max_seen_commit_count or row.revision < self._max_seen_revision
            )
            # A ledger with no commits is new, or comes from a release that did not mark it.
            is_copy = row.commits and not self._backend.is_original(
                connection, row.term, row.commits
            )
            revision, is_new = row.revision, row.term == 0 and not is_behind
            max_revision = max(revision, self._max_seen_revision)
            revision_floor = 0 if is_new else revision_gaps.compute_revision_floor(max_revision)
            if is_behind or is_copy:
                gap, revision = RevisionGap(revision, revision_floor), revision_floor
                revision_gaps.insert_gap(connection, gap)
                revision_gaps.mark_rewind(connection, gap)
            self._backend.mark_original(connection)
            # 62 random bits fit a signed 64-bit column.
            term, commit_count = secrets.randbits(62), row.commits + 1
            connection.execute(
                _UPDATE_HEAD, {"term": term, "commits": commit_count, "revision": revision}
            )
        self._record_commit(term, commit_count, revision, row.queued)
        self.ledger_id, self._term = row.ledger, term
        self._revision_floor, self._write_failure = revision_floor, None
        if gap:
            _log_rewind(gap)

    def _read_head(self, connection: sa.Connection, query: Any) -> Any:
        """Return the head row. Raise `StandbyError` if it shows another term or a rewind."""
        # Copy these fields before the query, since another thread's commit may increase them.
        term = self._term
        commit_count, revision = self._max_seen_commit_count, self._max_seen_revision
        row = connection.execute(query).one()
        if row.term != term or row.commits < commit_count or row.revision < revision:
            self._term = None
            raise StandbyError
        return row

    def _record_commit(
        self, term: int, commit_count: int, revision: int, queued_count: int
    ) -> None:
        self._max_seen_commit_count, self.queued_count = commit_count, queued_count
        self._last_commit_time = time.monotonic()
        self.observe_revision(revision)
        self._backend.record_commit(term, commit_count)

    def _probe_writes(self) -> None:
        """Test that the database accepts writes, without changing the ledger's data.

        After a failure the probe is larger than any essay, as a full disk may accept small writes.
        """
        with self._hold_write_lock():
            failure, was_interrupted = self._write_failure, self._backend.was_interrupted
            self._backend.was_interrupted = False
            if failure or was_interrupted:
                self._backend.evict_writers()  # a broken connection may have locked the head row
            sizes = (_LARGE_PROBE_BYTES, _SMALL_PROBE_BYTES) if failure else (_SMALL_PROBE_BYTES,)
            for size in sizes:
                with self._backend.write_engine.begin() as connection:
                    row = self._read_head(connection, _LOCK_HEAD)
                    connection.execute(write_probe.delete())
                    connection.execute(write_probe.insert(), {"padding": os.urandom(size)})
                    # A crash clears the origin marker, and `_read_head` has just found no rewind.
                    if failure or was_interrupted:
                        self._backend.mark_original(connection)
            self._record_commit(row.term, row.commits, row.revision, row.queued)
            if failure:
                self._write_failure = None
                log_event(logger, "ledger.available")

    @contextmanager
    def _hold_write_lock(self) -> Iterator[None]:
        while not self._write_lock.acquire(timeout=0.25):
            self._require_reachable()
            if time.monotonic() > self._last_lock_time + _WRITE_TIMEOUT_SECONDS:
                cause = f"a write has taken over {_WRITE_TIMEOUT_SECONDS} s"
                raise UnavailableError(_format_outage(cause))
        try:
            self._last_lock_time = time.monotonic()
            self._require_reachable()
            yield
        finally:
            self._write_lock.release()

    def _require_reachable(self) -> None:
        if cause := self._backend.outage_cause:
            raise UnavailableError(_format_outage(cause))

    @contextmanager
    def _record_write_failure(self, *extra_error_types: type[DBAPIError]) -> Iterator[None]:
        try:
            with self._translate_outages(*extra_error_types):
                yield
        except StandbyError:
            raise
        except UnavailableError as error:
            if self._write_failure is None:
                log_event(logger, "ledger.unavailable", logging.ERROR, error=error)
            self._write_failure = str(error)
            raise

    @contextmanager
    def _translate_outages(self, *extra_error_types: type[DBAPIError]) -> Iterator[None]:
        """Raise `UnavailableError` for errors that the database causes, and not the request."""
        try:
            yield
        except sa.exc.TimeoutError:
            raise UnavailableError(_format_outage("all its connections are busy")) from None
        except DBAPIError as error:
            if getattr(error.orig, "sqlstate", None) == _READ_ONLY_SQLSTATE:
                self._backend.reset_connections()
            elif not isinstance(error, (OperationalError, InterfaceError, *extra_error_types)):
                raise
            raise UnavailableError(_format_outage(backends.describe_error(error))) from None


def _log_rewind(gap: RevisionGap) -> None:
    log_event(logger, "ledger.rewound", logging.ERROR, **gap._asdict())


def _format_outage(cause: str) -> str:
    return f"The ledger cannot be used ({cause}). Check its server and disk; try again."
