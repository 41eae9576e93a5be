"""Vectorized hashing and lookup, compared with plain Python, and `TokenBatch`'s cached arrays."""

import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corater.numerics.hashing import SortedHashMap, SortedHashSet
from corater.numerics.token_batch import TokenBatch
from corater.numerics.token_hashing import SpaceSeparatedWords
from corater.schema.payload import Payload, Tokens

deterministic_settings = settings(derandomize=True, max_examples=60, deadline=None)
WORDS = st.binary(min_size=1, max_size=40).map(lambda word: word.replace(b" ", b"\0"))


@deterministic_settings
@given(st.lists(st.tuples(st.integers(1, 40), WORDS), max_size=12))
def test_word_hashes_match_zlib_for_any_word_length_and_spacing(gaps_and_words):
    words = SpaceSeparatedWords(
        b"".join(b" " * gap_length + word for gap_length, word in gaps_and_words)[1:]
    )
    assert words.compute_hashes().tolist() == [zlib.crc32(word) for _, word in gaps_and_words]
    assert words.lengths.tolist() == [len(word) for _, word in gaps_and_words]
    assert words.first_bytes.tolist() == [word[0] for _, word in gaps_and_words]


def test_stem_is_the_first_five_bytes_of_a_word():
    words = b"comp compu comput computer com p compa"
    stem_hashes = SpaceSeparatedWords(words).compute_stem_hashes().tolist()
    assert [stem_hashes.index(stem_hash) for stem_hash in stem_hashes] == [0, 1, 1, 1, 4, 5, 6]


@deterministic_settings
@given(st.integers(0, 2000), st.integers(0, 600), st.integers(1, 32))
def test_sorted_hash_map_matches_a_dict(key_count, query_count, key_bits):
    rng = np.random.default_rng(key_count)
    keys = rng.integers(2**key_bits, size=key_count, dtype=np.uint32)
    queries = np.append(keys[:query_count], rng.integers(2**32, size=query_count, dtype=np.uint32))
    queries = np.append(queries, keys[:query_count] + np.uint32(1))
    hash_map = SortedHashMap.from_items(keys, keys // 2)
    index_by_key = {key: index for index, key in enumerate(sorted(set(keys.tolist())))}
    assert hash_map.find_indices(queries).tolist() == [
        index_by_key.get(key, -1) for key in queries.tolist()
    ]
    assert hash_map.get(queries, -0.5).tolist() == [
        key // 2 if key in index_by_key else -0.5 for key in queries.tolist()
    ]


@pytest.mark.parametrize("keys", [np.array([-2, 1]), np.array([1.0]), np.ones((2, 2), np.uint32)])
def test_keys_of_the_wrong_dtype_or_shape_are_rejected(keys):
    with pytest.raises(ValueError, match="32-bit hashes"):
        SortedHashSet(keys=keys)


def test_selected_essays_reuse_the_cached_arrays_of_the_batch():
    tokens = Tokens(words="Dogs bark", lemmas="dog bark", tags="su", spaces="10", sentences=(0,))
    batch = TokenBatch([Payload(id=essay_id, prompt="p", tokens=tokens) for essay_id in "12"])
    batch = batch.with_token_labels(np.frombuffer(b"..rr", np.uint8))
    arrays = [
        batch.word_hash,
        batch.lemma_hash,
        batch.stem_hash,
        batch.byte_length,
        batch.first_byte,
        batch.is_conjunct,
    ]
    for array in arrays:
        array[2:] = 1  # a value that computing the array again would not give

    selection = batch.select_essays(np.array([1]))

    assert selection.token_label.tobytes() == b"rr"
    arrays = [
        selection.word_hash,
        selection.lemma_hash,
        selection.stem_hash,
        selection.byte_length,
        selection.first_byte,
        selection.is_conjunct,
    ]
    assert [array.tolist() for array in arrays] == [[1, 1]] * 6


def build_batch(*texts):
    essays = (Tokens(words=text, lemmas=text[::-1], tags="n" * len(text.split())) for text in texts)
    return TokenBatch([Payload(id="1", prompt="p", tokens=tokens) for tokens in essays])


def test_hashes_follow_the_essays_whether_or_not_they_were_hashed_before():
    earlier_batch = build_batch("On it")
    assert earlier_batch.word_hash.tolist() == [zlib.crc32(b"on"), zlib.crc32(b"it")]
    batch = build_batch("ab", "", "On it")
    assert batch.word_hash.tolist() == list(map(zlib.crc32, [b"ab", b"on", b"it"]))
    assert batch.lemma_hash.tolist() == list(map(zlib.crc32, [b"ba", b"ti", b"nO"]))
    assert batch.count_per_essay(batch.match_tags("n")).tolist() == [1, 0, 2]


def test_counted_tokens_follow_new_labels():
    batch = build_batch("a b").with_token_labels(np.frombuffer(b"..", np.uint8))
    assert batch.is_counted.tolist() == [True, True]
    relabelled_batch = batch.with_token_labels(np.frombuffer(b".r", np.uint8))
    assert relabelled_batch.is_counted.tolist() == [True, False]


@deterministic_settings
@given(st.lists(st.lists(st.integers(0, 6), min_size=2, max_size=2).map(sorted), max_size=4))
def test_span_mask_covers_the_union_of_overlapping_and_empty_spans(spans):
    starts, ends = np.array(spans, int).reshape(-1, 2).T
    expected = [any(start <= index < end for start, end in spans) for index in range(6)]
    assert build_batch("a b c", "d e f").mask_spans(starts, ends).tolist() == expected
