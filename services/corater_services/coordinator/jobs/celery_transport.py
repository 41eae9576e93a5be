"""The transport to Celery workers, over Redis."""

import logging
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import chain, repeat
from typing import Any, override

import redis
from pydantic import ValidationError

from corater.errors import CoraterError
from corater.release import RELEASE
from corater.schema.stage import Stage
from corater_services.coordinator.jobs.transport import Transport, TransportState, WorkerDeath
from corater_services.coordinator.periodic_thread import PeriodicThread
from corater_services.logs import log_event
from corater_services.messaging import broker, heartbeats, memory
from corater_services.messaging.batch import Batch
from corater_services.messaging.redis_url import RedisAddress
from corater_services.schemas.status import StageStatus

_MODEL_TTL_SECONDS = 3600
_MIN_AOF_REWRITE_INTERVAL_SECONDS = 60
_CLAIM_POLL_SECONDS, _REPORT_POLL_SECONDS = 0.05, 0.5
_QUEUE_KEYS = [
    broker.format_queue_key(stage, live=live) for stage in Stage for live in (True, False)
]

logger = logging.getLogger(__name__)


class CeleryTransport(Transport):
    """Sends batches to Redis queues. It first claims the Redis database for its ledger."""

    def __init__(
        self, address: RedisAddress, ledger_id: str, get_model_bytes: Callable[[str], bytes]
    ) -> None:
        """Connect to the Redis at `address` for the ledger `ledger_id`.

        `get_model_bytes` returns the file of a model version, which workers fetch from Redis.
        """
        self._broker = broker.Broker(address)
        self._redis = self._broker.redis
        self._ledger_id, self._get_model_bytes = ledger_id.encode(), get_model_bytes
        self._uploaded_versions: set[str] = set()
        self._worker_counts = dict.fromkeys(Stage, 0)
        self._other_releases: set[str] = set()
        self._has_claim = False
        self._needs_scrub = True  # the last coordinator may have died before it could scrub
        self._next_rewrite_time = 0.0
        # The first interval is 0, so the start-up rewrite does not delay the next rewrite.
        self._rewrite_intervals = chain([0], repeat(_MIN_AOF_REWRITE_INTERVAL_SECONDS))
        self._healthy_since: float | None = None
        self._listener: PeriodicThread | None = None

    @override
    def start(self, on_report: Callable[[Batch], None]) -> None:
        def receive_report() -> None:
            if not self._has_claim:
                time.sleep(_CLAIM_POLL_SECONDS)
            elif list_item := self._redis.blpop([broker.REPORTS_KEY], timeout=_REPORT_POLL_SECONDS):
                with suppress(ValidationError):  # from a worker of another release
                    on_report(Batch.model_validate_json(list_item[1]))

        self._listener = PeriodicThread("reports", receive_report)

    @override
    def stop(self) -> None:
        if self._listener:
            self._listener.stop()
        if self._has_claim:
            with suppress(redis.RedisError):  # the next coordinator empties the queues anyway
                self._redis.delete(broker.LEDGER_KEY, *_QUEUE_KEYS)
        self._broker.close()

    @override
    def poll_state(self) -> TransportState:
        # `_healthy_since` stays None if any call below raises.
        healthy_since, self._healthy_since = self._healthy_since or time.monotonic(), None
        was_wiped = self._renew_claim()
        self._rewrite_aof_if_due()
        live_workers, dead_workers, other_releases = heartbeats.list_workers(self._redis)
        for release in other_releases.keys() - self._other_releases:
            log_event(
                logger, "worker.other_release", logging.WARNING, release=release, ours=RELEASE
            )
        self._other_releases = set(other_releases)
        # Just after an outage, a worker with a stale heartbeat may still be alive.
        if time.monotonic() < healthy_since + heartbeats.HEARTBEAT_TIMEOUT_SECONDS:
            live_workers += [worker for worker in dead_workers.values() if worker.sent_at]
            dead_workers = {
                name: worker for name, worker in dead_workers.items() if not worker.sent_at
            }
        heartbeats.delete_heartbeats(self._redis, dead_workers)
        self._worker_counts = {
            stage: sum(stage in worker.stages for worker in live_workers) for stage in Stage
        }
        depths = self._fetch_queue_depths(_QUEUE_KEYS)  # live, then bulk, for each stage
        self._healthy_since = healthy_since
        return TransportState(
            stages={
                stage: StageStatus(
                    workers=self._worker_counts[stage], depth=live_depth + bulk_depth
                )
                for stage, live_depth, bulk_depth in zip(
                    Stage, depths[::2], depths[1::2], strict=True
                )
            },
            running_batch_ids=frozenset(
                worker.batch_id for worker in live_workers if worker.batch_id
            ),
            deaths=[
                WorkerDeath(worker.batch_id, worker.stage)
                for worker in dead_workers.values()
                if worker.batch_id
            ],
            other_releases=dict(other_releases),
            was_wiped=was_wiped,
        )

    @override
    def get_free_slots(self, *, live: bool) -> dict[Stage, int]:
        depths = self._fetch_queue_depths(
            [broker.format_queue_key(stage, live=live) for stage in Stage]
        )
        # Two batches for each worker and two spare, so that no worker idles between two reports.
        return {
            stage: 2 + 2 * self._worker_counts[stage] - depth
            for stage, depth in zip(Stage, depths, strict=True)
        }

    @override
    def send(self, batch: Batch) -> None:
        if (version := batch.model_version) not in self._uploaded_versions:
            model_bytes = self._get_model_bytes(version)
            memory.drop_old_models(self._redis, len(model_bytes))
            self._redis.set(broker.format_model_key(version), model_bytes, ex=_MODEL_TTL_SECONDS)
            self._uploaded_versions.add(version)
        self._broker.send(batch)

    @override
    def list_queued_batch_ids(self) -> set[str]:
        return {batch_id for batch_id, _, _ in self._list_queued_messages()}

    @override
    def withdraw_batches(self, batch_ids: Collection[str]) -> set[str]:
        return {
            batch_id
            for batch_id, queue_key, message in self._list_queued_messages()
            if batch_id in batch_ids and self._redis.lrem(queue_key, 1, message)
        }

    @override
    def invalidate_model(self, version: str) -> None:
        self._uploaded_versions.discard(version)

    @override
    def schedule_scrub(self) -> None:
        self._needs_scrub = True

    def _rewrite_aof_if_due(self) -> None:
        """Rewrite Redis's append-only file, which holds every message since its last rewrite."""
        if self._needs_scrub and time.monotonic() >= self._next_rewrite_time:
            with suppress(redis.ResponseError):  # a hosted Redis may reject these commands
                persistence = self._redis.info("persistence")
                if persistence.get("aof_rewrite_in_progress"):
                    return  # that rewrite may have begun before the erasure
                if persistence.get("aof_enabled"):
                    self._redis.bgrewriteaof()
            self._needs_scrub = False
            self._next_rewrite_time = time.monotonic() + next(self._rewrite_intervals)

    def _renew_claim(self) -> bool:
        """Mark the queues as this ledger's. Return True if they must be refilled."""
        owner = self._redis.get(broker.LEDGER_KEY)
        if owner not in (None, self._ledger_id):
            self._has_claim = False
            raise CoraterError(
                "Another ledger's coordinator is using this Redis database. Stop it, or give this "
                "one its own, as in redis://HOST/1."
            )
        is_new_claim = owner is None or not self._has_claim
        if is_new_claim:
            self._has_claim = False
            self._uploaded_versions.clear()
            # Drop the superseded batches, in the queues of any release.
            self._redis.delete(
                broker.REPORTS_KEY, *self._redis.scan_iter(broker.QUEUE_KEY_PATTERN, count=1000)
            )
        self._redis.set(broker.LEDGER_KEY, self._ledger_id, ex=heartbeats.HEARTBEAT_TIMEOUT_SECONDS)
        self._has_claim = True
        return is_new_claim

    def _fetch_queue_depths(self, queue_keys: list[str]) -> list[int]:
        with self._redis.pipeline(transaction=False) as pipeline:
            for queue_key in queue_keys:
                pipeline.llen(queue_key)
            return pipeline.execute()

    def _list_queued_messages(self) -> list[tuple[str, str, Any]]:
        """Return the batch id, queue key and raw bytes of each queued message.

        The queues are read in stage order, so that a batch that advances meanwhile is not missed.
        """
        with self._redis.pipeline(transaction=False) as pipeline:
            for queue_key in _QUEUE_KEYS:
                pipeline.lrange(queue_key, 0, -1)
            queues = zip(_QUEUE_KEYS, pipeline.execute(), strict=True)
        return [
            (broker.parse_batch_id(message), queue_key, message)
            for queue_key, messages in queues
            for message in messages
        ]
