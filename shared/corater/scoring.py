"""Scoring a stream of essays on any number of prompts, in order and in bounded memory."""

import pickle
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from queue import SimpleQueue

from corater.child_process import ChildDiedError, ChildProcess
from corater.errors import CoraterError
from corater.model import Model
from corater.referrals import check_unscored_text
from corater.release import RELEASE
from corater.schema.outcome import Outcome, Status
from corater.schema.payload import Payload
from corater.schema.referral import ALL_CHECKS, Checks
from corater.stages.registry import CORE_STAGES, import_stages
from corater.stages.runner import iter_batches, run_isolating_failures

type ModelsByPrompt = Mapping[str, Model]
type BatchScorer = Callable[[list[Payload]], list[Outcome]]
"""Scores one batch, all of whose essays are for the same model."""
type BatchMapper = Callable[[Iterable[list[Payload]]], Iterator[list[Outcome]]]
"""Scores several batches, and yields their outcomes in order."""
type _ScoringProcess = ChildProcess[tuple[BatchScorer | None, bytes], bytes]

_MAX_BATCHES_PER_CHUNK = 8
_PENDING_BATCHES_PER_PROCESS = 2


class ScoringPool:
    """The child processes for one call of `score_stream`."""

    def __init__(self, process_count: int) -> None:
        """Start `process_count` processes, which import the stages while the caller opens files."""
        self.process_count = process_count
        self._processes: list[_ScoringProcess] = [
            ChildProcess(_ScoringHandler, forwarded_errors=(Exception,))
            for _ in range(process_count)
        ]
        self._idle_processes: SimpleQueue[_ScoringProcess] = SimpleQueue()
        for process in self._processes:
            self._idle_processes.put(process)
        self._processes_with_scorer: set[_ScoringProcess] = set()
        self._executor = ThreadPoolExecutor(process_count)

    def map_batches(
        self, scorer: BatchScorer, payload_batches: Iterable[list[Payload]]
    ) -> Iterator[list[Outcome]]:
        """Queue `payload_batches` now, and return an iterator that waits for their outcomes.

        `scorer` holds the models and is sent to each process only once, so every call must pass
        the same `scorer`.
        """
        # Pickling in this thread keeps a process from idling between two batches.
        requests = map(pickle.dumps, payload_batches)
        replies = self._executor.map(partial(self._call_idle_process, scorer), requests)
        return map(pickle.loads, replies)

    def close(self) -> None:
        """Kill the processes, and cancel the batches that are still queued."""
        for process in self._processes:
            process.kill()
        self._executor.shutdown(cancel_futures=True)

    def _call_idle_process(self, scorer: BatchScorer, pickled_batch: bytes) -> bytes:
        process = self._idle_processes.get()
        try:
            has_scorer = process in self._processes_with_scorer
            self._processes_with_scorer.add(process)
            return process.call((None if has_scorer else scorer, pickled_batch))
        finally:
            self._idle_processes.put(process)


class _ScoringHandler:
    """Runs in a process of a pool, and keeps the scorer that comes with its first batch."""

    _scorer: BatchScorer

    def __init__(self) -> None:
        import_stages(CORE_STAGES)

    def __call__(self, request: tuple[BatchScorer | None, bytes]) -> bytes:
        scorer, pickled_batch = request
        self._scorer = scorer or self._scorer
        return pickle.dumps(self._scorer(pickle.loads(pickled_batch)))


def score_stream(
    models: ModelsByPrompt,
    payloads: Iterable[Payload],
    pool: ScoringPool | None = None,
    checks: Checks = ALL_CHECKS,
    *,
    force: bool = False,
) -> Iterator[Outcome]:
    """Yield an outcome for each essay, in order, with the status `failed` if scoring it raises.

    Args:
        models: The model for each prompt. An essay on any other prompt fails.
        payloads: The essays. Only a few batches are read ahead of the outcomes.
        pool: The processes to score in. If None, essays are scored in this process.
        checks: The kinds of referral to look for.
        force: Whether to give final scores even where a model is not validated.

    Raises:
        CoraterError: A model cannot run, or a process of the pool died.
    """
    # Where prompts are mixed, a larger chunk still gives each model a full batch.
    model_count = len({model.version for model in models.values()})
    batches_per_chunk = min(model_count, _MAX_BATCHES_PER_CHUNK)
    scorer: BatchScorer = partial(_score_batch, dict(models), checks, force)
    map_batches: BatchMapper = partial(pool.map_batches, scorer) if pool else partial(map, scorer)
    max_pending_batches = _PENDING_BATCHES_PER_PROCESS * pool.process_count if pool else 0
    pending_chunks: deque[Iterator[Outcome]] = deque()
    try:
        for chunk in iter_batches(payloads, batches_per_chunk):
            pending_chunks.append(_submit_chunk(chunk, models, map_batches))
            if (len(pending_chunks) - 1) * batches_per_chunk >= max_pending_batches:
                yield from pending_chunks.popleft()
        yield from chain.from_iterable(pending_chunks)
    except ChildDiedError:
        raise CoraterError(
            "A scoring process was killed, as happens when memory runs out. Run it again, with "
            "fewer --jobs or more memory."
        ) from None


def _submit_chunk(
    chunk: Sequence[Payload], models: ModelsByPrompt, map_batches: BatchMapper
) -> Iterator[Outcome]:
    """Submit `chunk` in single-model batches, and return a lazy iterator over its outcomes."""
    indices_by_model: defaultdict[Model | None, list[int]] = defaultdict(list)
    for index, payload in enumerate(chunk):
        indices_by_model[models.get(payload.prompt)].append(index)
    outcome_batches = map_batches(
        batch
        for indices in indices_by_model.values()
        for batch in iter_batches(chunk[index] for index in indices)
    )

    def iter_in_input_order() -> Iterator[Outcome]:
        indices = chain.from_iterable(indices_by_model.values())
        outcomes = dict(zip(indices, chain.from_iterable(outcome_batches), strict=True))
        yield from (outcomes[index] for index in range(len(chunk)))

    return iter_in_input_order()


def _score_batch(
    models: ModelsByPrompt, checks: Checks, force: bool, batch: list[Payload]
) -> list[Outcome]:
    model = models.get(batch[0].prompt)

    def build_failed_outcome(payload: Payload, reason: str) -> Outcome:
        return Outcome(
            id=payload.id,
            prompt=payload.prompt,
            model_version=model.version if model else None,
            release=RELEASE,
            status=Status.FAILED,
            reason=reason,
            referrals=check_unscored_text(payload.source_text, checks),
        )

    if model is None:
        reason = "No model was given for this prompt."
        return [build_failed_outcome(payload, reason) for payload in batch]

    def handle_error(payload: Payload, error: Exception) -> Outcome:
        if isinstance(error, MemoryError | ImportError):  # caused by the machine, not the essay
            raise error
        # Report only the type, since the error's message could quote the essay.
        return build_failed_outcome(payload, f"Scoring this essay raised {type(error).__name__}.")

    score_payloads = partial(model.score_payloads, checks=checks, force=force)
    return run_isolating_failures(score_payloads, batch, handle_error)
