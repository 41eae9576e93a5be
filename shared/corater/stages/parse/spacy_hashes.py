"""The lexical features and hashes that select a word's rows in the packaged tagger's tables.

They must equal those of spaCy, which trained the tagger. Importing spaCy for them would take a
third of a command's start-up time.
"""

import json
from functools import cache
from itertools import groupby

import numpy as np

import corater_en
from corater.numerics.cache import BoundedCache
from corater.schema.record import Ints

_MAX_SHAPE_LENGTH, _MAX_SHAPE_RUN = 99, 4
_UINT64_MASK = 2**64 - 1
_MURMUR2_MULTIPLIER, _MURMUR2_SHIFT, _MURMUR2_SEED = 0xC6A4A7935BD1E995, 47, 1


def compute_feature_ids(word: str) -> tuple[int, int, int, int]:
    """Return spaCy's attributes `LOWER`, `PREFIX`, `SUFFIX` and `SHAPE` for `word`."""
    return (
        _STRING_IDS[word.lower()],
        _STRING_IDS[word[:1]],
        _STRING_IDS[word[-3:]],
        _SHAPE_IDS[word.translate(_SHAPE_CHARACTERS)],
    )


def hash_to_row_keys(feature_ids: Ints, seeds: Ints) -> Ints:
    """Return the four 32-bit keys that thinc's `HashEmbed` derives from each feature ID.

    This is the 128-bit MurmurHash3 of the ID's eight bytes.

    Args:
        feature_ids: Unsigned 64-bit integers, of shape (words, features).
        seeds: Each feature's seed, also unsigned and of 64 bits.

    Returns:
        An array of shape (words, features, 4).
    """
    block = feature_ids * 0x87C37B91114253D5
    block = (block << 31 | block >> 33) * 0x4CF5AD432745937F
    initial_state = seeds ^ feature_ids.itemsize
    low_half = (block ^ initial_state) + initial_state
    state = np.stack([low_half, low_half + initial_state], axis=-1)
    for multiplier in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
        state = (state ^ state >> 33) * multiplier
    state ^= state >> 33
    state[..., 0] += state[..., 1]
    state[..., 1] += state[..., 0]
    return state.astype("<u8", copy=False).view("<u4")


def _compute_string_id(text: str) -> int:
    """Return the ID that spaCy reserves for `text`, or else its MurmurHash64A."""
    if (symbol_id := _load_symbol_ids().get(text)) is not None:
        return symbol_id
    data = text.encode()
    state = _MURMUR2_SEED ^ len(data) * _MURMUR2_MULTIPLIER
    for start in range(0, len(data), 8):
        block = int.from_bytes(data[start : start + 8], "little")
        if start + 8 <= len(data):
            block = _mix_bits(block * _MURMUR2_MULTIPLIER) * _MURMUR2_MULTIPLIER
        state = (state ^ block) * _MURMUR2_MULTIPLIER & _UINT64_MASK
    return _mix_bits(_mix_bits(state) * _MURMUR2_MULTIPLIER)


def _mix_bits(value: int) -> int:
    value &= _UINT64_MASK
    return value ^ value >> _MURMUR2_SHIFT


def _to_shape_character(code_point: int) -> str:
    character = chr(code_point)
    if character.isalpha():
        return "X" if character.isupper() else "x"
    return "d" if character.isdigit() else character


def _compute_shape_id(shape_characters: str) -> int:
    if len(shape_characters) > _MAX_SHAPE_LENGTH:
        return _compute_string_id("LONG")
    runs = ("".join(run)[:_MAX_SHAPE_RUN] for _, run in groupby(shape_characters))
    return _compute_string_id("".join(runs))


@cache
def _load_symbol_ids() -> dict[str, int]:
    symbol_ids: dict[str, int] = json.loads(corater_en.SYMBOLS_PATH.read_bytes())
    return symbol_ids


_STRING_IDS = BoundedCache(_compute_string_id, 20_000)
_SHAPE_CHARACTERS = BoundedCache(_to_shape_character)
_SHAPE_IDS = BoundedCache(_compute_shape_id, 5000)
