"""Training of a `RegressionHead` on cached states, so that the frozen layers run only once."""

import copy
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from math import ceil
from threading import Event, Lock

import numpy as np
import torch

from corater.numerics.cross_validation import FOLD_COUNT
from corater.numerics.token_batch import divide_or_zero
from corater.schema.record import Floats, Ints
from corater.stages.encoder.embedding import Embedder, EncodedEssay
from corater.stages.encoder.head import STD_EPSILON, RegressionHead
from corater.stages.encoder.layers import limit_to_one_thread
from corater.stages.encoder.network import PretrainedEncoder
from corater.stages.encoder.parameters import TuningParameters

_STANDARDIZATION_TOKENS = 10_000
"""The sample size for the mean and standard deviation of the head's input."""


def train_fold_heads(
    embedder: Embedder,
    essays: Sequence[EncodedEssay],
    scores: Floats,
    folds: Ints,
    parameters: TuningParameters,
    seed: int,
    report_progress: Callable[[float], object],
) -> list[RegressionHead]:
    """Return a head for each fold, trained on the essays outside that fold.

    Args:
        embedder: Has the network, and the number of folds to train concurrently.
        essays: In random order, since the first essays are the sample for standardization.
        scores: Of shape (essay_count, score_count).
        folds: The fold of each essay.
        parameters: The head's size and the optimizer's settings.
        seed: The random state of the initial weights and of the batches.
        report_progress: Called with each increment, as a fraction of the work of all folds.
    """
    initial_head = _initialize_head(embedder.network, essays, scores, parameters, seed)
    progress_lock, stop_event = Lock(), Event()
    targets = divide_or_zero(scores - scores.mean(axis=0), scores.std(axis=0))

    def report_step(fraction: float) -> None:
        if stop_event.is_set():  # after an interrupt, each thread stops at its next step
            raise CancelledError
        with progress_lock:
            report_progress(fraction / FOLD_COUNT)

    def train_fold(fold: int) -> RegressionHead:
        head, train_indices = copy.deepcopy(initial_head), np.flatnonzero(folds != fold).tolist()
        train_essays = [essays[index] for index in train_indices]
        rng = np.random.default_rng([seed, fold])
        with limit_to_one_thread():
            _train_head(head, train_essays, targets[train_indices], parameters, rng, report_step)
        return head

    with ThreadPoolExecutor(embedder.thread_count) as pool:
        try:
            return list(pool.map(train_fold, range(FOLD_COUNT)))
        finally:
            stop_event.set()


def _initialize_head(
    network: PretrainedEncoder,
    essays: Sequence[EncodedEssay],
    scores: Floats,
    parameters: TuningParameters,
    seed: int,
) -> RegressionHead:
    layers = network.load_next_layers(parameters.layer_count) if parameters.layer_count else []
    head = RegressionHead(layers, network.width, parameters.unit_count, scores.shape[1])
    head.to(network.model.device)
    weights = np.random.default_rng(seed).uniform(-1, 1, head.units.weight.shape)
    running_totals = np.cumsum([essay.sentence_lengths.sum() for essay in essays])
    sample_size = 1 + int(np.searchsorted(running_totals, _STANDARDIZATION_TOKENS))
    with limit_to_one_thread(), torch.no_grad():
        vectors = head.compute_token_vectors(essays[:sample_size])
        head.vector_mean.copy_(vectors.mean(0))
        head.vector_spread.copy_(vectors.std(0) + STD_EPSILON)
        head.score_mean.copy_(torch.tensor(scores.mean(axis=0)))
        head.score_spread.copy_(torch.tensor(scores.std(axis=0)))
        head.units.weight.copy_(torch.tensor(weights / np.sqrt(network.width)))
        head.units.bias.fill_(parameters.initial_bias)
        head.readout.weight.zero_()
        head.readout.bias.zero_()
    return head


def _train_head(
    head: RegressionHead,
    essays: Sequence[EncodedEssay],
    targets: Floats,
    parameters: TuningParameters,
    rng: np.random.Generator,
    report_progress: Callable[[float], object],
) -> None:
    """Minimize the mean squared error with AdamW, with linear warmup and linear decay."""
    min_batches = min(parameters.min_batches_per_epoch, len(essays))
    batch_count = max(ceil(len(essays) / parameters.batch_size), min_batches)
    step_count = parameters.epochs * batch_count
    warmup_steps = parameters.warmup_fraction * step_count
    head_weights = [*head.units.parameters(), *head.readout.parameters()]
    optimizer = torch.optim.AdamW(
        [
            {"params": head.layers.parameters(), "lr": parameters.layer_learning_rate},
            {"params": head_weights, "lr": parameters.head_learning_rate},
        ],
        fused=True,
    )
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / warmup_steps, 1 - step / step_count)
    )
    expected = torch.tensor(targets, dtype=torch.float32, device=head.score_mean.device)
    for _ in range(parameters.epochs):
        for batch_indices in np.array_split(rng.permutation(len(essays)), batch_count):
            predictions = head([essays[index] for index in batch_indices.tolist()])
            torch.nn.functional.mse_loss(predictions, expected[batch_indices]).backward()
            optimizer.step()
            optimizer.zero_grad()
            scheduler.step()
            report_progress(1 / step_count)
