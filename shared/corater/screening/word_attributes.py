"""The dictionary attributes of a batch's tokens."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from corater.numerics.token_batch import TokenBatch
from corater.schema import tags
from corater.schema.record import Bools, Floats, Ints
from corater.screening.word_frequencies import WordFrequencies
from corater.text.lexicon import CLITIC_ZIPF, ZIPF_OFFSET, get_zipf_by_hash

STOP_WORD_ZIPF = 5.9
"""About a hundred words have at least this Zipf frequency. Such words occur in every topic."""
RARE_WORD_ZIPF = 3.5
_TOPICAL_FRACTION = 0.4
"""The approximate fraction of running English words that are topical."""
_FIRST_NON_ASCII_BYTE = 0x80


def to_topical_probability(zipf: Floats) -> Floats:
    """Convert `zipf` frequencies to probabilities among the topical words of English."""
    probability: Floats = np.exp((zipf - ZIPF_OFFSET) * np.log(10)) / _TOPICAL_FRACTION
    return probability


@dataclass(frozen=True)
class WordAttributes:
    """A batch, and arrays with an entry for each of its tokens."""

    batch: TokenBatch
    is_word: Bools
    """False for punctuation."""
    is_alphabetic: Bools
    """A word that starts with a letter: not a number, or an anonymizer's mask such as @PERSON1."""
    zipf: Floats
    """The higher Zipf frequency of the word and its lemma; 0 for an unknown word."""
    pmi: Floats
    """The pointwise mutual information with the previous word; 0 where that is unknown."""
    ends_common_bigram: Bools
    """Whether the previous word and this word form a listed English bigram."""
    in_cue: Bools
    """Whether the token is part of a discourse cue."""
    is_foreign: Bools
    """A word that starts with a non-ASCII letter, or is frequent in another language."""

    @classmethod
    def from_batch(cls, batch: TokenBatch, frequencies: WordFrequencies) -> Self:
        """Look up each token of `batch` in the lexicon, and each bigram in `frequencies`."""
        is_word = batch.match_tags(tags.WORD)
        is_alphabetic = is_word & (batch.first_byte >= ord("a"))
        word_zipf = get_zipf_by_hash(batch.word_hash) * is_word
        zipf = word_zipf.copy()
        # Most words equal their lemma, and need no second lookup.
        can_use_lemma = is_word if frequencies.accepts_known_lemmas else word_zipf > 0
        inflected_indices = np.flatnonzero(can_use_lemma & (batch.word_hash != batch.lemma_hash))
        lemma_zipf = get_zipf_by_hash(batch.lemma_hash[inflected_indices])
        zipf[inflected_indices] = np.maximum(word_zipf[inflected_indices], lemma_zipf)

        # The bigram list has no contractions.
        can_pair = is_alphabetic & (word_zipf > 0) & (word_zipf != CLITIC_ZIPF)
        right = (
            np.flatnonzero(can_pair[1:] & can_pair[:-1] & (np.diff(batch.sentence_index) == 0)) + 1
        )
        left = right - 1
        pmi, ends_common_bigram = np.zeros(len(batch)), np.zeros(len(batch), dtype=bool)
        pmi[right], ends_common_bigram[right] = frequencies.estimate_pmi(
            batch.word_hash[left], batch.word_hash[right], word_zipf[left] + word_zipf[right]
        )

        is_foreign = is_alphabetic & (batch.first_byte >= _FIRST_NON_ASCII_BYTE)
        candidates = np.flatnonzero(is_alphabetic & (word_zipf < frequencies.MAX_FOREIGN_ZIPF))
        is_foreign[candidates] |= frequencies.foreign_words.contains(batch.word_hash[candidates])
        _, cue_starts, cue_ends = batch.concatenate_spans(
            [payload.cue_spans for payload in batch.payloads]
        )
        return cls(
            batch=batch,
            is_word=is_word,
            is_alphabetic=is_alphabetic,
            zipf=zipf,
            pmi=pmi,
            ends_common_bigram=ends_common_bigram,
            in_cue=batch.mask_spans(cue_starts, cue_ends),
            is_foreign=is_foreign,
        )

    def select_essays(self, essay_indices: Ints) -> Self:
        """Return the essays at `essay_indices`, in that order, without repeating any lookup."""
        token_indices = self.batch.get_token_indices(essay_indices)
        array_fields = fields(self)[1:]
        arrays = {field.name: getattr(self, field.name)[token_indices] for field in array_fields}
        return replace(self, batch=self.batch.select_essays(essay_indices), **arrays)

    def with_labels(self, labels: Ints) -> Self:
        """Return a copy whose batch has `labels`, a `TokenLabel` for each token."""
        return replace(self, batch=self.batch.with_token_labels(labels.astype(np.uint8)))

    @cached_property
    def is_topical(self) -> Bools:
        """The words that can indicate a topic: alphabetic, and neither stop words nor cues."""
        return self.is_alphabetic & (self.zipf < STOP_WORD_ZIPF) & ~self.in_cue
