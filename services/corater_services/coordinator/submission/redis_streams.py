"""Consume submissions from one Redis stream, and publish outcomes to another.

`messaging.broker` lists the keys.
"""

import json
import logging
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any

import redis

from corater_services.coordinator.db import revision_gaps
from corater_services.coordinator.db.database import Database
from corater_services.coordinator.db.revision_gaps import RevisionGap
from corater_services.coordinator.db.tables import MAX_BIG_INTEGER
from corater_services.coordinator.essays import change_log
from corater_services.coordinator.periodic_thread import PeriodicThread
from corater_services.coordinator.submission.service import SubmissionService
from corater_services.logs import log_event
from corater_services.messaging import memory
from corater_services.messaging.broker import (
    LEDGER_KEY,
    PUBLISHED_REVISION_KEY,
    RESULTS_KEY,
    SUBMISSIONS_KEY,
)
from corater_services.messaging.redis_url import RedisAddress
from corater_services.schemas.errors import (
    ApiError,
    BacklogFullError,
    CursorAheadError,
    InvalidRequestError,
    PayloadTooLargeError,
    StandbyError,
    UnavailableError,
)
from corater_services.schemas.submissions import MAX_ESSAY_BYTES, Priority, Receipt

_CONSUME_BATCH_SIZE = 200
_CONSUME_RETRY_SECONDS = 0.25
_CONSUME_BLOCK_MILLISECONDS = 500
_TRIM_INTERVAL_SECONDS = 1
_IDLE_PUBLISH_SECONDS = 1
"""The maximum wait for a change, so that a deleted result stream is refilled even when idle."""
_PUBLISH_BATCH_SIZE = 1000
_PUBLISH_INTERVAL_SECONDS = 0.02
"""The delay after publishing, so that under load the next batch covers several commits."""

logger = logging.getLogger(__name__)


