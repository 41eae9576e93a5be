"""The parent process of `corater worker`, which supervises the worker processes."""

import logging
import signal
import sys
import time
from contextlib import suppress

import redis

from corater_services.logs import log_event
from corater_services.messaging import heartbeats
from corater_services.messaging.redis_url import RedisAddress
from corater_services.supervisor import Program, Supervisor
from corater_services.workers.config import STAGE_TIMEOUT_SECONDS, WorkerConfig

_POLL_SECONDS = 0.1

logger = logging.getLogger(__name__)


def run_pool(config: WorkerConfig, process_count: int) -> None:
    """Keep `process_count` workers running with `config` until SIGTERM or SIGINT arrives.

    Return when every process has finished its current batch, or the drain timeout has expired.
    """
    address, stages = RedisAddress.from_url(config.redis_url), config.stages
    client = address.create_client()

    def on_exit(pid: int, exit_code: int) -> None:
        if exit_code:
            log_event(logger, "worker.died", logging.WARNING, stages=stages, code=exit_code)
            with suppress(redis.RedisError):
                heartbeats.mark_worker_dead(client, config.format_worker_name(pid))

    received_signals: list[int] = []
    for stop_signal in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop_signal, lambda number, _: received_signals.append(number))
    # The process ignores the stages in its arguments, which are there for `ps`.
    command = sys.executable, "-P", "-m", "corater_services.workers.process", *stages
    programs = [
        Program(
            f"process {index}",
            command,
            standard_input=config.model_dump_json(),
            is_restartable=True,
            on_exit=on_exit,
        )
        for index in range(process_count)
    ]
    log_event(logger, "worker.started", stages=stages, processes=process_count, redis=address)
    with Supervisor(drain_timeout_seconds=STAGE_TIMEOUT_SECONDS * len(stages)) as supervisor:
        supervisor.start_group(*programs)
        supervisor.is_ready = True
        while not received_signals:
            supervisor.restart_exited()
            time.sleep(_POLL_SECONDS)
    log_event(logger, "worker.stopped", stages=stages)
