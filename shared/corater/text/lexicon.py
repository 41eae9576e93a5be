"""The English lexicon: which strings are words or names, and how frequent each word is.

`models/recipe/lexicon.py` compiles `data/lexicon.npz`. The lexicon belongs to the release and not
to a model, so stored models receive its corrections. Lookups take lower-case words.
"""

from bisect import bisect_left
from enum import IntEnum
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corater.numerics.hashing import SortedHashMap, hash_word
from corater.schema.record import Floats, Ints

ZIPF_OFFSET = 9
"""A Zipf frequency is log10 of the uses per billion words: log10(probability) + ZIPF_OFFSET."""
CLITIC_ZIPF = 9.0
"""The Zipf frequency assigned to each part of a contraction, such as "ca" and "n't"."""


class CaseFlag(IntEnum):
    """The bits that record in which case a dictionary lists an entry."""

    LOWER = 1
    TITLE = 2


def is_word(word: str) -> bool:
    """Return whether the lower-case `word` is correctly spelled, in American or British English.

    Well-known names count as words. This is true exactly if `get_zipf(word)` is positive.
    """
    return _find_entry(word)[0] > 0


def is_ordinary_word(word: str) -> bool:
    """Return whether `word` is listed in lower case, as "hope" is and "sweden" is not."""
    return bool(_find_entry(word)[1] & CaseFlag.LOWER)


def is_name(word: str) -> bool:
    """Return whether the lower-case `word` is listed with a capital, as "hope" and "sweden" are."""
    return bool(_find_entry(word)[1] & CaseFlag.TITLE)


def get_zipf(word: str) -> float:
    """Return the Zipf frequency of the lower-case `word`, or 0 if it is not a word."""
    return _find_entry(word)[0] / 10


def get_zipf_by_hash(word_hashes: Ints) -> Floats:
    """Return `get_zipf` for the word of each of `word_hashes`."""
    return _load_zipf_table().get(word_hashes, 0).astype(np.float64) / 10


def list_frequent_words(count: int) -> list[str]:
    """Return the `count` most frequent ordinary words in order, in American spelling."""
    return _load_text("ranking").split(maxsplit=count)[:count]


@cache
def load_american_spellings() -> frozendict[str, str]:
    """Return the American spelling of each word that has another spelling in British English."""
    words = _load_text("spellings").split()
    return frozendict(zip(words[::2], words[1::2], strict=True))


def _find_entry(word: str) -> tuple[int, int]:
    """Return ten times the Zipf frequency of `word`, and its `CaseFlag` bits."""
    keys, zipf_tenths, case_flags = _load_entry_columns()
    key = hash_word(word)
    index = bisect_left(keys, key, hi=len(keys) - 1)
    return (zipf_tenths[index], case_flags[index]) if keys[index] == key else (0, 0)


@cache
def _load_entry_columns() -> tuple[memoryview, ...]:
    # For one key, a binary search of a memory view is faster than a NumPy call.
    return tuple(_load_array(name).data for name in ("keys", "zipf_tenths", "case_flags"))


@cache
def _load_zipf_table() -> SortedHashMap:
    return SortedHashMap(keys=_load_array("keys"), values=_load_array("zipf_tenths"))


def _load_text(name: str) -> str:
    return _load_array(name).tobytes().decode()


@cache
def _load_array(name: str) -> NDArray[Any]:
    with (files(__package__) / "data" / "lexicon.npz").open("rb") as file:
        array: NDArray[Any] = np.load(file)[name]
    return array
