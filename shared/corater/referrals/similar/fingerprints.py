"""Winnowing (Schleimer, Wilkerson and Aiken, 2003): a text as a sample of its n-gram hashes.

The minimum hash of every `WINDOW_SIZE` consecutive word n-grams is a fingerprint. Two texts that
share `NGRAM_LENGTH + WINDOW_SIZE - 1` consecutive words, at any position, always share a
fingerprint. Models store fingerprints, so both constants and the hash function are part of the
model format.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from corater.numerics.hashing import SortedHashSet, hash_ngrams, mark_run_starts
from corater.numerics.token_hashing import SpaceSeparatedWords
from corater.referrals.similar.prompt_ngrams import PromptNgrams
from corater.schema.record import Bools, Ints

NGRAM_LENGTH = 4
WINDOW_SIZE = 4
_INVALID_HASH = np.uint32(2**32 - 1)
"""Marks an n-gram that crosses a text boundary. Any valid hash in a window is smaller."""


class Fingerprints(NamedTuple):
    """The distinct (hash, essay) pairs of a batch, sorted by hash and then by essay."""

    hashes: Ints
    essays: Ints
    """Indices in the batch."""
    essay_count: int

    def select(self, mask: Bools) -> Fingerprints:
        """Return the pairs for which `mask` is true."""
        return Fingerprints(self.hashes[mask], self.essays[mask], self.essay_count)

    def count_by_essay(self) -> Ints:
        return np.bincount(self.essays, minlength=self.essay_count)


def compute_fingerprints(
    texts: Sequence[bytes], prompt_ngrams: Iterable[PromptNgrams] = ()
) -> Fingerprints:
    """Fingerprint each text, independently of the others in the batch.

    Args:
        texts: Space-separated words, from `to_spaced_words`.
        prompt_ngrams: A fingerprint is dropped if these n-grams cover all of its words.
    """
    word_hashes, word_essays = _hash_words(texts)
    ngrams = hash_ngrams(word_hashes, NGRAM_LENGTH)
    ngrams[_reduce_windows(np.logical_or, word_hashes == 0, NGRAM_LENGTH)] = _INVALID_HASH
    window_minima = _reduce_windows(np.minimum, ngrams, WINDOW_SIZE)
    # An n-gram is the minimum of some window that contains it exactly if it equals the largest of
    # those windows' minima. This avoids an argmin for each window.
    interior = slice(WINDOW_SIZE - 1, len(window_minima))
    is_selected = _reduce_windows(np.maximum, window_minima, WINDOW_SIZE) == ngrams[interior]
    is_selected &= ngrams[interior] != _INVALID_HASH
    if ngram_sets := [ngram_set for ngram_set in prompt_ngrams if len(ngram_set.hashes)]:
        masks = (_mask_ngrams(word_hashes, *ngram_set) for ngram_set in ngram_sets)
        in_prompt = reduce(np.logical_or, masks)
        is_selected &= ~_reduce_windows(np.logical_and, in_prompt, NGRAM_LENGTH)[interior]
    indices = np.flatnonzero(is_selected) + WINDOW_SIZE - 1

    # Each (hash, essay) is packed into one integer, so one sort orders and deduplicates them.
    pairs = np.sort(ngrams[indices].astype(np.uint64) << 32 | word_essays[indices])
    pairs = pairs[mark_run_starts(pairs)]
    return Fingerprints((pairs >> 32).astype(np.uint32), pairs.astype(np.int32), len(texts))


def _hash_words(texts: Sequence[bytes]) -> tuple[Ints, Ints]:
    """Return each word's hash and text index, from one pass over the joined texts.

    Separators of `WINDOW_SIZE` words with hash 0 keep any window from spanning two texts.
    """
    separator = b" " + b". " * WINDOW_SIZE
    words = SpaceSeparatedWords(separator.join([separator, *texts, separator]))
    in_separator = words.first_bytes == ord(".")
    text_indices = np.cumsum(in_separator) // WINDOW_SIZE - 2  # two separators precede text 0
    return words.compute_hashes() * ~in_separator, text_indices.astype(np.uint64)


def find_shared_words(
    text: bytes, other_text: bytes, prompt_ngrams: Iterable[PromptNgrams] = ()
) -> Bools:
    """Mask the words of `text` that are in an n-gram of `other_text` and not of `prompt_ngrams`.

    The n-grams have `NGRAM_LENGTH + 1` words, since shorter n-grams often match by chance.
    """
    word_hashes, ngram_length = SpaceSeparatedWords(text).compute_hashes(), NGRAM_LENGTH + 1
    other_ngrams = SortedHashSet.from_hashes(
        hash_ngrams(SpaceSeparatedWords(other_text).compute_hashes(), ngram_length)
    )
    is_shared = _mask_ngrams(word_hashes, ngram_length, other_ngrams)
    for ngram_set in prompt_ngrams:
        is_shared &= ~_mask_ngrams(word_hashes, *ngram_set)
    return is_shared


def _mask_ngrams(word_hashes: Ints, ngram_length: int, ngram_hashes: SortedHashSet) -> Bools:
    """Mask the words of every n-gram that is in `ngram_hashes`."""
    mask = np.zeros(len(word_hashes), bool)
    starts = np.flatnonzero(ngram_hashes.contains(hash_ngrams(word_hashes, ngram_length)))
    for offset in range(ngram_length):
        mask[starts + offset] = True
    return mask


def _reduce_windows(ufunc: np.ufunc, values: np.ndarray, width: int) -> np.ndarray:
    """Reduce each window of `width` values with `ufunc`, in one pass for each offset."""
    window_count = len(values) - width + 1
    return reduce(ufunc, (values[offset : offset + window_count] for offset in range(width)))
