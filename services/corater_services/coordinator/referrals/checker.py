"""Follow the feed, off the scoring path, and create the referrals that no worker can detect.

Those are `similar` between candidates, and `welfare` for an essay that no model has scored.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Collection

from corater.referrals import check_unscored_text
from corater.referrals.similar import PromptContext
from corater.schema.referral import Checks, Referral
from corater_services.coordinator.db.database import Database
from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.referrals import referral_cursor
from corater_services.coordinator.referrals import repository as referral_repository
from corater_services.coordinator.referrals.comparisons import (
    COMPARISON_BATCH_SIZE,
    ComparisonCache,
)
from corater_services.coordinator.referrals.repository import NewReferral

_WELFARE_BATCH_SIZE = 1000
_MAX_TIME_FRACTION_WHILE_SCORING = 0.04
"""The fraction of elapsed time that comparing may take while essays wait for their scores."""
_LONG_BACKLOG_ESSAYS = 100
"""Above this backlog, `_MAX_TIME_FRACTION_WHILE_SCORING` applies to this process's CPU time."""
_MAX_STEP_SECONDS = 0.5


class ReferralChecker:
    """Keeps one cursor on the feed for each kind of referral. It is thread-safe."""

    def __init__(
        self,
        database: Database,
        checks: Checks,
        get_prompt_context: Callable[[str, str], PromptContext],
    ) -> None:
        """Create the checker.

        Args:
            database: Holds the essays and the cursors.
            checks: Which kinds of referral to detect.
            get_prompt_context: Returns a prompt's own text and training essays, given the prompt
                and a model version.
        """
        self._database, self._checks = database, checks
        self._comparison_cache = ComparisonCache(database, get_prompt_context)
        self._lock = threading.Lock()
        self._erased_numbers: deque[Collection[int]] = deque()
        self._resume_time = self._resume_cpu_time = 0.0

    def remove_fingerprints(self, essay_numbers: Collection[int]) -> None:
        """Schedule the removal of the erased `essay_numbers`' fingerprints for the next check."""
        self._erased_numbers.append(essay_numbers)

    def clear_cache(self) -> None:
        """Drop all fingerprints, since another coordinator may have changed the ledger."""
        with self._lock:
            self._comparison_cache.clear()

    def run_pending_checks(self) -> None:
        """Run the pending welfare checks, then compare essays for a limited time."""
        with self._lock:
            self._remove_erased_essays()
            self._check_welfare()
            deadline, has_more = time.monotonic() + _MAX_STEP_SECONDS, True
            while has_more and time.monotonic() < deadline and not self._is_throttled():
                start_time = time.thread_time()
                has_more = self._compare_next_batch()
                delay_seconds = (time.thread_time() - start_time) / _MAX_TIME_FRACTION_WHILE_SCORING
                self._resume_time = time.monotonic() + delay_seconds
                self._resume_cpu_time = time.process_time() + delay_seconds

    def finish_pending_checks(self) -> None:
        """Return once every essay that has an outcome by now has been checked."""
        end_revision = self._database.read_revision()
        with self._lock:
            self._check_welfare()
            while self._read_cursor(Referral.SIMILAR) < end_revision and self._compare_next_batch():
                pass

    def _remove_erased_essays(self) -> None:
        # Other threads may append meanwhile, so pop only the entries that are there now.
        entry_count = len(self._erased_numbers)
        self._comparison_cache.evict(
            {number for _ in range(entry_count) for number in self._erased_numbers.popleft()}
        )

    def _is_throttled(self) -> bool:
        if self._database.queued_count > _LONG_BACKLOG_ESSAYS:
            return time.process_time() < self._resume_cpu_time
        return bool(self._database.queued_count) and time.monotonic() < self._resume_time

    def _check_welfare(self) -> None:
        cursor, end_revision = self._read_cursor(Referral.WELFARE), self._database.read_revision()
        while cursor < end_revision:
            with self._database.read() as connection:
                essays, last_revision = referral_cursor.fetch_page_after(
                    connection, Referral.WELFARE, cursor, _WELFARE_BATCH_SIZE
                )
                texts = essay_repository.load_texts(connection, [essay.number for essay in essays])
            new_referrals = [
                NewReferral(number, kind)
                for number, text in texts.items()
                for kind in check_unscored_text(text, self._checks)
            ]
            cursor = end_revision if last_revision == cursor else last_revision
            self._commit_results(Referral.WELFARE, new_referrals, cursor)

    def _compare_next_batch(self) -> bool:
        """Compare or index one batch of essays. Return False if the feed has no new changes."""
        self._remove_erased_essays()  # a match with an erased essay would hide the other matches
        cursor = self._read_cursor(Referral.SIMILAR)
        with self._database.read() as connection:
            essays, last_revision = referral_cursor.fetch_page_after(
                connection, Referral.SIMILAR, cursor, COMPARISON_BATCH_SIZE
            )
        if not self._checks.similar:
            essays = []
        if last_revision > cursor and self._comparison_cache.prepare_groups(essays, cursor):
            try:
                new_referrals = self._comparison_cache.compare_essays(essays)
                self._commit_results(Referral.SIMILAR, new_referrals, last_revision)
            except Exception:
                self._comparison_cache.clear()  # it holds essays whose referrals were not recorded
                raise
        return last_revision > cursor

    def _read_cursor(self, kind: Referral) -> int:
        with self._database.read() as connection:
            return referral_cursor.read_cursor(connection, kind)

    def _commit_results(
        self, kind: Referral, new_referrals: list[NewReferral], revision: int
    ) -> None:
        with self._database.write() as tx:
            referral_repository.add_referrals(tx, new_referrals)
            referral_cursor.advance_cursor(tx, kind, revision)
