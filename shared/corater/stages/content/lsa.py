"""Latent semantic analysis (LSA): a truncated SVD, and nearest-neighbour scores in its space."""

from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array
lazy from sklearn.utils.extmath import randomized_svd  # only training needs it

from corater.numerics.sparse import replace_data
from corater.schema.record import Floats, Ints, Record
from corater.stages.content.vectors import EPSILON, normalize_rows, score_by_neighbours

_DIMENSION_COUNT = 50
_NEIGHBOUR_COUNT = 10


def compute_latent_basis(matrix: csr_array, rank: int, seed: int = 0) -> Floats:
    """Return the leading right singular vectors as columns.

    `matrix @ basis @ basis.T` is then the low-rank approximation of the matrix.

    Args:
        matrix: Of shape (text_count, word_count).
        rank: The number of vectors, limited to the smaller dimension of `matrix`.
        seed: The random state of the randomized SVD.
    """
    basis: Floats = randomized_svd(matrix, min(rank, *matrix.shape), n_iter=2, random_state=seed)[2]
    return np.ascontiguousarray(basis.T)


class SemanticSpace(Record):
    """The latent space of the training essays, and their vectors in it."""

    basis: Floats
    """Of shape (word_count, dimension_count), with each row multiplied by its word's IDF."""
    essay_vectors: Floats = Field(alias="essays")
    """The training essays' unit vectors."""

    @classmethod
    def fit(cls, counts: csr_array, idf: Floats, seed: int) -> Self:
        """Fit the space to the training essays.

        Args:
            counts: Word counts, of shape (essay_count, word_count).
            idf: Each word's inverse document frequency.
            seed: The random state of the randomized SVD.
        """
        tf_idf = normalize_rows(csr_array(counts.log1p() * idf))
        basis = compute_latent_basis(tf_idf, _DIMENSION_COUNT, seed)
        basis = (basis * idf[:, None]).astype(np.float32)
        unit_vectors, _ = _project_counts(counts, basis)
        return cls(basis=basis, essay_vectors=unit_vectors.astype(np.float32))

    def score_texts(self, counts: csr_array, ranks: Ints) -> tuple[Floats, Floats]:
        """Return each text's nearest-neighbour score, and the norm of its vector.

        Args:
            counts: Word counts, of shape (text_count, word_count).
            ranks: The score rank of each training essay.
        """
        unit_vectors, norms = _project_counts(counts, self.basis)
        # BLAS sums in an order that depends on the batch. Rounding the float64 product to float32
        # removes the difference.
        cosines = (unit_vectors @ self._float64_essay_vectors.T).astype(np.float32)
        return score_by_neighbours(cosines, ranks, _NEIGHBOUR_COUNT), norms

    @cached_property
    def _float64_essay_vectors(self) -> Floats:
        """`essay_vectors` as float64, cached to avoid a conversion for each batch."""
        return self.essay_vectors.astype(float)


def _project_counts(counts: csr_array, basis: Floats) -> tuple[Floats, Floats]:
    """Return the texts' unit vectors, and their norms before normalization."""
    vectors = (replace_data(counts, np.log1p(counts.data)) @ basis).astype(float)
    norms = np.linalg.norm(vectors, axis=1)
    return vectors / np.maximum(norms, EPSILON)[:, None], norms