class RedisStreams:
    """Runs one thread for the submission stream, and one for the result stream."""

    def __init__(
        self,
        address: RedisAddress,
        database: Database,
        submission_service: SubmissionService,
        max_length: int,
    ) -> None:
        """Start both threads.

        Args:
            address: The Redis that holds the streams.
            database: Stores the feed of changes to publish.
            submission_service: Accepts the submitted essays.
            max_length: The approximate maximum number of entries in the result stream.
        """
        self._redis = address.create_client()
        self._database, self._submission_service = database, submission_service
        self._max_length = max_length
        self._ledger_id = database.ledger_id.encode()
        with database.read() as connection:
            self._rewinds = revision_gaps.list_rewinds(connection)
        self._pending_rejections: deque[str] = deque(maxlen=max_length)
        self._next_trim_time = 0.0
        self._change_event = threading.Event()
        self._stop_event = threading.Event()
        self._publish_lock = threading.Lock()
        self._threads = [
            PeriodicThread("submissions", self._consume_submissions, wake=self._stop_event.set),
            PeriodicThread(
                "results",
                self._wait_and_publish,
                wake=self._change_event.set,
                interval_seconds=_PUBLISH_INTERVAL_SECONDS,
            ),
        ]

    def notify_changes(self) -> None:
        """Wake the publisher, because changes have been committed."""
        self._change_event.set()

    def replay_changes(self, after: int) -> int:
        """Publish every change above the revision `after` again, and return how many there are."""
        try:
            with self._publish_lock:
                # The cursor must not move forward, past changes that were never published.
                cursor = min(after, self._resolve_cursor(self._redis.get(PUBLISHED_REVISION_KEY)))
                self._redis.set(PUBLISHED_REVISION_KEY, f"{self._database.ledger_id} {cursor}")
        except redis.RedisError:
            raise UnavailableError("Redis cannot be written. Try again when it is back.") from None
        self._change_event.set()
        with self._database.read() as connection:
            return change_log.count_after(connection, cursor)

    def stop(self) -> None:
        for thread in self._threads:
            thread.request_stop()
        for thread in self._threads:
            thread.stop()
        with suppress(redis.RedisError):
            self._publish_rejections()
        self._redis.close()

    def _consume_submissions(self) -> None:
        """Move submissions into the ledger. An entry is deleted only after its commit.

        Entries wait in the stream while the backlog is full, unless Redis is low on memory. In that
        case the backlog limit is ignored, since the batches that shrink the backlog need memory.
        """
        self._publish_rejections()
        capacity = self._submission_service.remaining_capacity
        ignore_backlog_limit = (
            capacity < _CONSUME_BATCH_SIZE and memory.measure_memory(self._redis).is_low()
        )
        count = _CONSUME_BATCH_SIZE if ignore_backlog_limit else min(_CONSUME_BATCH_SIZE, capacity)
        response: Any = count and self._redis.xread(
            {SUBMISSIONS_KEY: 0}, count=count, block=_CONSUME_BLOCK_MILLISECONDS
        )
        # A missing `LEDGER_KEY` counts as this ledger's, since a full Redis cannot store the key.
        if not count or (
            response and not self._is_current_ledger(self._redis.get(LEDGER_KEY) or self._ledger_id)
        ):
            self._stop_event.wait(_CONSUME_RETRY_SECONDS)
        elif response:
            try:
                self._accept_entries(dict(response[0][1]), ignore_backlog_limit)
            except BacklogFullError:
                self._stop_event.wait(_CONSUME_RETRY_SECONDS)  # the entries stay in the stream

    def _accept_entries(
        self, entries: dict[bytes, dict[bytes, bytes]], ignore_backlog_limit: bool
    ) -> None:
        submissions, receipts = {}, {}
        for entry_id, fields in entries.items():
            try:
                submissions[entry_id] = _decode_entry(fields)
            except ApiError as error:
                receipts[entry_id] = Receipt.from_error(None, error)
        submission_receipts = self._submission_service.accept_batch(
            [*submissions.values()], Priority.BULK, ignore_backlog_limit=ignore_backlog_limit
        )
        receipts |= zip(submissions, submission_receipts, strict=True)
        for entry_id, receipt in receipts.items():
            if receipt.status == "refused":
                rejection = receipt.model_dump() | {"entry": entry_id.decode()}
                self._pending_rejections.append(json.dumps(rejection))
                log_event(logger, "entry.refused", entry=entry_id.decode(), code=receipt.code)
        self._publish_rejections()
        self._redis.xdel(SUBMISSIONS_KEY, *receipts)

    def _publish_rejections(self) -> None:
        # If Redis is full, the rejections stay pending until deleting entries has freed memory.
        with suppress(redis.OutOfMemoryError):
            while self._pending_rejections:
                self._append_result(self._redis, self._pending_rejections[0])
                self._pending_rejections.popleft()

    def _wait_and_publish(self) -> None:
        self._change_event.wait(_IDLE_PUBLISH_SECONDS)
        self._change_event.clear()
        if time.monotonic() >= self._next_trim_time:
            # Set first, so that a failing trim does not block publishing.
            self._next_trim_time = time.monotonic() + _TRIM_INTERVAL_SECONDS
            if trimmed_count := memory.trim_results(self._redis):
                log_event(logger, "results.trimmed", logging.WARNING, entries=trimmed_count)
        with self._publish_lock:
            if self._publish_page():
                self._change_event.set()

    def _publish_page(self) -> bool:
        """Add the next entries to the result stream, and return whether there may be more.

        The cursor is kept in Redis with the stream, so the stream is refilled after a flush.
        """
        with self._redis.pipeline() as pipeline:
            pipeline.watch(PUBLISHED_REVISION_KEY)  # type: ignore[no-untyped-call]
            owner, stored_cursor = pipeline.mget(LEDGER_KEY, PUBLISHED_REVISION_KEY)
            if not self._is_current_ledger(owner):
                return False
            cursor = self._resolve_cursor(stored_cursor)
            gap = next((gap for gap in self._rewinds if gap.until > cursor), None)
            if gap and cursor >= gap.after:
                page = change_log.ChangePage([_format_rewind_notice(gap)], gap.until)
            else:
                until = gap.after if gap else MAX_BIG_INTEGER
                try:
                    page = change_log.read_page(
                        self._database, cursor, _PUBLISH_BATCH_SIZE, until=until
                    )
                except CursorAheadError as error:  # the stream holds changes that the ledger lacks
                    new_rewind = self._database.record_rewind(error.after)
                    self._rewinds = sorted([*self._rewinds, new_rewind])
                    return True
            if page.next_cursor != cursor:
                pipeline.multi()
                for outcome_json in page.outcomes:
                    self._append_result(pipeline, outcome_json)
                pipeline.set(
                    PUBLISHED_REVISION_KEY, f"{self._database.ledger_id} {page.next_cursor}"
                )
                pipeline.execute()
        return gap is not None or len(page.outcomes) == _PUBLISH_BATCH_SIZE

    def _resolve_cursor(self, stored_cursor: Any) -> int:
        """Return the last revision published, from Redis's "<ledger id> <revision>".

        If `stored_cursor` is missing or another ledger's, start `_max_length` changes before the
        feed's end.
        """
        ledger_id, _, revision_bytes = (stored_cursor or b"").partition(b" ")
        if self._is_current_ledger(ledger_id):
            revision = int(revision_bytes)
            if revision <= self._database.read_revision():
                return revision
            # Only a rewound ledger is behind its stream. Its next term will record the rewind.
            self._database.observe_revision(revision)
            raise StandbyError
        with self._database.read() as connection:
            return change_log.find_tail_cursor(connection, self._max_length)

    def _is_current_ledger(self, ledger_id: object) -> bool:
        return ledger_id == self._ledger_id

    def _append_result(self, client: Any, data: str) -> None:
        client.xadd(RESULTS_KEY, {"data": data}, maxlen=self._max_length, approximate=True)


def _format_rewind_notice(gap: RevisionGap) -> str:
    """Serialize `gap` as a rejection, which every consumer already handles."""
    reason = (
        f"The ledger went back to revision {gap.after}, as after a restore or a failover. Forget "
        f"any outcome whose revision is above {gap.after} and below {gap.until}."
    )
    receipt = Receipt(id=None, status="refused", code=CursorAheadError.code, reason=reason)
    return json.dumps(receipt.model_dump() | {"entry": None} | gap._asdict())


def _decode_entry(fields: dict[bytes, bytes]) -> Any:
    data = fields.get(b"data", b"")
    if len(data) > MAX_ESSAY_BYTES:
        raise PayloadTooLargeError(
            f"The entry has {len(data):,} bytes, and the limit is {MAX_ESSAY_BYTES:,}."
        )
    try:
        return json.loads(data)
    except ValueError, RecursionError:
        raise InvalidRequestError(
            "The entry needs a field `data` that holds JSON in UTF-8."
        ) from None
