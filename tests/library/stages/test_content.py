"""The content stage's vector spaces, and the numeric routines that it depends on."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from corater.numerics.hashing import SortedHashMap, hash_pair, hash_words
from corater.schema.scale import round_and_clip
from corater.screening.segments import decode_viterbi
from corater.stages.content import vectors
from corater.stages.content.lsa import compute_latent_basis


def to_sparse(rows):
    return sparse.csr_array(np.array(rows, dtype=float))


def test_tf_idf_is_relative_frequency_times_log_inverse_document_frequency():
    counts = to_sparse([[4, 2, 1], [1, 0, 3], [2, 0, 0]])
    weights = vectors.compute_tf_idf(counts, vectors.compute_idf(counts)).toarray()
    assert weights[0] == pytest.approx([0, 2 / 4 * math.log(3), 1 / 4 * math.log(3 / 2)])
    assert weights[1] == pytest.approx([0, 0, math.log(3 / 2)])


def test_the_neighbour_score_is_the_cosine_weighted_mean_of_the_six_nearest_essays():
    cosines = np.array([[0.9, 0.1, 0.5, 0.5, 0.4, 0.3, 0.4, 0.0]])
    ranks = np.array([6, 1, 4, 5, 3, 2, 4, 1])
    expected = (0.9 * 6 + 0.5 * 4 + 0.5 * 5 + 0.4 * 3 + 0.3 * 2 + 0.4 * 4) / 3.0
    assert vectors.score_by_neighbours(cosines, ranks) == pytest.approx([expected])


@given(st.lists(st.sampled_from([0.25, 0.5, 0.75]), min_size=1, max_size=300))
def test_ties_between_neighbours_go_to_the_lowest_index(cosines):
    nearest_indices = sorted(range(len(cosines)), key=lambda index: -cosines[index])[:6]
    ranks = np.arange(len(cosines)) + 1
    expected = np.average(ranks[nearest_indices], weights=np.take(cosines, nearest_indices))
    assert vectors.score_by_neighbours(np.array([cosines]), ranks) == pytest.approx([expected])


def test_the_adjusted_mean_favours_essays_with_more_arguments():
    argument_scores, essay_indices = np.array([4.0, 4, 4, 4, 4]), np.array([0, 1, 1, 1, 1])
    means = vectors.compute_adjusted_mean(argument_scores, essay_indices, 3)
    assert means == pytest.approx([(4 + 1) / 2, (16 + 4) / 5, 1])


def test_round_and_clip_rounds_halves_up_and_clips_to_the_bounds():
    assert round_and_clip(np.array([2.5, 3.5, 0.2, 6.6]), 1, 6).tolist() == [3, 4, 1, 6]


def test_a_vector_gets_the_nearest_supervectors_score_or_the_lowest_if_it_is_zero():
    counts = to_sparse([[3, 0, 0, 1], [2, 1, 0, 1], [0, 0, 4, 1], [0, 1, 2, 1]])
    space = vectors.ContentVectorSpace.fit(counts, np.array([2, 2, 5, 5]))
    # The last word occurs in every training essay, so its weight is 0.
    new_vectors = space.transform_counts(to_sparse([[1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 9]]))
    assert space.find_nearest_score_point(new_vectors).tolist() == [2, 5, 1]
    assert space.score_by_essay(new_vectors) == pytest.approx([2, 5, 1])


def test_the_rank_two_lsa_reconstruction_matches_the_papers_matrix():
    rows = """100100000 101000000 110000000 011010000 011200000 010010000
        010010000 001100000 010000001 000001110 000000111 000000011"""
    counts = np.array([[int(count) for count in row] for row in rows.split()])
    basis = compute_latent_basis(to_sparse(counts.T), 2)
    reconstruction = (counts.T @ basis @ basis.T).T
    expected_rows = [
        [0.16, 0.40, 0.38, 0.47, 0.18, -0.05, -0.12, -0.16, -0.09],  # "human"
        [0.45, 1.23, 1.05, 1.27, 0.56, -0.07, -0.15, -0.21, -0.05],  # "system"
        [-0.04, 0.25, -0.10, -0.21, 0.15, 0.22, 0.50, 0.71, 0.62],  # "minors"
    ]
    assert reconstruction[[0, 4, 11]] == pytest.approx(np.array(expected_rows), abs=0.006)


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=8))
def test_the_viterbi_path_is_optimal_among_all_labellings(integers):
    sentence_count = len(integers)
    tie_breakers = np.sqrt(np.arange(2, sentence_count + 2)) / 97
    evidence = np.array(integers) + tie_breakers

    def score_path(labels):
        return evidence @ labels - 3 * np.abs(np.diff(labels, prepend=0, append=0)).sum()

    all_paths = (np.arange(2**sentence_count)[:, None] >> np.arange(sentence_count)) & 1
    viterbi_path = decode_viterbi(evidence, np.zeros(sentence_count, int), 3).astype(int)
    assert score_path(viterbi_path) == pytest.approx(max(map(score_path, all_paths)))


@given(st.dictionaries(st.integers(0, 2**32 - 1), st.integers(0, 99)), st.data())
def test_sorted_hash_map_lookups_match_a_dict(entries, data):
    keys = data.draw(st.lists(st.sampled_from([0, 2**32 - 1, *entries])))
    hash_map = SortedHashMap.from_items(
        np.array([*entries], np.uint32), np.array([*entries.values()], int)
    )
    expected = [entries.get(key, -1) for key in keys]
    assert hash_map.get(np.array(keys, np.uint32), -1).tolist() == expected


def test_word_hashes_are_crc32_and_pair_hashes_depend_on_order():
    digits_hash, word_hash = hash_words(["123456789"]), hash_words(["garden"])
    assert digits_hash.tolist() == [0xCBF43926]
    assert hash_pair(digits_hash, word_hash) != hash_pair(word_hash, digits_hash)
