"""Schedule the removal of the database's leftover copies of erased data."""

import logging
import threading
import time

from corater_services.coordinator.db import secure_delete
from corater_services.coordinator.db.database import Database
from corater_services.coordinator.essays import counters
from corater_services.coordinator.essays.counters import CounterKind
from corater_services.logs import log_event

MAX_ESSAYS_FOR_IMMEDIATE_REWRITE = 5_000
"""A SQLite ledger with at most this many essays is rewritten before an erasure returns."""
IDLE_SECONDS_PER_ESSAY = 0.001
"""A rewrite blocks writers, so a larger ledger must first be idle this long per essay."""
DEADLINE_SECONDS_PER_ESSAY = 0.01
"""A ledger that is never idle enough is rewritten this long per essay after an erasure.
That is about 400 times the rewrite's duration, so writers are blocked for the same small fraction
of the time at any size."""

logger = logging.getLogger(__name__)


class Scrubber:
    """Rewrites SQLite's tables and scrubs the database after an erasure."""

    def __init__(self, database: Database) -> None:
        """Start with a rewrite and a scrub of `database` pending, in case a crash skipped them."""
        self._database = database
        self._lock = threading.Lock()
        self._needs_rewrite = self._needs_scrub = True
        self._last_essay_count, self._idle_since = 0, time.monotonic()

    def notify_erasure(self) -> None:
        """Mark the rewrite and the scrub as pending."""
        with self._lock:
            self._needs_rewrite = self._needs_scrub = True

    def run_pending_steps(self) -> None:
        """Run the pending steps that can run now, and leave the rest for a later call."""
        with self._lock:
            try:
                if self._needs_rewrite:
                    self._rewrite_if_due()
            finally:  # scrub the text even if the disk has no space for a rewrite
                if self._needs_scrub:
                    self._needs_scrub = not self._database.scrub()

    def _rewrite_if_due(self) -> None:
        with self._database.read() as connection:
            if (erased_at := secure_delete.get_pending_erasure_time(connection)) is None:
                self._needs_rewrite = False
                return
            essay_count = sum(counters.read_counters(connection, CounterKind.STATUS).values())
        now = time.monotonic()
        if essay_count != self._last_essay_count or self._database.queued_count:
            self._last_essay_count, self._idle_since = essay_count, now  # restart the idle timer
        is_large = essay_count > MAX_ESSAYS_FOR_IMMEDIATE_REWRITE
        is_idle = now - self._idle_since >= essay_count * IDLE_SECONDS_PER_ESSAY
        is_overdue = time.time() - erased_at >= essay_count * DEADLINE_SECONDS_PER_ESSAY
        if is_large and not (is_idle or is_overdue):
            return
        self._idle_since, self._needs_scrub = now, True
        with self._database.write() as tx:
            secure_delete.rewrite_tables(tx.connection)
        self._needs_rewrite = False
        level = logging.INFO if is_large else logging.DEBUG
        log_event(logger, "ledger.rewritten", level, seconds=round(time.monotonic() - now, 2))
