"""The per-token input features of the edit taggers.

The taggers are trained on little text, so most of their lexical knowledge comes from the table of
common bigrams: which function words occur next to a word, and whether another form of the word
would fit its neighbours better. Both are measured by pointwise mutual information (PMI).
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from corater.numerics.hashing import hash_words
from corater.proofreading.edits import PREPOSITIONS, WORD_FORM_EDITS
from corater.schema.record import Floats, Ints
from corater.screening.word_frequencies import WordFrequencies
from corater.text.lexicon import get_zipf_by_hash, is_word

# A word's features include its PMI with each probe word, placed on its left or on its right.
_LEFT_PROBE_WORDS = (
    *PREPOSITIONS,
    *("the", "a", "an", "many", "much", "very", "is", "have", "can", "they", "it"),
)
_RIGHT_PROBE_WORDS = (*PREPOSITIONS, "the", "that", "is", "are", "them", "people")
_MAX_ZIPF = 7.5


class TokenFeatures(NamedTuple):
    """Arrays with one row per token."""

    words: Ints
    """The hash of the lower-case word."""
    tags: Ints
    """The ASCII code of the `Tag`."""
    numeric_features: Floats


def compute_token_features(
    words: Sequence[str], tags: str, frequencies: WordFrequencies
) -> TokenFeatures:
    """Compute the features of each token of a text.

    Neighbours are taken across sentence boundaries too. That is harmless, since one of the two
    tokens is then punctuation, for which the PMI is 0.

    Args:
        words: The tokens as the student wrote them.
        tags: One `Tag` character per token.
        frequencies: The bigram frequencies of English.
    """
    # Context-free features are computed once per word type (distinct word), and then indexed.
    index_by_type: dict[str, int] = {}
    type_indices = np.array(
        [index_by_type.setdefault(word, len(index_by_type)) for word in words], int
    )
    form_hashes = np.array([_hash_word_forms(word) for word in index_by_type], np.uint32)
    zipf = np.minimum(get_zipf_by_hash(form_hashes.ravel()), _MAX_ZIPF).reshape(form_hashes.shape)
    word_hashes = form_hashes[:, :1]
    type_features = np.column_stack(
        [
            [_compute_shape_flags(word) for word in index_by_type],
            zipf[:, 0] / _MAX_ZIPF,
            # Whether each other form exists, and its frequency relative to the word's.
            zipf[:, 1:] > 0,
            (zipf[:, 1:] - zipf[:, :1]) * (zipf[:, 1:] > 0) / 2,
            _compute_pmi(hash_words(_LEFT_PROBE_WORDS), word_hashes, frequencies),
            _compute_pmi(word_hashes, hash_words(_RIGHT_PROBE_WORDS), frequencies),
        ]
    )
    padded_hashes = np.pad(word_hashes[type_indices], ((1, 1), (0, 0)))
    previous_hashes, next_hashes = padded_hashes[:-2], padded_hashes[2:]
    context_features = [
        _compute_pmi(previous_hashes, form_hashes[type_indices], frequencies),
        _compute_pmi(form_hashes[type_indices], next_hashes, frequencies),
        _compute_pmi(previous_hashes, next_hashes, frequencies),  # as if the token were deleted
    ]
    return TokenFeatures(
        word_hashes[type_indices, 0],
        np.frombuffer(tags.encode(), np.uint8),
        np.column_stack([type_features[type_indices], *context_features]).astype(np.float32),
    )


def _compute_pmi(left: Ints, right: Ints, frequencies: WordFrequencies) -> Floats:
    """Return the scaled PMI of each bigram of word hashes. The two arrays are broadcast."""
    # Presence in the table is evidence for a bigram, so it adds 1. The 3 only scales the feature.
    return frequencies.compute_pmi(left, right, listed_bonus=1) / 3


@lru_cache(maxsize=50_000)
def _hash_word_forms(word: str) -> tuple[int, ...]:
    """Return the hashes of lower-cased `word` and its `WORD_FORM_EDITS` forms; 0 for no form."""
    is_capitalized, word = word[0].isupper(), word.lower()
    can_inflect = word.isalpha() and (is_word(word) or not is_capitalized)  # not an unknown name
    forms = [inflect(word) if can_inflect else None for inflect in WORD_FORM_EDITS.values()]
    return tuple(hash_words([word, *(form if form and form != word else "" for form in forms)]))


def _compute_shape_flags(word: str) -> list[bool]:
    suffix_flags = [word.endswith(suffix) for suffix in ("s", "ed", "ing", "ly")]
    return [word[0].isupper(), word.isupper(), word[0].isdigit(), word[0] in "aeiou", *suffix_flags]
