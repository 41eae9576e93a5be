"""One worker process: a Celery consumer that runs its stages in its main thread.

The solo pool takes a message only when it is free to run it, so a live batch never waits behind a
prefetched bulk one, and no batch is copied through a pipe. The supervisor replaces a process that
dies.
"""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import redis
from celery.app import trace
from celery.worker import state
from celery.worker.consumer import Consumer
from kombu.exceptions import OperationalError

from corater.schema.stage import Stage
from corater.stages.registry import import_stages
from corater_services import logs, runtime_settings
from corater_services.messaging import broker, heartbeats
from corater_services.messaging.batch import Batch
from corater_services.messaging.redis_url import RedisAddress
from corater_services.workers.config import WorkerConfig
from corater_services.workers.runner import StageRunner, enforce_stage_timeout

_SEND_TIMEOUT_SECONDS = 3
"""Long enough for Sentinel to find a new primary, or for Redis to free memory."""
_SEND_RETRY_SECONDS = 0.25

logger = logging.getLogger("corater_services.workers.process")  # `__name__` is "__main__"


class StageWorker:
    """Consumes batches from the queues of some stages, and sends heartbeats meanwhile."""

    def __init__(self, config: WorkerConfig) -> None:
        """Start sending heartbeats for the stages in `config`."""
        self._config, self._name = config, config.format_worker_name(os.getpid())
        self._broker = broker.Broker(RedisAddress.from_url(config.redis_url))
        self._runner = StageRunner(self._fetch_model, self._track_stage, config.max_cached_models)
        self._heartbeat = heartbeats.HeartbeatSender(self._broker.redis, self._name, config.stages)

    def run(self) -> None:
        """Consume batches until the process is told to drain."""
        app, stages = self._broker.celery, self._config.stages

        def run_task(message: bytes) -> None:  # Celery cannot register a bound method
            self._process_message(message)

        for stage in stages:
            app.task(name=broker.format_task_name(stage), typing=False, shared=False)(run_task)
        trace.setup_worker_optimizations(app)
        runtime_settings.freeze_loaded_objects()
        app.WorkController(
            pool_cls="solo",
            concurrency=1,
            hostname=self._name,
            # Later stages come first, so that a batch is finished before another is started.
            queues=[broker.format_queue_key(stage) for stage in reversed(stages)],
            consumer_cls=_ReconnectingConsumer,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        ).start()
        self._heartbeat.stop()

    def _process_message(self, message: bytes) -> None:
        try:
            batch = Batch.model_validate_json(message)
            self._heartbeat.set_batch(batch.id)
            with suppress(redis.RedisError):
                self._heartbeat.send()
            while (stage := batch.get_next_stage()) in self._config.stages:
                batch = self._runner.advance(batch, stage)
            self._send_with_retries(batch)
        except Exception as error:  # the coordinator resends the batch when its lease expires
            logs.log_event(logger, "batch.dropped", logging.WARNING, error=error)
        finally:
            self._heartbeat.set_batch(None)

    def _send_with_retries(self, batch: Batch) -> None:
        deadline = time.monotonic() + _SEND_TIMEOUT_SECONDS
        while True:
            try:
                return self._broker.send(batch)
            except redis.RedisError, OperationalError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(_SEND_RETRY_SECONDS)

    def _fetch_model(self, version: str) -> bytes | None:
        with suppress(redis.RedisError):
            model_bytes = self._broker.redis.get(broker.format_model_key(version))
            return model_bytes if isinstance(model_bytes, bytes) else None
        return None

    @contextmanager
    def _track_stage(self, batch: Batch, stage: Stage) -> Iterator[None]:
        if batch.is_isolated:
            self._heartbeat.set_batch(batch.id, stage)
            self._heartbeat.send()
        with enforce_stage_timeout():
            yield
        if batch.is_isolated:
            self._heartbeat.set_batch(batch.id)
            self._heartbeat.send()


class _ReconnectingConsumer(Consumer):  # type: ignore[misc]
    def ensure_connected(self, conn: Any) -> Any:
        """Retry `conn` every second. Celery would back off to 32 s, long after an outage ends."""
        return conn.ensure_connection(
            interval_start=1, interval_step=0, interval_max=1, callback=state.maybe_shutdown
        )


def _drain(*_: object) -> None:
    state.should_stop = 0  # Celery finishes the current batch, then exits with this code


def _drain_when_orphaned() -> None:
    """Drain when the supervisor has exited. Only Linux sends a signal for that."""
    supervisor_pid = os.getppid()
    while os.getppid() == supervisor_pid:
        time.sleep(1)
    _drain()


def main() -> None:
    """Run a worker with the `WorkerConfig` on standard input."""
    runtime_settings.configure_process()
    for stop_signal in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop_signal, _drain)
    config = WorkerConfig.model_validate_json(sys.stdin.read())
    logs.configure(config.log_level)
    threading.Thread(target=_drain_when_orphaned, daemon=True).start()
    import_stages(config.stages)
    StageWorker(config).run()


if __name__ == "__main__":
    main()
