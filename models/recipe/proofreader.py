"""Train one of the proofreader's two networks. See `models/README.md`.

Each learns the edits from errors injected into clean sentences, and learns which tokens teachers
annotate from REALEC.
"""

import argparse
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, batched, chain, groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

import corater_en
from corater.numerics.hashing import SortedHashSet, hash_words
from corater.proofreading.edits import Edit
from corater.proofreading.features import compute_token_features
from corater.proofreading.transformer import ENCODER_DEPTH, ENCODER_DIGEST, compute_word_vectors
from corater.schema.record import Floats
from corater.screening.word_frequencies import load_word_frequencies
from corater.stages.encoder import load_network
from corater.stages.encoder.checkpoint import DEFAULT_ENCODER, identify_checkpoint
from corater.stages.encoder.embedding import Embedder
from corater.stages.encoder.parameters import EncoderParameters
from corater.stages.parse.tagger import Tagger, load_tagger

from . import corpora, error_injection
from .networks import VOCABULARY_SIZE, Example, LoraNetwork, LstmNetwork


class Hyperparameters(NamedTuple):
    """The optimization settings of one network."""

    tokens_per_batch: int
    learning_rate: float
    weight_decay: float


LSTM_EPOCHS = 24
LSTM_HYPERPARAMETERS = Hyperparameters(tokens_per_batch=900, learning_rate=4e-3, weight_decay=0.05)
LORA_HYPERPARAMETERS = Hyperparameters(
    tokens_per_batch=400, learning_rate=1.5e-3, weight_decay=0.01
)
WARMUP_FRACTION = 0.02
UNANNOTATED_TOKEN_WEIGHT = 0.3
"""The weight of the edit loss of a token that REALEC labels correct, since many are mislabeled."""

_NO_LABEL = -1
_SENTENCES_PER_ENCODER_CALL = 200
_LOSS_DIVISOR = 900
"""A batch's summed loss is divided by this constant, so that a small batch has less weight."""
_RARELY_ANNOTATED_EDITS = [Edit.KEEP, Edit.COMMA_AFTER, Edit.SPLICE, Edit.RUN_ON]
"""The edits allowed for a token that REALEC labels correct: its teachers often ignore these."""


class ExampleBuilder:
    """Converts sentences to the tensors that the networks are trained on."""

    def __init__(
        self, vocabulary: SortedHashSet, tagger: Tagger, embedder: Embedder | None = None
    ) -> None:
        """Create a builder.

        Args:
            vocabulary: The hashes of the words that have an embedding.
            tagger: Tags the sentences with their errors, as at inference.
            embedder: Computes the word vectors. Without it they have zero width.
        """
        self._vocabulary, self._tagger, self._embedder = vocabulary, tagger, embedder

    def build_synthetic_examples(
        self, clean_sentences: list[error_injection.TaggedSentence], rng: random.Random
    ) -> list[Example]:
        """Inject errors drawn from `rng` into `clean_sentences`, and label them with edits."""
        sentences = list(error_injection.inject_errors(clean_sentences, rng))
        edit_labels = torch.tensor([token.edit for token in chain(*sentences)])
        words = [[token.word for token in sentence] for sentence in sentences]
        return self._build_examples(words, edit_labels, torch.full_like(edit_labels, _NO_LABEL))

    def build_realec_examples(self, sentences: list[corpora.LabeledSentence]) -> list[Example]:
        """Convert REALEC's `sentences`, which have error labels and no edit labels."""
        error_labels = torch.tensor(
            [int(is_error) for sentence in sentences for is_error in sentence.is_error]
        )
        words = [sentence.words for sentence in sentences]
        return self._build_examples(words, torch.full_like(error_labels, _NO_LABEL), error_labels)

    def _build_examples(
        self, sentences: list[list[str]], edit_labels: torch.Tensor, error_labels: torch.Tensor
    ) -> list[Example]:
        words = list(chain(*sentences))
        features = compute_token_features(words, self._tagger([words])[0], load_word_frequencies())
        chunks = batched(sentences, _SENTENCES_PER_ENCODER_CALL, strict=False)
        inputs = (
            self._vocabulary.find_indices(features.words) + 1,
            features.tags.astype(int),
            features.numeric_features,
            np.vstack(list(map(self._compute_word_vectors, chunks))),
        )
        columns = [*map(torch.from_numpy, inputs), edit_labels, error_labels]
        sentence_lengths = list(map(len, sentences))
        split_columns = [column.split(sentence_lengths) for column in columns]
        return list(map(Example, *split_columns, strict=True))

    def _compute_word_vectors(self, sentences: Sequence[list[str]]) -> Floats:
        words = list(chain(*sentences))
        if not self._embedder:
            return np.zeros((len(words), 0))
        sentence_starts = list(accumulate(map(len, sentences[:-1]), initial=0))
        space_flags = "".join(map(corpora.infer_space_flags, sentences))
        return compute_word_vectors(self._embedder, words, space_flags, sentence_starts)


