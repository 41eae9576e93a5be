"""The transport of a coordinator without Redis, whose own child processes run the stages.

One process runs the core stages. Each optional stage gets a separate process on first use,
so that a slow stage delays only the models that use that stage.
"""

import logging
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import override

from corater.schema.stage import Stage
from corater.stages.registry import CORE_STAGES
from corater_services.coordinator.jobs.transport import Transport, TransportState, WorkerDeath
from corater_services.coordinator.periodic_thread import PeriodicThread
from corater_services.logs import log_event
from corater_services.messaging.batch import Batch
from corater_services.schemas.status import StageStatus
from corater_services.workers.local import StageProcess, StageProcessDiedError, StageRequest

_MAX_QUEUE_DEPTH = 2
"""The maximum number of queued batches per process. Live and bulk batches count separately."""

logger = logging.getLogger(__name__)

type StageGroup = tuple[Stage, ...]
"""The stages that one process runs."""


def _get_stage_group(stage: Stage) -> StageGroup:
    return CORE_STAGES if stage in CORE_STAGES else (stage,)


@dataclass
class _StageTask:
    """A batch that waits for one stage, or is running it."""

    batch: Batch
    """The batch as it was before the stages of its current group."""
    stage: Stage
    is_cached_in_child: bool = False
    """Whether the group's process has cached a copy of the batch, after some of its stages."""


class EmbeddedTransport(Transport):
    """Keeps the queue in memory, with one thread to drive each child process."""

    def __init__(self, get_model_bytes: Callable[[str], bytes]) -> None:
        """Create the transport. `get_model_bytes` returns the file of a model version."""
        self._get_model_bytes = get_model_bytes
        self._queue: list[_StageTask] = []
        self._running_tasks: dict[StageGroup, _StageTask] = {}
        self._deaths: list[WorkerDeath] = []
        self._processes: dict[StageGroup, StageProcess] = {}
        self._condition = threading.Condition()
        self._is_stopping = False
        self._threads: list[PeriodicThread] = []

    @override
    def start(self, on_report: Callable[[Batch], None]) -> None:
        self._ensure_process(CORE_STAGES)
        self._threads = [
            PeriodicThread(
                "stages", partial(self._run_next_task, group, on_report), wake=self._wake_threads
            )
            for group in set(map(_get_stage_group, Stage))
        ]

    @override
    def stop(self) -> None:
        with self._condition:
            self._is_stopping = True
            for thread in self._threads:
                thread.request_stop()
            for process in self._processes.values():
                process.kill()
        for thread in self._threads:
            thread.stop()

    @override
    def poll_state(self) -> TransportState:
        with self._condition:
            queued_stages = [task.stage for task in self._queue]
            deaths, self._deaths = self._deaths, []
        stages = {
            stage: StageStatus(workers=1, depth=queued_stages.count(stage)) for stage in Stage
        }
        return TransportState(stages, deaths=deaths)

    @override
    def get_free_slots(self, *, live: bool) -> dict[Stage, int]:
        with self._condition:
            queued_groups = [
                _get_stage_group(task.stage) for task in self._queue if task.batch.is_live == live
            ]
        return {
            stage: _MAX_QUEUE_DEPTH - queued_groups.count(_get_stage_group(stage))
            for stage in Stage
        }

    @override
    def send(self, batch: Batch) -> None:
        with self._condition:
            self._queue.append(_StageTask(batch, batch.stages[0]))
            self._condition.notify_all()

    @override
    def list_queued_batch_ids(self) -> set[str]:
        with self._condition:
            return {task.batch.id for task in (*self._queue, *self._running_tasks.values())}

    @override
    def withdraw_batches(self, batch_ids: Collection[str]) -> set[str]:
        with self._condition:
            withdrawn_ids = {task.batch.id for task in self._queue if task.batch.id in batch_ids}
            self._queue = [task for task in self._queue if task.batch.id not in withdrawn_ids]
        return withdrawn_ids

    def _wake_threads(self) -> None:
        with self._condition:
            self._condition.notify_all()

    def _ensure_process(self, group: StageGroup) -> StageProcess:
        if group not in self._processes:
            self._processes[group] = StageProcess(group, self._fetch_model)
        return self._processes[group]

    def _fetch_model(self, version: str) -> bytes | None:
        try:
            return self._get_model_bytes(version)
        except Exception as error:  # the child process needs a reply; its batch is retried
            log_event(logger, "model.unreadable", logging.WARNING, error=error, model=version)
            return None

    def _run_next_task(self, group: StageGroup, on_report: Callable[[Batch], None]) -> None:
        """Run one stage of one batch, so that a live batch can preempt bulk work between stages."""
        with self._condition:
            self._running_tasks.pop(group, None)
            group_tasks = [task for task in self._queue if task.stage in group]
            if self._is_stopping:
                return
            if not group_tasks:
                self._condition.wait(1)
                return
            process = self._ensure_process(group)
            task = next((task for task in group_tasks if task.batch.is_live), group_tasks[0])
            self._running_tasks[group] = task
            self._queue = [other_task for other_task in self._queue if other_task is not task]
            retained_ids = frozenset(
                other_task.batch.id for other_task in group_tasks if other_task is not task
            )
        try:
            batch = None if task.is_cached_in_child else task.batch
            result = process.advance(StageRequest(task.batch.id, batch, retained_ids))
        except StageProcessDiedError as error:
            self._on_process_death(group, error)
            return
        if isinstance(result, Stage):
            task = _StageTask(task.batch, result, is_cached_in_child=True)
        elif stage := result.get_next_stage():
            task = _StageTask(result, stage)
        else:
            on_report(result)
            return
        with self._condition:
            self._queue.insert(0 if task.is_cached_in_child else len(self._queue), task)
            if not task.is_cached_in_child:
                self._condition.notify_all()

    def _on_process_death(self, group: StageGroup, error: StageProcessDiedError) -> None:
        with self._condition:
            del self._processes[group]
            self._deaths.append(WorkerDeath(self._running_tasks.pop(group).batch.id, error.stage))
            # The batches that the process had cached restart at the group's first stage.
            for task in self._queue:
                if task.is_cached_in_child and task.stage in group:
                    task.is_cached_in_child = False
                    task.stage = task.batch.get_next_stage() or task.stage
        if not self._is_stopping:
            log_event(logger, "worker.died", logging.WARNING, stages=group, code=error.exit_code)
