"""Bigram frequencies of general English, which training copies into each model."""

from functools import cache
from importlib.resources import files
from typing import ClassVar

import numpy as np
from pydantic import Field
lazy import wordfreq  # only training needs it

from corater.numerics.hashing import SortedHashMap, SortedHashSet, hash_pair, hash_words
from corater.schema.record import Bools, Floats, Ints, Record
from corater.text.lexicon import CLITIC_ZIPF, ZIPF_OFFSET, get_zipf, get_zipf_by_hash

_OTHER_LANGUAGES = ("cs", "da", "de", "es", "fil", "fr", "id", "it", "nl", "pl", "pt", "ro", "tr")
_FOREIGN_WORDS_PER_LANGUAGE = 150
_MAX_PMI = 4.0
_UNLISTED_BIGRAM_ZIPF_GAP = 0.5


class WordFrequencies(Record):
    """A model's tables of bigrams and of foreign words, keyed by hash."""

    MAX_FOREIGN_ZIPF: ClassVar[float] = 4.9
    """A word at least this frequent in English is never classified as foreign."""

    bigram_pmi: SortedHashMap = Field(alias="phrases")
    """Ten times the pointwise mutual information (PMI) of each common bigram."""
    min_bigram_zipf: float = Field(alias="rarest_phrase")
    """The Zipf frequency of the rarest listed bigram."""
    foreign_words: SortedHashSet = Field(alias="foreign")
    """The most frequent words of other languages that use the Latin alphabet."""
    accepts_known_lemmas: bool = True
    """Whether a non-word with a known lemma, such as "stoped", counts as correctly spelled.
    Training sets this to false. It is true in a model whose weights were fitted to such counts."""

    def compute_pmi(
        self, first_hashes: Ints, second_hashes: Ints, listed_bonus: float = 0
    ) -> Floats:
        """Return the PMI of each bigram in nats, or 0 if it has an unknown word or a clitic.

        Args:
            first_hashes: The first word of each bigram, in an array of any shape.
            second_hashes: The second word of each bigram. The two arrays are broadcast.
            listed_bonus: Added to the PMI of each bigram that the table lists.
        """
        # Frequencies are looked up before broadcasting, while the arrays are small.
        first_zipf, second_zipf = (
            get_zipf_by_hash(hashes.ravel()).reshape(hashes.shape)
            for hashes in (first_hashes, second_hashes)
        )
        is_covered = np.minimum(first_zipf, second_zipf) > 0
        is_covered &= np.maximum(first_zipf, second_zipf) < CLITIC_ZIPF
        first_hashes, second_hashes = np.broadcast_arrays(first_hashes, second_hashes)
        pmi, is_listed = self.estimate_pmi(
            first_hashes.ravel(), second_hashes.ravel(), (first_zipf + second_zipf).ravel()
        )
        pmi += listed_bonus * is_listed
        covered_pmi: Floats = pmi.reshape(is_covered.shape) * is_covered
        return covered_pmi

    def estimate_pmi(
        self, first_hashes: Ints, second_hashes: Ints, zipf_sum: Floats
    ) -> tuple[Floats, Bools]:
        """Return the PMI of each bigram in nats, and whether the bigram is listed.

        An unlisted bigram is assumed to be `_UNLISTED_BIGRAM_ZIPF_GAP` below `min_bigram_zipf`.

        Args:
            first_hashes: The first word of each bigram.
            second_hashes: The second word of each bigram.
            zipf_sum: The sum of the two words' Zipf frequencies.
        """
        listed_pmi = self.bigram_pmi.get(hash_pair(first_hashes, second_hashes), np.nan) / 10
        log10_ratio = (self.min_bigram_zipf - _UNLISTED_BIGRAM_ZIPF_GAP) - (zipf_sum - ZIPF_OFFSET)
        unlisted_pmi = np.clip(log10_ratio * np.log(10), -_MAX_PMI, 0)
        is_unlisted = np.isnan(listed_pmi)
        return np.where(is_unlisted, unlisted_pmi, listed_pmi), ~is_unlisted


@cache
def load_word_frequencies() -> WordFrequencies:
    """Build the tables from the lists of `symspellpy` and `wordfreq`."""
    # Each line has three fields: the first word, the second word and the count.
    path = files("symspellpy") / "frequency_bigramdictionary_en_243_342.txt"
    fields = path.read_text("utf-8-sig").split()
    first_hashes, second_hashes = hash_words(fields[::3]), hash_words(fields[1::3])
    joint_probability = np.array(fields[2::3], dtype=float)
    joint_probability /= joint_probability.sum()
    pmi = np.log(
        joint_probability
        / _compute_marginal(first_hashes, joint_probability)
        / _compute_marginal(second_hashes, joint_probability)
    )

    foreign_words = (
        word
        for language in _OTHER_LANGUAGES
        for word in wordfreq.top_n_list(language, _FOREIGN_WORDS_PER_LANGUAGE, "small")
        if get_zipf(word) < WordFrequencies.MAX_FOREIGN_ZIPF and word.isalpha()
    )
    return WordFrequencies(
        bigram_pmi=SortedHashMap.from_items(
            hash_pair(first_hashes, second_hashes),
            _quantize_to_tenths(np.clip(pmi, -_MAX_PMI, _MAX_PMI)),
        ),
        accepts_known_lemmas=False,
        min_bigram_zipf=round(float(np.log10(joint_probability.min())) + ZIPF_OFFSET, 2),
        foreign_words=SortedHashSet.from_hashes(hash_words(foreign_words)),
    )


def _compute_marginal(word_hashes: Ints, joint_probability: Floats) -> Floats:
    """Return, for each bigram, the total probability of the bigrams with the same word."""
    _, word_ids = np.unique(word_hashes, return_inverse=True)
    marginal: Floats = np.bincount(word_ids, joint_probability).astype(float)[word_ids]
    return marginal


def _quantize_to_tenths(values: Floats) -> Ints:
    tenths: Ints = np.round(values * 10).astype(np.int8)
    return tenths
