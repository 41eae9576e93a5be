"""Running one stage on a batch, for the workers and the embedded coordinator alike."""

import logging
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache, partial

from corater.errors import CoraterError
from corater.referrals import attach_referrals
from corater.referrals.similar import load_training_fingerprints
from corater.schema.payload import Payload
from corater.schema.referral import Checks
from corater.schema.stage import Stage
from corater.serialization.model_file import ModelFile
from corater.stages import runner
from corater.stages.runner import Runner
from corater_services.logs import log_event
from corater_services.messaging.batch import Batch, EssayFailure
from corater_services.workers import config

DEFAULT_CACHED_MODELS = 64

type ModelFetcher = Callable[[str], bytes | None]
type StageMonitor = Callable[[Batch, Stage], AbstractContextManager[object]]

logger = logging.getLogger(__name__)


@contextmanager
def enforce_stage_timeout() -> Iterator[None]:
    """End this process with SIGALRM if the block runs for longer than `STAGE_TIMEOUT_SECONDS`."""
    signal.alarm(config.STAGE_TIMEOUT_SECONDS)
    try:
        yield
    finally:
        signal.alarm(0)


class _ModelMissingError(Exception):
    """The model's file is unavailable, or its hash is not the requested version."""


class StageRunner:
    """Runs stages on batches, and caches the most recently used models."""

    def __init__(
        self,
        fetch_model: ModelFetcher,
        monitor: StageMonitor,
        max_cached_models: int = DEFAULT_CACHED_MODELS,
    ) -> None:
        """Create a runner with empty caches.

        Args:
            fetch_model: Returns the file of a model version, or None if it is unavailable.
            monitor: Returns a context manager that is active while a stage runs on a batch's
                essays, but not while its model loads.
            max_cached_models: The size of each stage's cache.
        """
        self._fetch_model, self._monitor = fetch_model, monitor
        self._cached_loaders: dict[Stage, Callable[[Stage, str, Checks], Runner]] = {
            stage: lru_cache(max_cached_models)(self._load_stage) for stage in Stage
        }

    def advance(self, batch: Batch, stage: Stage) -> Batch:
        """Return a copy of `batch` after `stage` has run on it.

        An essay that raises an exception moves from `payloads` to `failures`. If the model cannot
        be loaded, the copy has no payloads, and has a `model_error`.
        """
        version = batch.model_version
        try:
            run_stage = self._cached_loaders[stage](stage, version, batch.checks)
        except _ModelMissingError:
            return batch.model_copy(update={"payloads": [], "model_error": "model_missing"})
        except Exception as error:
            log_event(
                logger, "model.unusable", logging.ERROR, error=error, stage=stage, model=version
            )
            return batch.model_copy(update={"payloads": [], "model_error": "model_unusable"})
        with self._monitor(batch, stage):
            started_at = time.perf_counter()
            payloads, failures = _run_isolating_failures(run_stage, stage, batch.payloads)
            stage_seconds = batch.stage_seconds | {stage: time.perf_counter() - started_at}
        if stage is batch.stages[-1]:
            payloads = [_strip_to_result(payload) for payload in payloads]
        return batch.model_copy(
            update={
                "payloads": payloads,
                "failures": (*batch.failures, *failures),
                "stage_seconds": stage_seconds,
            }
        )

    def _load_stage(self, stage: Stage, version: str, checks: Checks) -> Runner:
        model_bytes = self._fetch_model(version)
        if model_bytes is None or (model := ModelFile.from_bytes(model_bytes)).version != version:
            raise _ModelMissingError
        run_stage = runner.load_stage(stage, model)
        if stage is Stage.PARSE:  # referrals need the document, which is never serialized
            add_referrals = partial(
                attach_referrals,
                training_fingerprints=load_training_fingerprints(model),
                checks=checks,
            )
            run_stage = partial(runner.run_stages, stages=[run_stage, add_referrals])
        # Load lazy resources, such as the spaCy pipeline, now, so that a failure or a slow load is
        # not attributed to an essay.
        run_stage([])
        return run_stage


def _strip_to_result(payload: Payload) -> Payload:
    """Drop the text and the features, which the coordinator does not need."""
    return Payload(
        id=payload.id,
        prompt=payload.prompt,
        verdict=payload.verdict,
        indicators=payload.indicators,
        referrals=payload.referrals,
    )


def _run_isolating_failures(
    run_stage: Runner, stage: Stage, payloads: list[Payload]
) -> tuple[list[Payload], list[EssayFailure]]:
    """Return the payloads that the stage completed, and a failure for each of the others."""

    def record_failure(payload: Payload, error: Exception) -> Payload | EssayFailure:
        log_event(
            logger, "stage.error", logging.WARNING, error=error, stage=stage, ticket=payload.id
        )
        return EssayFailure(id=payload.id, stage=stage, error=type(error).__name__)

    def run_subset(subset: Sequence[Payload]) -> list[Payload | EssayFailure]:
        return [*run_stage(subset)]

    try:
        results = runner.run_isolating_failures(run_subset, payloads, record_failure)
    except CoraterError as error:  # the coordinator's probe shows whether the model is the cause
        results = [record_failure(payload, error) for payload in payloads]
    return (
        [result for result in results if isinstance(result, Payload)],
        [result for result in results if isinstance(result, EssayFailure)],
    )
