"""Operations on the stored entries of SciPy's CSR arrays."""

from copy import copy

import numpy as np
from scipy.sparse import csr_array

from corater.schema.record import Bools, Floats, Ints


def get_row_indices(matrix: csr_array) -> Ints:
    """Return the row of each stored entry of `matrix`."""
    return np.arange(matrix.shape[0]).repeat(matrix.indptr[1:] - matrix.indptr[:-1])


def sum_by_row(matrix: csr_array, values: Floats | Bools) -> Floats:
    """Sum `values`, which has one number for each stored entry of `matrix`, within each row."""
    return np.bincount(get_row_indices(matrix), values, matrix.shape[0]).astype(float)


def replace_data(matrix: csr_array, data: Floats) -> csr_array:
    """Return `matrix` with `data` as its entries, without the constructor's slow validation."""
    result = copy(matrix)
    result.data = data
    return result