def build_batches(
    examples: Sequence[Example], tokens_per_batch: int, rng: random.Random
) -> list[Example]:
    """Stack sentences of equal length into batches, so that no padding is needed.

    Args:
        examples: One example per sentence.
        tokens_per_batch: The approximate maximum size of a batch.
        rng: Shuffles the sentences and the batches.
    """
    sorted_examples = sorted(examples, key=lambda example: (len(example.word_ids), rng.random()))
    batches: list[list[Example]] = []
    for length, group in groupby(sorted_examples, lambda example: len(example.word_ids)):
        bucket = list(group)
        batch_count = -(-len(bucket) * length // tokens_per_batch)
        batches += [bucket[offset::batch_count] for offset in range(batch_count)]
    rng.shuffle(batches)
    return [Example(*map(torch.stack, zip(*batch, strict=True))) for batch in batches]


def compute_loss(logits: torch.Tensor, batch: Example) -> torch.Tensor:
    """Compute the edit loss plus the error detection loss of a network's `logits` for `batch`.

    REALEC says only whether a token is wrong, so its edit loss is the negative log probability of
    the set of edits that agree with that label.
    """
    is_correct, is_error = batch.error_labels == 0, batch.error_labels == 1
    is_rarely_annotated = one_hot(torch.tensor(_RARELY_ANNOTATED_EDITS), len(Edit)).any(0)
    is_allowed = one_hot(batch.edit_labels.clamp(min=0), len(Edit)).bool()
    is_allowed[batch.edit_labels == _NO_LABEL] = True
    is_allowed[is_correct] = is_rarely_annotated
    is_allowed[is_error] = ~is_rarely_annotated
    log_probabilities = logits[..., :-1].log_softmax(-1).masked_fill(~is_allowed, -1e9)

    has_error_label = batch.error_labels >= 0
    detection_loss = binary_cross_entropy_with_logits(
        logits[..., -1][has_error_label],
        batch.error_labels[has_error_label].float(),
        reduction="sum",
    )
    weights = torch.where(is_correct, UNANNOTATED_TOKEN_WEIGHT, 1)
    return (detection_loss - (weights * log_probabilities.logsumexp(-1)).sum()) / _LOSS_DIVISOR


def train_network(
    network: nn.Module,
    examples_by_epoch: Iterable[list[Example]],
    epoch_ends: Sequence[float],
    hyperparameters: Hyperparameters,
) -> None:
    """Train with AdamW, a linear warm-up and a linear decay, and print each epoch's loss.

    Args:
        network: The network, whose trainable parameters are updated in place.
        examples_by_epoch: The sentences of each epoch.
        epoch_ends: The fraction of all steps that is complete at the end of each epoch.
        hyperparameters: The batch size and the optimizer's settings.
    """
    rng = random.Random(0)
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, weight_decay=hyperparameters.weight_decay, fused=True)
    for examples, (start, end) in zip(examples_by_epoch, pairwise((0, *epoch_ends)), strict=True):
        batches = build_batches(examples, hyperparameters.tokens_per_batch, rng)
        progress_by_batch = np.linspace(start, end, len(batches), endpoint=False)
        losses = []
        for batch, progress in zip(batches, progress_by_batch, strict=True):
            rate_factor = min(progress / WARMUP_FRACTION + 0.01, 1 - progress)
            optimizer.param_groups[0]["lr"] = hyperparameters.learning_rate * rate_factor
            optimizer.zero_grad()
            loss = compute_loss(network(batch), batch)
            loss.backward()
            nn.utils.clip_grad_norm_(parameters, 1)
            optimizer.step()
            losses.append(loss.item())
        print(f"{end:.0%}: loss {np.mean(losses):.4f}", flush=True)


