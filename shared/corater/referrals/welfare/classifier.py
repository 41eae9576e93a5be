"""Three models that score a sentence as a disclosure, in increasing order of cost.

They are a pooling network, a logistic regression on word pairs, and a support vector machine (SVM)
on a sentence embedding. Their errors differ. `models/recipe/welfare` builds their weight files.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from importlib.resources import files
from itertools import chain
from typing import NamedTuple

import numpy as np

from corater.numerics.hashing import hash_pair
from corater.referrals.welfare.encoder import SentenceEncoder
from corater.referrals.welfare.patterns import NormalizeWord
from corater.referrals.welfare.rules import Concern
from corater.referrals.welfare.vocabulary import WelfareVocabulary, WordIds
from corater.schema.record import Floats, Ints

DATA_DIRECTORY = files(__package__) / "data"
CONCERNS = [concern for concern in Concern if concern is not Concern.PHRASE]
"""The outputs of the pooling network, in order."""
PAIR_BUCKET_BITS = 18
WINDOW_WORDS = 12
"""A disclosure may be part of a run-on sentence, so a longer sentence is also scored in windows."""
_STRIDE_WORDS = 4
"""The distance between the starts of windows. A window is three blocks of this length."""
_WORD_PENALTY = 0.24
"""Subtracted for each word, since a long sentence activates more features at random."""
_WINDOW_PENALTY = 2.5
"""Subtracted for a window, since it lacks its context."""
_RBF_GAMMA = 1.5
_BATCH_SIZE = 64


class ScoredSentence(NamedTuple):
    """A sentence's score in the pooling network, for the concern that scores highest."""

    score: float
    concern: Concern
    word_ids: WordIds
    """The word IDs of the highest-scoring span: the whole sentence or one window."""


