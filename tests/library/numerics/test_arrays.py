"""The array helpers, against the NumPy functions that they replace."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from corater.numerics.arrays import compute_run_indices, roll, stack_columns
from corater.numerics.token_batch import build_count_matrix


@given(st.lists(st.integers(0, 9), max_size=6), st.integers(-2, 2))
def test_roll_matches_numpy(values, shift):
    assert roll(np.array(values), shift).tolist() == np.roll(values, shift).tolist()


def test_stack_columns_converts_each_column_to_floats():
    matrix = stack_columns([np.array([1, 2]), np.array([True, False]), np.array([0.5, 3])])
    assert matrix.tolist() == [[1, 1, 0.5], [2, 0, 3]]
    assert matrix.dtype == float


@given(st.lists(st.booleans(), max_size=12))
def test_compute_run_indices_matches_a_cumulative_sum(flags):
    is_start = np.array(flags, bool)
    is_start[:1] = True
    assert compute_run_indices(is_start).tolist() == (is_start.cumsum() - 1).tolist()


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-1, 3)), max_size=20))
def test_count_matrix_counts_each_pair_and_skips_column_minus_one(pairs):
    rows, columns = np.array(pairs, int).reshape(-1, 2).T
    expected = [[pairs.count((row, column)) for column in range(4)] for row in range(3)]
    assert build_count_matrix(rows, columns, (3, 4)).toarray().tolist() == expected
