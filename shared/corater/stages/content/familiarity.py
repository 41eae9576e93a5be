"""How much of a short answer's wording the training answers share.

A model knows only the wordings that it has seen. It scores a right answer in other words too low,
and a wrong answer that puts the right words in other phrases too high.
"""

from typing import Self

import numpy as np
from pydantic import Field

from corater.numerics.arrays import roll
from corater.numerics.hashing import SortedHashMap, hash_pair, mark_run_starts
from corater.schema.record import Bools, Floats, Ints, Record
from corater.screening.word_attributes import WordAttributes


class FamiliarityParameters(Record):
    """Chosen on ASAP-SAS's training split and `benchmarks/holding/development.toml`."""

    min_answer_count: int = 3
    """An n-gram in fewer answers is not stored, because it would expose one student's text."""
    half_familiar_fraction: float = 0.024
    """A word that this fraction of the answers use counts as half familiar."""
    topical_words_prior: float = 8
    words_prior: float = 80
    """Pseudo-counts in the denominators of `unfamiliar_words` and `unfamiliar_phrasing`."""


class FamiliarityModel(Record):
    """The lemmas, and the bigrams and trigrams of stems, in the training answers."""

    parameters: FamiliarityParameters = FamiliarityParameters()
    answer_count: int = Field(ge=1)
    ngram_counts: SortedHashMap
    """The number of training answers that contain each n-gram."""

    @classmethod
    def fit(cls, answers: WordAttributes) -> Self:
        """Count the n-grams of the training `answers`."""
        batch, parameters = answers.batch, FamiliarityParameters()
        essay_index = batch.essay_index[answers.is_word].astype(np.int64)
        # Each (answer, hash) is packed into one integer, so that an answer counts once.
        answer_hashes = np.unique(essay_index << 32 | _hash_ngrams(answers)).astype(np.uint32)
        hashes, counts = np.unique(answer_hashes, return_counts=True)
        is_stored = counts >= parameters.min_answer_count
        return cls(
            parameters=parameters,
            answer_count=batch.essay_count,
            ngram_counts=SortedHashMap(keys=hashes[is_stored], values=counts[is_stored]),
        )

    def compute_features(
        self, answers: WordAttributes, *, leave_one_out: bool = False
    ) -> dict[str, Floats]:
        """Return two features of each of `answers`. Both ignore misspelled words.

        - `unfamiliar_words`, from 0 to 1, is the fraction of its topical words that few training
          answers use.
        - `unfamiliar_phrasing`, from 0 to 1, is the fraction of its bigrams and trigrams that are
          not stored. It is higher for a brief answer, which has less evidence for its score.

        Set `leave_one_out` for the training answers, so that none is compared with itself.
        """
        batch, parameters, is_word = answers.batch, self.parameters, answers.is_word
        hashes = _hash_ngrams(answers)
        counts = self.ngram_counts.get(hashes.ravel(), 0).reshape(hashes.shape) - leave_one_out
        fractions = counts * (counts >= parameters.min_answer_count) / self.answer_count
        essay_index, in_dictionary = batch.essay_index[is_word], answers.zipf[is_word] > 0

        def compute_means(values: Floats, mask: Bools, prior: float) -> Floats:
            sums = np.bincount(essay_index, values * mask, batch.essay_count)
            means: Floats = sums / (np.bincount(essay_index, mask, batch.essay_count) + prior)
            return means

        novelty = 1 / (1 + fractions[0] / parameters.half_familiar_fraction)
        is_topical = answers.is_topical[is_word] & in_dictionary
        is_spelled = in_dictionary | ~answers.is_alphabetic[is_word] | (fractions[0] > 0)
        ends_spelled_pair = is_spelled & (mark_run_starts(essay_index) | roll(is_spelled, 1))
        familiarity = (fractions[1:] > 0).mean(axis=0)
        return {
            "unfamiliar_words": compute_means(novelty, is_topical, parameters.topical_words_prior),
            "unfamiliar_phrasing": 1
            - compute_means(familiarity, ends_spelled_pair, parameters.words_prior),
        }


def _hash_ngrams(answers: WordAttributes) -> Ints:
    """Hash each word, and the bigram and trigram that end at it, in shape (3, words)."""
    stems = answers.batch.stem_hash[answers.is_word]
    has_previous = ~mark_run_starts(answers.batch.essay_index[answers.is_word])
    bigrams = hash_pair(roll(stems, 1) * has_previous, stems)
    trigrams = hash_pair(roll(bigrams, 1) * has_previous, stems)
    return np.array([answers.batch.lemma_hash[answers.is_word], bigrams, trigrams])