class WelfareClassifier:
    def __init__(self, normalize_word: NormalizeWord) -> None:
        """Load the packaged weights. `normalize_word` maps a typed word to its tokens."""
        self._arrays = _load_arrays("classifier")
        vocabulary = WelfareVocabulary(
            self._arrays["words"].tobytes().decode().split(), normalize_word
        )
        self.encode_words = vocabulary.encode_words

    def filter_sentences(
        self, sentences: Sequence[WordIds], min_score: float
    ) -> dict[int, ScoredSentence]:
        """Return, by index, the `sentences` that score at least `min_score` in the pooling network.

        Each word has a vector of feature activations, which are max-pooled over the sentence. Each
        concern's score is a linear function of the result.
        """
        # Batching by length minimizes padding.
        order = sorted(range(len(sentences)), key=lambda index: len(sentences[index]))
        results: dict[int, ScoredSentence] = {}
        for start in range(0, len(order), _BATCH_SIZE):
            indices = order[start : start + _BATCH_SIZE]
            batch_results = self._filter_batch([sentences[index] for index in indices], min_score)
            results |= {indices[row]: sentence for row, sentence in batch_results}
        return results

    def _filter_batch(
        self, sentences: Sequence[WordIds], min_score: float
    ) -> Iterator[tuple[int, ScoredSentence]]:
        arrays = self._arrays
        lengths: Ints = np.array(list(map(len, sentences)))[:, None]
        block_count = -(-max(int(lengths.max()), WINDOW_WORDS) // _STRIDE_WORDS)
        padded_length = block_count * _STRIDE_WORDS
        padded_ids: Ints = np.zeros((len(sentences), padded_length), np.int32)
        flat_ids: list[int] = list(chain.from_iterable(sentences))
        padded_ids[np.arange(padded_length) < lengths] = flat_ids
        activations = arrays["strengths"].take(padded_ids.T, 0)
        # Pooling by block first lets the overlapping windows and the whole sentence share the work.
        by_block = activations.reshape(block_count, _STRIDE_WORDS, len(sentences), -1).max(axis=1)
        by_window = np.maximum(np.maximum(by_block[:-2], by_block[1:-1]), by_block[2:])
        # Span 0 is the whole sentence, and span i is window i - 1.
        by_span = np.concatenate([by_block.max(axis=0, keepdims=True), by_window])
        # The weights are small integers, so the sums are exact in any order, and so in any batch.
        sums = by_span.astype(np.float32) @ arrays["weights"]
        scores = sums * arrays["weight_step"] + arrays["bias"]

        window_starts = np.arange(block_count - 2) * _STRIDE_WORDS
        window_lengths = np.minimum(lengths - window_starts, WINDOW_WORDS)
        window_penalties = np.where(
            window_lengths > WINDOW_WORDS - _STRIDE_WORDS,
            _WORD_PENALTY * window_lengths + _WINDOW_PENALTY,
            np.inf,
        )
        span_scores = scores.max(axis=2).T - np.hstack([_WORD_PENALTY * lengths, window_penalties])
        for row in np.flatnonzero(span_scores.max(axis=1) >= min_score).tolist():
            span, word_ids = span_scores[row].argmax(), sentences[row]
            if span:
                word_ids = word_ids[window_starts[span - 1] :][:WINDOW_WORDS]
            concern = CONCERNS[scores[span, row].argmax()]
            yield row, ScoredSentence(float(span_scores[row, span]), concern, word_ids)

    def score_pairs(self, word_ids: WordIds) -> float:
        """Score a sentence's `word_ids` by logistic regression on words and nearby word pairs."""
        arrays, buckets = self._arrays, hash_word_pairs(word_ids)
        total = arrays["pair_weights"][buckets].sum() * arrays["pair_step"].item()
        return float(total / len(buckets) ** 0.5 + arrays["pair_bias"])

    def score_embedding(self, word_ids: WordIds) -> float:
        """Score a sentence's `word_ids` by the SVM on its embedding, in several milliseconds."""
        arrays, (encoder, support_vectors) = self._arrays, self._encoder_and_support_vectors
        unit_vector = to_centered_unit_vectors(encoder.embed_sentence(word_ids), arrays["centre"])
        return float(
            compute_rbf_kernel(support_vectors, unit_vector) @ arrays["duals"] + arrays["intercept"]
        )

    @cached_property
    def _encoder_and_support_vectors(self) -> tuple[SentenceEncoder, Floats]:
        """The encoder and support vectors, loaded lazily: they take 30 MB and are seldom needed."""
        support_vectors = self._arrays["support"] * self._arrays["support_step"]
        return SentenceEncoder(_load_arrays("encoder")), support_vectors


def hash_word_pairs(word_ids: WordIds) -> Ints:
    """Return the distinct buckets of the unigrams, bigrams and skip-grams of `word_ids`.

    A skip-gram is a pair with one or two words between.
    """
    # 1 marks a sentence boundary. The left element is 0 for a unigram, an even number for a bigram,
    # and an odd number for a skip-gram.
    ids = np.array([1, *(word_id + 2 for word_id in word_ids), 1], np.uint32)
    left = np.concatenate([ids * 0, ids[:-1] * 2, ids[:-2] * 2 + 1, ids[:-3] * 2 + 1])
    right = np.concatenate([ids, ids[1:], ids[2:], ids[3:]])
    return np.unique(hash_pair(left, right) >> 32 - PAIR_BUCKET_BITS)


def to_centered_unit_vectors(vectors: Floats, center: Floats) -> Floats:
    """Subtract `center`, the mean of ordinary sentences, from `vectors`, and scale to unit norm."""
    offsets = vectors - center
    unit_vectors: Floats = offsets / np.linalg.norm(offsets, axis=-1, keepdims=True)
    return unit_vectors


def compute_rbf_kernel(left: Floats, right: Floats) -> Floats:
    """Return the RBF kernel between the unit vectors in the rows of `left` and of `right`."""
    similarities: Floats = np.exp(2 * _RBF_GAMMA * (left @ right.T - 1))
    return similarities


def _load_arrays(name: str) -> dict[str, np.ndarray]:
    with (DATA_DIRECTORY / f"{name}.npz").open("rb") as file, np.load(file) as archive:
        return dict(archive)
