"""Content vector analysis, by essay and by argument (Burstein and Chodorow 1999).

    weight of word w in essay j = (freq_wj / maxfreq_j) * log(essays / essays with w)

    score by essay    = sum(cosine_j * score_j) / sum(cosine_j), over the 6 nearest essays
    score by argument = (sum(argument scores) + arguments) / (arguments + 1)

The last formula assumes a scale from 1 in steps of 1, so scores here are ranks on the scale,
counted from 1. A text that shares no word with the training essays gets rank 1. A score point with
no training essay has no supervector, so no argument is assigned to it.
"""

from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from corater.numerics.sparse import get_row_indices, replace_data, sum_by_row
from corater.schema.record import Floats, Ints, Record

EPSILON = 1e-12
"""The lower bound of a denominator that may be zero."""
_NEIGHBOUR_COUNT = 6


def compute_tf_idf(counts: csr_array, idf: Floats) -> csr_array:
    """Return the paper's weights, from word `counts` with a row for each text and words' `idf`."""
    rows, frequencies = get_row_indices(counts), counts.data.astype(float)
    max_frequencies = np.ones(counts.shape[0])
    np.maximum.at(max_frequencies, rows, frequencies)
    return replace_data(counts, frequencies / max_frequencies[rows] * idf[counts.indices])


def compute_idf(counts: csr_array) -> Floats:
    """Return the inverse document frequency of each column of `counts`, or 0 if it is empty."""
    essay_counts = np.bincount(counts.indices, minlength=counts.shape[1])
    idf: Floats = np.log(counts.shape[0] / np.maximum(essay_counts, 1)) * (essay_counts > 0)
    return idf


def score_by_neighbours(
    cosines: Floats, ranks: Ints, neighbour_count: int = _NEIGHBOUR_COUNT
) -> Floats:
    """Return the cosine-weighted mean rank of each text's nearest training essays.

    Args:
        cosines: Of shape (text_count, training_essay_count).
        ranks: The score rank of each training essay.
        neighbour_count: The number of training essays to average.
    """
    neighbours = _find_top_k(cosines, min(neighbour_count, len(ranks)))
    weights = np.maximum(cosines[np.arange(len(cosines))[:, None], neighbours], 0).astype(float)
    total_weight = weights.sum(axis=1)
    mean_rank = (weights * ranks[neighbours]).sum(axis=1) / np.maximum(total_weight, EPSILON)
    scores: Floats = np.where(total_weight > 0, mean_rank, 1.0)
    return scores


def _find_top_k(values: Floats, k: int) -> Ints:
    """Return the columns of each row's `k` largest values, in ascending order of column.

    Repeated `argmax` breaks ties by the first column. `argpartition` would break ties differently
    on different CPUs.
    """
    remaining_values, rows = values.copy(order="C"), np.arange(len(values))
    columns = np.empty((len(values), k), int)
    for rank in range(k):
        columns[:, rank] = max_columns = remaining_values.argmax(axis=1)
        remaining_values[rows, max_columns] = -np.inf
    return np.sort(columns, axis=1)


def compute_adjusted_mean(argument_ranks: Floats, argument_essay: Ints, essay_count: int) -> Floats:
    """Return each essay's score by argument, which is at least 1.

    Args:
        argument_ranks: The score rank assigned to each argument.
        argument_essay: The essay index of each argument.
        essay_count: The length of the result.
    """
    argument_counts = np.bincount(argument_essay, minlength=essay_count)
    rank_sums = np.bincount(argument_essay, argument_ranks, minlength=essay_count)
    return np.maximum((rank_sums + argument_counts) / (argument_counts + 1), 1.0)


class ContentVectorSpace(Record):
    """The training essays' TF-IDF vectors, and a supervector for each score point."""

    idf: Floats
    csr_data: Floats = Field(alias="weights")
    csr_indices: Ints = Field(alias="words")
    csr_indptr: Ints = Field(alias="starts")
    """The three `csr_` arrays are the stored form of `essay_matrix`."""
    ranks: Ints
    """The score rank of each training essay."""
    supervectors: Floats
    """A unit column for each of `score_points`: the vector of all essays with that score."""
    score_points: Ints = Field(alias="points")
    """The distinct `ranks`, in ascending order."""

    @classmethod
    def fit(cls, counts: csr_array, ranks: Ints) -> Self:
        """Fit to word `counts`, with a row for each essay, and those essays' score `ranks`."""
        idf = compute_idf(counts)
        essay_matrix = normalize_rows(compute_tf_idf(counts, idf))
        score_points, point_ids = np.unique(ranks, return_inverse=True)
        membership = csr_array((np.ones(len(ranks)), (point_ids, np.arange(len(ranks)))))
        return cls(
            idf=idf.astype(np.float32),
            csr_data=essay_matrix.data,
            csr_indices=essay_matrix.indices.astype(np.int32),
            csr_indptr=essay_matrix.indptr.astype(np.int32),
            ranks=ranks.astype(np.int16),
            supervectors=normalize_rows(compute_tf_idf(membership @ counts, idf)).toarray().T,
            score_points=score_points.astype(np.int16),
        )

    @cached_property
    def essay_matrix(self) -> csr_array:
        """The training essays' unit vectors, of shape (essay_count, word_count)."""
        shape = (len(self.ranks), len(self.idf))
        matrix = csr_array((self.csr_data, self.csr_indices, self.csr_indptr), shape)
        matrix.check_format()  # SciPy would read out of bounds with a corrupt model's indices
        return matrix

    def transform_counts(self, counts: csr_array) -> csr_array:
        """Return a unit TF-IDF vector for each row of word `counts`."""
        return normalize_rows(compute_tf_idf(counts, self.idf))

    def score_by_essay(self, vectors: csr_array) -> Floats:
        """Return the nearest-neighbour score of each row of unit `vectors`."""
        # The cosines are dense, and a sparse-dense product is faster than a sparse-sparse one.
        columns = np.zeros(vectors.shape[::-1], vectors.dtype)
        columns[vectors.indices, get_row_indices(vectors)] = vectors.data
        return score_by_neighbours((self.essay_matrix @ columns).T, self.ranks)

    def find_nearest_score_point(self, vectors: csr_array) -> Floats:
        """Return the rank of the supervector nearest to each row of unit `vectors`."""
        cosines = vectors @ self.supervectors
        nearest_points = self.score_points[cosines.argmax(axis=1)]
        ranks: Floats = np.where(cosines.max(axis=1) > 0, nearest_points, 1.0)
        return ranks


def normalize_rows(matrix: csr_array) -> csr_array:
    """Scale each row of `matrix` to unit Euclidean norm, in float32. A zero row stays zero."""
    norms = np.maximum(np.sqrt(sum_by_row(matrix, matrix.data**2)), EPSILON)
    return replace_data(matrix, (matrix.data / norms[get_row_indices(matrix)]).astype(np.float32))
