"""32-bit hashes of words and n-grams, and sets and maps that are keyed by them.

A model stores hashes instead of words, so its tables load as plain arrays and a whole batch is
looked up in one call. `hash_word` and `hash_pair` are part of the model format: never change them.
"""

import zlib
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from corater.schema.record import Bools, Ints, Record

_MAX_BINARY_SEARCH_KEYS = 1000
"""A query with more keys than this uses the bucket index, which has a higher fixed cost."""
_MIN_BUCKETS = 256
_BUCKETS_PER_KEY = 2


def hash_word(word: str) -> int:
    """Return the CRC-32 of the UTF-8 encoding of `word`."""
    return zlib.crc32(word.encode(errors="replace"))


def hash_words(words: Iterable[str]) -> Ints:
    """Return the `hash_word` of each of `words`."""
    return np.fromiter(map(hash_word, words), np.uint32)


def hash_byte_strings(words: Iterable[bytes]) -> Ints:
    """Return the CRC-32 of each of `words`."""
    return np.fromiter(map(zlib.crc32, words), np.uint32)


def hash_pair(first: Ints, second: Ints) -> Ints:
    """Combine the hashes in `first` and `second` elementwise. The result depends on their order."""
    # The multipliers are xxHash's first prime and a constant of MurmurHash3's finalizer.
    hashes = first.astype(np.uint32, copy=False) * np.uint32(0x9E3779B1)
    hashes ^= hashes >> 15
    hashes += second.astype(np.uint32, copy=False)
    hashes *= np.uint32(0x85EBCA6B)
    return hashes


def hash_ngrams(keys: Ints, n: int) -> Ints:
    """Hash each run of `n` consecutive `keys`. Entry i is for the run that starts at index i."""
    hashes = keys
    for offset in range(1, n):
        hashes = hash_pair(hashes[:-1], keys[offset:])
    return hashes


def sort_with_indices(keys: Ints, indices: Ints | None = None) -> tuple[Ints, Ints]:
    """Sort the 32-bit `keys`, and return them with their `indices` (by default 0, 1, 2 ...).

    Each key is packed with its index into one 64-bit integer, which sorts faster than a stable
    argsort does.
    """
    packed_keys = keys.astype(np.uint64) << 32
    packed_keys |= (np.arange(len(keys)) if indices is None else indices).astype(np.uint64)
    packed_keys.sort()
    return (packed_keys >> 32).astype(np.uint32), packed_keys.astype(np.uint32).astype(int)


def mark_run_starts(values: Ints | Bools) -> Bools:
    """Return whether each of `values` is the first or differs from the previous value."""
    is_start = np.empty(len(values), dtype=bool)
    is_start[:1] = True
    np.not_equal(values[1:], values[:-1], out=is_start[1:])
    return is_start


class SortedHashSet(Record):
    """A set of 32-bit hashes, stored as a sorted array."""

    keys: Ints

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        # Another dtype would pass the check at load time, whose queries are small, and then fail
        # in the bucket search for a long essay.
        if self.keys.ndim != 1 or self.keys.dtype != np.uint32:
            raise ValueError(
                f"keys has dtype {self.keys.dtype} and shape {self.keys.shape}; "
                "expected a 1-dimensional array of unsigned 32-bit hashes"
            )
        return self

    @classmethod
    def from_hashes(cls, keys: Ints) -> SortedHashSet:
        """Create a set from `keys`, which may be unsorted and may repeat."""
        return SortedHashSet(keys=np.unique(keys, sorted=True).astype(np.uint32))

    def __len__(self) -> int:
        return len(self.keys)

    def find_indices(self, keys: Ints) -> Ints:
        """Return the index in the set of each of `keys`, or -1 where it is absent."""
        indices, is_present = self._search(keys)
        return (indices + 1) * is_present - 1  # branch-free np.where(is_present, indices, -1)

    def contains(self, keys: Ints) -> Bools:
        """Return whether each of `keys` is in the set."""
        return self._search(keys)[1]

    def _search(self, keys: Ints) -> tuple[Ints, Bools]:
        """Return `(indices, is_present)` for `keys`. An index is valid only where `is_present`."""
        if not len(self):
            return np.zeros(len(keys), int), np.zeros(len(keys), dtype=bool)
        if len(keys) <= _MAX_BINARY_SEARCH_KEYS:
            indices = self.keys.searchsorted(keys)
        else:
            # Most keys are first or second in their bucket. Only the rest need a binary search.
            shift, bucket_starts = self._bucket_index
            indices = bucket_starts.take(keys >> shift, mode="clip").astype(int)
            indices += self.keys.take(indices, mode="clip") < keys
            unresolved_indices = np.flatnonzero(self.keys.take(indices, mode="clip") < keys)
            indices[unresolved_indices] = self.keys.searchsorted(keys[unresolved_indices])
        return indices, self.keys.take(indices, mode="clip") == keys

    @cached_property
    def _bucket_index(self) -> tuple[int, Ints]:
        """The right shift that maps a key to its bucket, and each bucket's start in `keys`."""
        bucket_bits = max(_BUCKETS_PER_KEY * len(self), _MIN_BUCKETS).bit_length()
        shift = max(int(self.keys.max()).bit_length() - bucket_bits, 0)
        bucket_sizes = np.bincount(self.keys >> shift)
        return shift, (np.cumsum(bucket_sizes) - bucket_sizes).astype(np.int32)


class SortedHashMap(SortedHashSet):
    """A map from 32-bit hashes to numbers. `values[i]` belongs to `keys[i]`."""

    values: Ints

    @model_validator(mode="after")
    def _validate_values(self) -> Self:
        if self.keys.shape != self.values.shape:
            raise ValueError(
                f"values has shape {self.values.shape}; expected that of keys, {self.keys.shape}"
            )
        return self

    @classmethod
    def from_items(cls, keys: Ints, values: NDArray[Any]) -> Self:
        """Create a map from parallel `keys` and `values`. A repeated key keeps its first value."""
        unique_keys, first_indices = np.unique(keys, return_index=True)
        return cls(keys=unique_keys.astype(np.uint32), values=values[first_indices])

    @classmethod
    def create_empty(cls) -> SortedHashMap:
        return SortedHashMap(keys=np.zeros(0, np.uint32), values=np.zeros(0, np.int32))

    def with_added_counts(self, keys: Ints, counts: Ints) -> SortedHashMap:
        """Return a new map with `counts` added to the values of `keys`, which may be new."""
        unique_keys, inverse = np.unique(np.append(self.keys, keys), return_inverse=True)
        sums = np.bincount(inverse, np.append(self.values, counts), len(unique_keys))
        return SortedHashMap(keys=unique_keys.astype(np.uint32), values=sums.astype(np.int32))

    def get(self, keys: Ints, default: float) -> NDArray[Any]:
        """Return the value of each of `keys`, or `default` where it is absent."""
        if not len(self):
            return np.full(len(keys), default)
        indices, is_present = self._search(keys)
        return np.where(is_present, self.values.take(indices, mode="clip"), np.asarray(default))
