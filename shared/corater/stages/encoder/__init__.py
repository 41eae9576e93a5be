"""The encoder stage: features from one pass of a pretrained transformer over an essay.

The features are the essay's embedding, which is the mean of its token vectors; its rate of
off-topic sentences; and, for short answers or with fine-tuning, the scores of a regression head.
PyTorch is imported only when a model is trained or run.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate

import numpy as np
from pydantic import Field

from corater.features.encoder_names import (
    STRAY_RATE,
    get_embedding_feature_names,
    get_tuned_feature_names,
)
from corater.numerics.cross_validation import TrainingTargets
from corater.numerics.token_batch import TokenBatch, attach_features
from corater.schema.payload import Payload
from corater.schema.record import Floats, Record
from corater.stages.encoder.checkpoint import Checkpoint, locate_checkpoint, require_extra
from corater.stages.encoder.embedding import Embedder, EncodedEssay, TokenizedEssay
from corater.stages.encoder.off_topic_sentences import (
    OffTopicSentenceDetector,
    embed_inserted_sentences,
    get_english_frequencies,
)
from corater.stages.encoder.parameters import EncoderParameters
from corater.stages.encoder.sentences import TokenIds
from corater.stages.variants import expand_variants, merge_variants
lazy from corater.stages.encoder.head import RegressionHead, merge_heads

# These modules import PyTorch.
lazy from corater.stages.encoder.network import PretrainedEncoder, resolve_device
lazy from corater.stages.encoder.tuning import train_fold_heads

__all__ = [
    "EncoderModel",
    "EncoderOptions",
    "check_device",
    "fit",
    "load_network",
    "locate_checkpoint",
    "run",
]

DEVICE_VARIABLE = "CORATER_DEVICE"
_FINE_TUNING_TIME_FRACTION, _HEAD_TIME_FRACTION = 0.9, 0.3
"""The fractions of the stage's training time for fine-tuning and for a head, to report progress."""
_MERGE_ESSAY_COUNT = 100
"""The number of essays on which the merged head's scores are rescaled."""
_NO_FOLD = -1
"""The fold of an essay that has no training target."""


class EncoderModel(Record):
    """What the encoder stage learns. It identifies the checkpoint, but does not hold it."""

    checkpoint: Checkpoint = Field(alias="weights")
    parameters: EncoderParameters
    off_topic_detector: OffTopicSentenceDetector | None = Field(alias="strays")
    head_weights: dict[str, Floats] | None = Field(alias="tuned")
    """The state of the `RegressionHead`, if there is one."""
    fine_tuned: bool


class EncoderOptions(Record):
    """The options with which the stage is trained."""

    checkpoint: Checkpoint
    fine_tune: bool = False
    device: str | None = None
    parameters: EncoderParameters = EncoderParameters()

    def load_network(self) -> PretrainedEncoder:
        """Load the encoder, and check that it supports fine-tuning if that is requested."""
        network = load_network(self.checkpoint, self.parameters, self.device)
        if self.fine_tune:
            network.require_tunable(self.parameters.fine_tuning.layer_count)
        return network


def run(payloads: Sequence[Payload], encoder_model: EncoderModel) -> list[Payload]:
    """Return copies of `payloads` with the features from `encoder_model` added."""
    parameters = encoder_model.parameters
    embedder = Embedder(load_network(encoder_model.checkpoint, parameters), parameters)
    if not payloads:
        return []
    variants, suspect_essay_indices = expand_variants(payloads)
    head = _load_head(encoder_model, embedder.network)
    essays = embedder.encode_essays(map(embedder.tokenize_essay, variants), {})
    rows = [_compute_features(essay, encoder_model.off_topic_detector, head) for essay in essays]
    return merge_variants(_attach_features(variants, rows), suspect_essay_indices)


