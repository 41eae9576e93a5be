"""Operations on the stored entries of a CSR array."""

import numpy as np
from scipy.sparse import csr_array

from corater.numerics.sparse import replace_data, sum_by_row


def test_sum_by_row_gives_zero_for_an_empty_row():
    matrix = csr_array([[1.0, 2.0], [0.0, 0.0], [0.0, 4.0], [0.0, 0.0]])
    assert sum_by_row(matrix, matrix.data**2).tolist() == [5, 0, 16, 0]


def test_replace_data_leaves_the_original_unchanged():
    matrix = csr_array([[1.0, 0.0], [0.0, 2.0]])
    assert replace_data(matrix, np.array([5.0, 6.0])).toarray().tolist() == [[5, 0], [0, 6]]
    assert matrix.toarray().tolist() == [[1, 0], [0, 2]]