def save_weights(network: nn.Module, path: Path, **extra_arrays: Any) -> None:
    """Write the trainable parameters of `network` as float16, and `extra_arrays`, to `path`."""
    weights = {
        name: parameter.detach().half().numpy()
        for name, parameter in network.named_parameters()
        if parameter.requires_grad
    }
    np.savez_compressed(path, **extra_arrays, **weights)


def load_default_embedder() -> Embedder:
    """Load the default encoder at the proofreader's depth, and exit if its digest has changed."""
    checkpoint = identify_checkpoint(DEFAULT_ENCODER)
    if checkpoint.digest != ENCODER_DIGEST:
        raise SystemExit(f"The encoder has changed. Set ENCODER_DIGEST to {checkpoint.digest}.")
    parameters = EncoderParameters(depth=ENCODER_DEPTH)
    return Embedder(load_network(checkpoint, parameters), parameters)


def main() -> None:
    """Train the network that the command line names, and save its weights."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=("plain", "neural"))
    parser.add_argument("treebank", type=Path, help="the directory of UD English-EWT")
    parser.add_argument("realec", type=Path, help="REALEC's train.tsv")
    parser.add_argument("--out", type=Path, required=True, help="the output directory")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    rng, tagger = random.Random(0), load_tagger(corater_en.PIPELINE_DIRECTORY)
    realec_sentences = corpora.read_realec(arguments.realec)[: -corpora.VALIDATION_SENTENCE_COUNT]
    clean_sentences = corpora.collect_clean_sentences(arguments.treebank, realec_sentences, tagger)
    word_counts = Counter(token.word.lower() for token in chain(*clean_sentences))
    vocabulary = SortedHashSet.from_hashes(
        hash_words(word for word, _ in word_counts.most_common(VOCABULARY_SIZE))
    )
    arguments.out.mkdir(parents=True, exist_ok=True)
    output_path = arguments.out / f"{arguments.network}.npz"

    embedder = load_default_embedder() if arguments.network == "neural" else None
    builder = ExampleBuilder(vocabulary, tagger, embedder)
    realec_examples = builder.build_realec_examples(realec_sentences)
    feature_count = realec_examples[0].numeric_features.shape[1]
    if embedder is None:
        network = LstmNetwork(feature_count)
        # REALEC is small, and would be memorized if it were in more than every third epoch.
        examples_by_epoch = (
            builder.build_synthetic_examples(clean_sentences, rng)
            + (realec_examples if epoch % 3 == 2 else [])
            for epoch in range(LSTM_EPOCHS)
        )
        epoch_ends = [(epoch + 1) / LSTM_EPOCHS for epoch in range(LSTM_EPOCHS)]
        train_network(network, examples_by_epoch, epoch_ends, LSTM_HYPERPARAMETERS)
        save_weights(network, output_path, vocabulary=vocabulary.keys)
    else:
        first_examples = builder.build_synthetic_examples(clean_sentences, rng)
        second_examples = builder.build_synthetic_examples(clean_sentences, rng)
        network = LoraNetwork(embedder.network, feature_count)
        # Encoding is slow, so the last epoch reuses a quarter of the first epoch's examples.
        epochs = [
            synthetic_examples + realec_examples
            for synthetic_examples in (first_examples, second_examples, first_examples[::4])
        ]
        train_network(network, epochs, (0.42, 0.84, 1), LORA_HYPERPARAMETERS)
        save_weights(network, output_path)


if __name__ == "__main__":
    main()
