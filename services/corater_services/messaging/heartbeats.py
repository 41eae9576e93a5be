"""Heartbeats: which workers are alive, and which batch each one is running."""

import logging
import socket
import threading
import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

import redis
from pydantic import BaseModel, Field, ValidationError

from corater.release import RELEASE
from corater.schema.record import Record
from corater.schema.stage import Stage
from corater_services.logs import ErrorLog

HEARTBEATS_KEY = "corater:heartbeats"
HEARTBEAT_INTERVAL_SECONDS = 2
HEARTBEAT_TIMEOUT_SECONDS = 10
"""A worker whose last heartbeat is this old counts as dead."""

logger = logging.getLogger(__name__)


class Heartbeat(Record):
    """A worker's latest report of what it is doing."""

    release: str = RELEASE
    host: str
    stages: tuple[Stage, ...]
    sent_at: float = Field(alias="at")
    """A Unix time by Redis's clock, which every machine shares. 0 if the worker is known dead."""
    batch_id: str | None = Field(default=None, alias="batch")
    """The id of the batch that the worker is processing, or has just forwarded."""
    stage: Stage | None = None
    """The stage that is running. It is set only for an isolated batch."""

    def is_alive(self, now: float) -> bool:
        """Return whether the heartbeat is still recent at `now`, by Redis's clock."""
        return now - self.sent_at < HEARTBEAT_TIMEOUT_SECONDS


class _AnyReleaseHeartbeat(BaseModel):
    """The fields that the heartbeats of every release must keep."""

    release: str = Field(pattern=r"^[!-~]{1,40}$")  # printable ASCII, without spaces
    sent_at: float = Field(alias="at")


class WorkerListing(NamedTuple):
    """The workers that have a heartbeat in Redis."""

    live_heartbeats: list[Heartbeat]
    dead_heartbeats: dict[str, Heartbeat]
    """By worker name."""
    other_releases: Counter[str]
    """The number of live workers of each other release."""


class HeartbeatSender:
    """Sends one worker's heartbeats: periodically from a thread, and whenever `send` is called."""

    def __init__(self, client: redis.Redis, worker_name: str, stages: tuple[Stage, ...]) -> None:
        """Start reporting through `client` that `worker_name` runs `stages`."""
        self._redis, self._worker_name = client, worker_name
        self._heartbeat = Heartbeat(host=socket.gethostname(), stages=stages, sent_at=0)
        self._clock_offset_seconds = time.time() - time.monotonic()
        self._send_lock = threading.Lock()
        threading.Thread(target=self._send_periodically, daemon=True).start()

    def set_batch(self, batch_id: str | None, stage: Stage | None = None) -> None:
        """Set the `batch_id` and the `stage` that later heartbeats report."""
        self._heartbeat = self._heartbeat.model_copy(update={"batch_id": batch_id, "stage": stage})

    def send(self) -> None:
        """Write a heartbeat to Redis now."""
        with self._send_lock:
            now = time.monotonic() + self._clock_offset_seconds
            heartbeat = self._heartbeat.model_copy(update={"sent_at": now})
            self._redis.hset(HEARTBEATS_KEY, self._worker_name, heartbeat.model_dump_json())

    def stop(self) -> None:
        """Delete this worker's heartbeat, and send no more."""
        self._send_lock.acquire()  # never released, so the periodic thread blocks in `send`
        with suppress(redis.RedisError):
            delete_heartbeats(self._redis, [self._worker_name])

    def _send_periodically(self) -> None:
        error_log = ErrorLog(logger, "redis")
        while True:
            try:
                self._clock_offset_seconds = _fetch_redis_time(self._redis) - time.monotonic()
                self.send()
                error_log.log_recovery()
            except redis.RedisError as error:
                error_log.log_failure(error)
            time.sleep(HEARTBEAT_INTERVAL_SECONDS)


def mark_worker_dead(client: redis.Redis, worker_name: str) -> None:
    """Expire `worker_name`'s heartbeat through `client`, so the coordinator need not wait."""
    if entry := client.hget(HEARTBEATS_KEY, worker_name):
        heartbeat = Heartbeat.model_validate_json(entry).model_copy(update={"sent_at": 0.0})
        client.hset(HEARTBEATS_KEY, worker_name, heartbeat.model_dump_json())


def delete_heartbeats(client: redis.Redis, worker_names: Collection[str]) -> None:
    """Delete the heartbeats of `worker_names` through `client`."""
    if worker_names:
        client.hdel(HEARTBEATS_KEY, *worker_names)


def list_workers(client: redis.Redis) -> WorkerListing:
    """Read all heartbeats through `client`. Delete invalid ones, and other releases' stale ones."""
    now, workers = _fetch_redis_time(client), WorkerListing([], {}, Counter())
    entries: dict[Any, Any] = client.hgetall(HEARTBEATS_KEY)
    for worker_name, entry in entries.items():
        if (heartbeat := _try_parse(Heartbeat, entry)) and heartbeat.release == RELEASE:
            if heartbeat.is_alive(now):
                workers.live_heartbeats.append(heartbeat)
            else:
                workers.dead_heartbeats[worker_name.decode()] = heartbeat
            continue
        foreign_heartbeat = _try_parse(_AnyReleaseHeartbeat, entry)
        if foreign_heartbeat and abs(now - foreign_heartbeat.sent_at) < HEARTBEAT_TIMEOUT_SECONDS:
            workers.other_releases[foreign_heartbeat.release] += 1
        else:
            client.hdel(HEARTBEATS_KEY, worker_name)
    return workers


def has_local_workers_for(client: redis.Redis, stages: Collection[Stage]) -> bool:
    """Return whether `client` shows live workers on this host for all of `stages`."""
    host, heartbeats = socket.gethostname(), list_workers(client).live_heartbeats
    local_heartbeats = [heartbeat for heartbeat in heartbeats if heartbeat.host == host]
    return set(stages) <= {stage for heartbeat in local_heartbeats for stage in heartbeat.stages}


def _try_parse[M: BaseModel](model_class: type[M], entry: bytes) -> M | None:
    try:
        return model_class.model_validate_json(entry)
    except ValidationError:
        return None


def _fetch_redis_time(client: redis.Redis) -> float:
    seconds, microseconds = client.time()
    return seconds + microseconds / 1e6
