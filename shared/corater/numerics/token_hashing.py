"""The lengths, hashes and stem hashes of all the words of a text, as arrays."""

import numpy as np

from corater.numerics.hashing import hash_byte_strings, hash_pair
from corater.schema.record import Ints

_SPACE = ord(" ")
_STEM_BYTES = 5


class SpaceSeparatedWords:
    """The words of `text`, which spaces separate.

    Attributes:
        lengths: Each word's length in bytes.
        first_bytes: Each word's first byte.
    """

    def __init__(self, text: bytes) -> None:
        self._text = text
        # The padding gives every word two edges, and lets a stem be read past the last word.
        self._bytes = np.frombuffer(b" " + text + b" " * _STEM_BYTES, np.uint8)
        in_word = self._bytes != _SPACE
        edges = np.flatnonzero(in_word[1:] != in_word[:-1]) + 1
        self._starts = edges[::2].copy()  # a contiguous array indexes faster
        self.lengths: Ints = edges[1::2] - self._starts
        self.first_bytes: Ints = self._bytes[self._starts]

    def compute_hashes(self) -> Ints:
        """Return each word's hash, equal to what `hash_word` gives."""
        return hash_byte_strings(filter(None, self._text.split(b" ")))

    def compute_stem_hashes(self) -> Ints:
        """Return the hash of each word's first five bytes, padded with zeros."""
        hashes: Ints = np.zeros(len(self._starts), np.uint32)
        for offset in range(_STEM_BYTES):
            hashes = hash_pair(hashes, self._bytes[offset:][self._starts] * (offset < self.lengths))
        return hashes
