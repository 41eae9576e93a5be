"""Three bigram language models: of the prompt's essays, of school essays in general, and of filler.

Padding is more probable under the school and filler models than under the prompt model.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from corater.data_files import read_data_file
from corater.numerics.arrays import roll
from corater.numerics.hashing import SortedHashSet, hash_pair, hash_words
from corater.schema.record import Floats, Ints, Record
from corater.screening.parameters import SmoothingParameters
from corater.screening.word_attributes import WordAttributes
from corater.text.lexicon import CLITIC_ZIPF, ZIPF_OFFSET
from corater.text.tokenizer import tokenize

_MODEL_COUNT = 3


class LogProbabilities(NamedTuple):
    """The log probability of each token under each of the three models."""

    prompt: Floats
    school: Floats
    filler: Floats


class TokenLogLikelihoods(NamedTuple):
    """Each token's log probability under every model."""

    english: Floats
    """The log probability of each token in general English."""
    unigram: LogProbabilities
    bigram: LogProbabilities
    """Conditional on the previous token."""


class BigramModels(Record):
    """The counts of the three models.

    Each array has a row for each model and a column for each key. A missing key has the index -1,
    which selects an extra last column of zeros, so a lookup needs no mask.
    """

    words: SortedHashSet
    word_probabilities: Floats = Field(alias="shares")
    context_counts: Floats = Field(alias="contexts")
    """The total count of the stored bigrams that begin with each word."""
    bigrams: SortedHashSet = Field(alias="pairs")
    bigram_counts: Floats = Field(alias="counts")

    @model_validator(mode="after")
    def _validate_shapes(self) -> Self:
        for stored_name, array, keys in (
            ("shares", self.word_probabilities, self.words),
            ("contexts", self.context_counts, self.words),
            ("counts", self.bigram_counts, self.bigrams),
        ):
            if array.shape != (expected := (_MODEL_COUNT, len(keys) + 1)):
                raise ValueError(f"{stored_name} has shape {array.shape}; expected {expected}")
        return self

    @classmethod
    def create_empty(cls) -> Self:
        """Return models with no counts, for a stored model that has none."""
        keys = SortedHashSet.from_hashes(np.zeros(0, np.uint32))
        zeros = np.zeros((_MODEL_COUNT, 1), np.float32)
        return cls(
            words=keys,
            word_probabilities=zeros,
            context_counts=zeros,
            bigrams=keys,
            bigram_counts=zeros,
        )

    @classmethod
    def fit(cls, word_hashes: Ints, parameters: SmoothingParameters) -> Self:
        """Count the training tokens' `word_hashes`, and add the two packaged corpora.

        Training n-grams rarer than `parameters.min_ngram_count` are dropped.
        """
        corpora = (
            _count_corpus(roll(word_hashes, 1), word_hashes, parameters.min_ngram_count),
            _count_packaged_corpus("school-sentences"),
            _count_packaged_corpus("filler"),
        )
        words = SortedHashSet.from_hashes(np.concatenate([corpus.words for corpus in corpora]))
        bigrams = SortedHashSet.from_hashes(np.concatenate([corpus.bigrams for corpus in corpora]))
        return cls(
            words=words,
            word_probabilities=_sum_by_key(
                words, [(corpus.words, corpus.word_probabilities) for corpus in corpora]
            ),
            context_counts=_sum_by_key(
                words, [(corpus.first_words, corpus.bigram_counts) for corpus in corpora]
            ),
            bigrams=bigrams,
            bigram_counts=_sum_by_key(
                bigrams, [(corpus.bigrams, corpus.bigram_counts) for corpus in corpora]
            ),
        )

    def compute_likelihoods(
        self, words: WordAttributes, parameters: SmoothingParameters
    ) -> TokenLogLikelihoods:
        """Compute the log probabilities of each token of `words`, smoothed with `parameters`.

        With `c` a count and `f` a relative frequency in a model's corpus:

            P(w) = (1 - english_weight) * f(w) + english_weight * P_English(w)
            P(w | v) = (c(v w) + context_prior * P(w)) / (c(v) + context_prior)
        """
        batch, weight, prior = words.batch, parameters.english_weight, parameters.context_prior
        zipf = np.where(words.zipf > 0, words.zipf, parameters.unknown_word_zipf)
        zipf[zipf == CLITIC_ZIPF] = parameters.clitic_zipf
        log_english = ((zipf - ZIPF_OFFSET) * np.log(10)).astype(np.float32)
        word_columns = self.words.find_indices(batch.word_hash)
        context_columns = np.where(batch.is_essay_start, -1, roll(word_columns, 1))
        unigram = (1 - weight) * self.word_probabilities.take(word_columns, axis=1)
        unigram = unigram + weight * np.exp(log_english)
        bigram = (
            self.bigram_counts.take(self.bigrams.find_indices(batch.bigram_hash), axis=1)
            + prior * unigram
        )
        bigram /= self.context_counts.take(context_columns, axis=1) + prior
        return TokenLogLikelihoods(
            log_english, LogProbabilities(*np.log(unigram)), LogProbabilities(*np.log(bigram))
        )


class _CorpusCounts(NamedTuple):
    words: Ints
    word_probabilities: Floats
    bigrams: Ints
    first_words: Ints
    """The first word of each of `bigrams`."""
    bigram_counts: Ints


def _count_corpus(previous_hashes: Ints, word_hashes: Ints, min_count: int) -> _CorpusCounts:
    words, word_counts = np.unique(word_hashes, return_counts=True)
    bigrams, first_indices, bigram_counts = np.unique(
        hash_pair(previous_hashes, word_hashes), return_index=True, return_counts=True
    )
    word_mask, bigram_mask = word_counts >= min_count, bigram_counts >= min_count
    return _CorpusCounts(
        words[word_mask],
        word_counts[word_mask] / max(len(word_hashes), 1),
        bigrams[bigram_mask],
        previous_hashes[first_indices[bigram_mask]],
        bigram_counts[bigram_mask],
    )


@cache
def _count_packaged_corpus(name: str) -> _CorpusCounts:
    """Count the n-grams of data file `name`. The placeholder `_` is counted only as context."""
    word_hashes = hash_words(map(str.lower, tokenize(read_data_file(__package__, name)).words))
    is_literal = word_hashes != hash_words("_")
    return _count_corpus(roll(word_hashes, 1)[is_literal], word_hashes[is_literal], 1)


def _sum_by_key(keys: SortedHashSet, rows: Sequence[tuple[Ints, Floats | Ints]]) -> Floats:
    """Sum each row's (hashes, values) into a column for each of `keys`, and add a zero column."""
    sums = [
        np.bincount(keys.find_indices(hashes) + 1, values, len(keys) + 1) for hashes, values in rows
    ]
    return np.pad(np.array(sums, np.float32)[:, 1:], ((0, 0), (0, 1)))
