"""The child process in which a coordinator without Redis runs its stages.

An essay that crashes or stalls a stage then ends only that process. The coordinator requests one
stage of one batch at a time. The child caches the batch between stages, so it is copied only twice.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from corater.child_process import ChildDiedError, ChildProcess, call_parent
from corater.schema.stage import Stage
from corater.stages.registry import import_stages
from corater_services import logs, runtime_settings
from corater_services.messaging.batch import Batch
from corater_services.workers.runner import (
    ModelFetcher,
    StageMonitor,
    StageRunner,
    enforce_stage_timeout,
)


class StageRequest(NamedTuple):
    """A request to run the next stage of a batch."""

    batch_id: str
    batch: Batch | None
    """None if the process has cached the batch from an earlier request."""
    retained_batch_ids: frozenset[str]
    """The other batches that the process must keep in its cache."""


class StageProcessDiedError(Exception):
    """The stage process crashed, timed out or was killed."""

    def __init__(self, exit_code: int, stage: Stage | None) -> None:
        """Record the `exit_code`, and the running `stage`, known only for an isolated batch."""
        self.exit_code = exit_code
        self.stage = stage


class LocalStageExecutor:
    """Runs some stages in this process, and caches each batch between them."""

    def __init__(
        self, stages: tuple[Stage, ...], fetch_model: ModelFetcher, monitor: StageMonitor
    ) -> None:
        """Run `stages`, with `fetch_model` and `monitor` as for `StageRunner`."""
        self._stages, self._runner = stages, StageRunner(fetch_model, monitor)
        self._cached_batches: dict[str, Batch] = {}

    def advance(self, request: StageRequest) -> Batch | Stage:
        """Run one stage of the batch that `request` names.

        Returns:
            The batch's next stage if that also runs here, in which case the batch stays cached.
            Otherwise the batch.
        """
        batch = request.batch or self._cached_batches[request.batch_id]
        self._cached_batches = {
            batch_id: cached_batch
            for batch_id, cached_batch in self._cached_batches.items()
            if batch_id in request.retained_batch_ids
        }
        if stage := batch.get_next_stage():
            batch = self._runner.advance(batch, stage)
        if (stage := batch.get_next_stage()) is None or stage not in self._stages:
            return batch
        self._cached_batches[request.batch_id] = batch
        return stage


class _RunningStageNotice(NamedTuple):
    """Tells the coordinator which stage is running. `stage` is None when the stage has finished."""

    stage: Stage | None


class _ModelFileRequest(NamedTuple):
    version: str


class StageProcess:
    """The coordinator's handle on a child process that has a `LocalStageExecutor`."""

    def __init__(self, stages: tuple[Stage, ...], fetch_model: ModelFetcher) -> None:
        """Start a process for `stages`. The child calls `fetch_model` through this process."""
        self._fetch_model = fetch_model
        self._running_stage: Stage | None = None
        log_level = logging.getLevelName(logging.getLogger("corater_services").getEffectiveLevel())
        self._process: ChildProcess[StageRequest, Batch | Stage] = ChildProcess(
            partial(_create_handler, stages, log_level),
            callback=self._handle_child_message,
            environment=runtime_settings.SINGLE_THREAD_ENVIRONMENT,
            new_session=True,  # Ctrl-C is for the coordinator, which drains this process
        )

    def advance(self, request: StageRequest) -> Batch | Stage:
        """Pass `request` to the child's `LocalStageExecutor.advance`. Only one thread may call it.

        Raises:
            StageProcessDiedError: The child has exited, and this handle must be replaced.
        """
        self._running_stage = None
        try:
            return self._process.call(request)
        except ChildDiedError as error:
            raise StageProcessDiedError(error.exit_code, self._running_stage) from None

    def kill(self) -> None:
        """Kill the child and wait for it to exit. Any thread may call it."""
        self._process.kill()

    def _handle_child_message(
        self, message: _RunningStageNotice | _ModelFileRequest
    ) -> bytes | None:
        if isinstance(message, _ModelFileRequest):
            return self._fetch_model(message.version)
        self._running_stage = message.stage
        return None


# The functions below run in the child process.


def _create_handler(
    stages: tuple[Stage, ...], log_level: str
) -> Callable[[StageRequest], Batch | Stage]:
    logs.configure(log_level)
    import_stages(stages)
    return LocalStageExecutor(stages, _fetch_model_from_parent, _track_stage).advance


def _fetch_model_from_parent(version: str) -> bytes | None:
    model_bytes: bytes | None = call_parent(_ModelFileRequest(version))
    return model_bytes


@contextmanager
def _track_stage(batch: Batch, stage: Stage) -> Iterator[None]:
    if batch.is_isolated:
        call_parent(_RunningStageNotice(stage))
    with enforce_stage_timeout():
        yield
    if batch.is_isolated:
        call_parent(_RunningStageNotice(None))
