"""Loads a model's stages, splits essays into batches, and runs the stages on a batch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from corater.errors import CoraterError
from corater.schema.payload import Payload
from corater.schema.stage import Stage
from corater.serialization.model_file import ModelFile
from corater.stages.doubtful_text import parse_with_doubtful_text, run_with_doubtful_text
from corater.stages.registry import STAGES, StageFunction

_MAX_BATCH_ESSAYS = 256
_MAX_BATCH_CHARACTERS = 300_000

# Allocate and free 16 MiB to raise glibc's dynamic thresholds (M_MMAP_THRESHOLD in mallopt(3)),
# after which it retains twice that much free memory. Otherwise it returns each batch's arrays to
# the kernel, and the next batch pays for the page faults.
np.empty(16 << 20, np.uint8)

type Runner = Callable[[Sequence[Payload]], list[Payload]]
"""A stage's function, bound to its stage model."""


def bind_stage[M](run: StageFunction[M], stage_model: M) -> Runner:
    """Return a function that calls the stage function `run` on a batch with `stage_model`."""
    return lambda batch: run(batch, stage_model)


def load_stage(stage: Stage, model_file: ModelFile) -> Runner:
    """Import only the code of `stage`, and bind it to its stage model from `model_file`."""
    model_class, run = STAGES[stage].import_code()
    return partial(
        parse_with_doubtful_text if stage is Stage.PARSE else run_with_doubtful_text,
        bind_stage(run, model_file.load_part(stage, model_class)),
    )


def run_stages(batch: Sequence[Payload], stages: Sequence[Runner]) -> list[Payload]:
    """Pass `batch` through each of `stages` in order, and return the last one's payloads."""
    payloads = list(batch)
    for run_stage in stages:
        payloads = run_stage(payloads)
    return payloads


def iter_batches(payloads: Iterable[Payload], size_multiplier: int = 1) -> Iterator[list[Payload]]:
    """Split `payloads` into batches that amortize overhead while keeping memory use small.

    A batch ends at 256 essays, or as soon as it exceeds 300,000 characters. Both limits are
    multiplied by `size_multiplier`.
    """
    max_essays = size_multiplier * _MAX_BATCH_ESSAYS
    max_characters = size_multiplier * _MAX_BATCH_CHARACTERS
    batch: list[Payload] = []
    character_count = 0
    for payload in payloads:
        batch.append(payload)
        character_count += len(payload.text)
        if len(batch) == max_essays or character_count > max_characters:
            yield batch
            batch, character_count = [], 0
    if batch:
        yield batch


def run_isolating_failures[Result](
    run: Callable[[Sequence[Payload]], list[Result]],
    batch: Sequence[Payload],
    on_failure: Callable[[Payload, Exception], Result],
) -> list[Result]:
    """Return a result for each payload, retrying them one at a time if the batch raises.

    Args:
        run: Computes one result for each payload that it receives.
        batch: The payloads to pass to `run`.
        on_failure: Builds the result for a payload on which `run` raises even in a batch of one.

    Raises:
        CoraterError: If `run` raises one, since that indicates a problem with the model.
    """
    try:
        return run(batch)
    except CoraterError:
        raise
    except Exception as error:
        if len(batch) == 1:
            return [on_failure(batch[0], error)]
    return [
        result for payload in batch for result in run_isolating_failures(run, [payload], on_failure)
    ]