def fit(
    payloads: Sequence[Payload],
    targets: TrainingTargets,
    options: EncoderOptions,
    report_progress: Callable[[float], object],
    *,
    off_topic_sentences: Sequence[str],
    use_head: bool,
) -> tuple[EncoderModel, list[Payload]]:
    """Fit the encoder stage.

    Args:
        payloads: The training essays, after the content stage. Any beyond the first
            `len(targets)` are not trained on, and get the features of a new essay.
        targets: The scores and fold of each training essay.
        options: The checkpoint, device and parameters, and whether to fine-tune.
        report_progress: Called with each increment, as a fraction of this stage's work.
        off_topic_sentences: Sentences on other topics. If empty, no off-topic detector is fitted.
        use_head: Whether to train a regression head. Fine-tuning always trains one.

    Returns:
        The stage's model, and copies of `payloads` with out-of-fold features.
    """
    network, parameters = options.load_network(), options.parameters
    thread_count = (os.cpu_count() or 1) if network.is_on_cpu else 1
    embedder = Embedder(network, parameters, thread_count)
    variants, suspect_essay_indices = expand_variants(payloads)
    folds = np.append(targets.folds, np.full(len(payloads) - len(targets), _NO_FOLD))
    folds = np.append(folds, folds[suspect_essay_indices])
    texts = list(map(embedder.tokenize_essay, variants))
    tuning_fraction = (
        _FINE_TUNING_TIME_FRACTION if options.fine_tune else _HEAD_TIME_FRACTION * use_head
    )
    progress_per_token = (1 - tuning_fraction) / sum(text.token_count for text in texts)
    sample: dict[int, EncodedEssay] = {}
    state_cache: dict[TokenIds, Floats] = {}

    def encode_variants(indices: Sequence[int]) -> Iterator[tuple[int, EncodedEssay]]:
        essays = embedder.encode_essays((texts[index] for index in indices), state_cache)
        for index, essay in zip(indices, essays, strict=True):
            report_progress(0 if index in sample else progress_per_token * texts[index].token_count)
            yield index, essay

    # Only the sample's states stay in memory. The last pass reuses them and streams the rest.
    for index, essay in encode_variants(_sample_essays(texts, targets, parameters.sample_tokens)):
        state_cache.update(zip(texts[index].windows, essay.window_states, strict=True))
        sample[index] = essay

    detector = None
    detector_by_fold: dict[int, OffTopicSentenceDetector] = {}
    if off_topic_sentences:
        genuine_indices = [index for index in sample if targets.is_genuine[index]]
        genuine_essays = [sample[index] for index in genuine_indices]
        detector, fold_detectors = OffTopicSentenceDetector.fit(
            genuine_essays,
            folds[genuine_indices],
            embed_inserted_sentences(embedder, genuine_essays, off_topic_sentences, targets.seed),
            get_english_frequencies(network.decode_vocabulary()),
            parameters.off_topic,
        )
        detector_by_fold.update(enumerate(fold_detectors))

    head_weights = None
    head_by_fold: dict[int, RegressionHead] = {}
    if options.fine_tune or use_head:
        # An augmented copy has its original's scores, and is trained on too.
        sample_indices, sample_essays = list(sample), list(sample.values())
        fold_heads = train_fold_heads(
            embedder,
            sample_essays,
            targets.scores[sample_indices],
            folds[sample_indices],
            parameters.get_tuning_parameters(options.fine_tune),
            targets.seed,
            lambda fraction: report_progress(tuning_fraction * fraction),
        )
        head_weights = merge_heads(fold_heads, sample_essays[:_MERGE_ESSAY_COUNT])
        head_by_fold.update(enumerate(fold_heads))
    encoder_model = EncoderModel(
        checkpoint=options.checkpoint,
        parameters=parameters,
        off_topic_detector=detector,
        head_weights=head_weights,
        fine_tuned=options.fine_tune,
    )
    head = _load_head(encoder_model, network)
    rows = [
        _compute_features(
            essay,
            detector_by_fold.get(folds[index], detector),
            head_by_fold.get(folds[index], head),
        )
        for index, essay in encode_variants(range(len(variants)))
    ]
    return encoder_model, merge_variants(_attach_features(variants, rows), suspect_essay_indices)


def load_network(
    checkpoint: Checkpoint, parameters: EncoderParameters, device: str | None = None
) -> PretrainedEncoder:
    """Return the encoder, from a cache that models with the same checkpoint share.

    Args:
        checkpoint: The pretrained weights to find on this machine.
        parameters: `parameters.depth` is the fraction of the layers to load.
        device: A PyTorch device name. The default is `CORATER_DEVICE`, or else "cpu".
    """
    device = device or os.environ.get(DEVICE_VARIABLE) or "cpu"
    return _load_cached_network(checkpoint, parameters.depth, device)


def check_device(device: str) -> None:
    """Raise an error unless PyTorch is installed and can use `device`."""
    require_extra()
    resolve_device(device)


@lru_cache(maxsize=3)
def _load_cached_network(checkpoint: Checkpoint, depth: float, device: str) -> PretrainedEncoder:
    # `locate_checkpoint` reports a missing PyTorch, so call it before the lazy import resolves.
    directory = locate_checkpoint(checkpoint)
    return PretrainedEncoder(directory, depth, device)


def _load_head(encoder_model: EncoderModel, network: PretrainedEncoder) -> RegressionHead | None:
    if encoder_model.head_weights is None:
        return None
    parameters = encoder_model.parameters.get_tuning_parameters(encoder_model.fine_tuned)
    return RegressionHead.from_arrays(encoder_model.head_weights, network, parameters)


def _sample_essays(
    texts: Sequence[TokenizedEssay], targets: TrainingTargets, max_tokens: int
) -> list[int]:
    """Return random indices of non-empty essays with targets, with at most `max_tokens` in all."""
    order = np.random.default_rng(targets.seed).permutation(len(targets)).tolist()
    running_totals = accumulate(texts[index].token_count for index in order)
    return [
        index
        for index, total in zip(order, running_totals, strict=True)
        if texts[index].token_count and total <= max_tokens
    ]


def _compute_features(
    essay: EncodedEssay, detector: OffTopicSentenceDetector | None, head: RegressionHead | None
) -> dict[str, float]:
    features = {STRAY_RATE: detector.compute_rate(essay)} if detector else {}
    if head is not None:
        scores = head.score_essay(essay)
        features |= zip(get_tuned_feature_names(len(scores)), scores, strict=True)
    lengths = essay.sentence_lengths
    embedding = lengths @ essay.sentence_vectors / max(lengths.sum(), 1)
    return features | dict(
        zip(get_embedding_feature_names(len(embedding)), embedding.tolist(), strict=True)
    )


def _attach_features(
    payloads: Sequence[Payload], rows: Sequence[dict[str, float]]
) -> list[Payload]:
    columns = np.array([list(row.values()) for row in rows]).T
    return attach_features(TokenBatch(payloads), dict(zip(rows[0], columns, strict=True)))
