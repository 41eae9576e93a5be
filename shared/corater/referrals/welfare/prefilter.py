"""A prefilter that tests thousands of conditions on a sentence with one big-integer addition.

A condition holds if the sentence has a word from each of a few sets. It owns a bit field with one
bit for each set, and a guard bit above that field. A sentence sets the bits of its words. Adding 1
to every field then carries into the guard bits of exactly those conditions whose field is full.
"""

from collections import defaultdict
from functools import cached_property, reduce
from operator import or_

from corater.numerics.cache import BoundedCache
from corater.referrals.welfare.patterns import (
    SENTENCE_BOUNDARY,
    NormalizeWord,
    RequiredWords,
    estimate_frequency,
)


class BitsetPrefilter:
    def __init__(self, normalize_word: NormalizeWord, max_sets: int, cache_size: int) -> None:
        """Start with no conditions.

        Args:
            normalize_word: Maps a typed word to its tokens.
            max_sets: Only this many of a condition's sets are tested, the rarest first.
            cache_size: The number of typed words whose bits are cached.
        """
        self._normalize_word, self._max_sets = normalize_word, max_sets
        self._guard_by_condition: dict[frozenset[frozenset[str]], int] = {}
        self._bits_by_set: dict[frozenset[str], int] = defaultdict(int)
        self._lowest_field_bits, self._next_bit = 0, 1
        self._get_word_bits = BoundedCache(self._compute_word_bits, cache_size).__getitem__

    def add_condition(self, required_words: RequiredWords) -> int:
        """Add the condition `required_words`, and return its guard bit.

        All conditions must be added before the first call of `encode_words`.
        """
        # Every sentence has boundaries, so a set that contains one is always satisfied.
        word_sets = (words for words in required_words if SENTENCE_BOUNDARY not in words)
        condition = frozenset(sorted(word_sets, key=estimate_frequency)[: self._max_sets])
        if condition not in self._guard_by_condition:
            self._lowest_field_bits |= self._next_bit
            for words in condition:
                self._bits_by_set[words] |= self._next_bit
                self._next_bit <<= 1
            self._guard_by_condition[condition] = self._next_bit
            self._next_bit <<= 1
        return self._guard_by_condition[condition]

    def encode_words(self, typed_words: list[bytes]) -> int:
        """Return the bits of all sets that contain one of `typed_words`."""
        # Zeros are filtered out, since each OR copies a big integer.
        return reduce(or_, filter(None, map(self._get_word_bits, typed_words)), 0)

    def evaluate_conditions(self, bits: int) -> int:
        """Return an integer with the guard bit set for each condition that `bits` satisfies.

        The other bits are meaningless, and the caller must mask them.
        """
        return bits + self._lowest_field_bits

    @cached_property
    def _set_bits_by_word(self) -> dict[str, list[int]]:
        """An inverted index. The lists share the sets' big integers, to save memory."""
        index = defaultdict(list)
        for words, bits in self._bits_by_set.items():
            for word in words:
                index[word].append(bits)
        return dict(index)

    def _compute_word_bits(self, typed_word: bytes) -> int:
        words = (word for token in self._normalize_word(typed_word) for word in token)
        set_bits = (bits for word in words for bits in self._set_bits_by_word.get(word, ()))
        return reduce(or_, set_bits, 0)
