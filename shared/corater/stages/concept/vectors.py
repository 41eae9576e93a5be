"""Features from normalized word vectors (Williams 2006): texts as counts of thesaurus concepts.

`essay_counts` has shape (essays, concepts), and `answer_counts` has shape (concepts,).
"""

import numpy as np
from scipy.sparse import csr_array

from corater.numerics.sparse import sum_by_row
from corater.numerics.token_batch import divide_or_zero
from corater.schema.record import Floats


def compute_cos_theta(essay_counts: csr_array, answer_counts: Floats) -> Floats:
    """Return CosTheta: the cosine between each row of `essay_counts` and `answer_counts`."""
    essay_norms = np.sqrt(sum_by_row(essay_counts, essay_counts.data**2))
    return divide_or_zero(essay_counts @ answer_counts, essay_norms * np.linalg.norm(answer_counts))


def compute_var_ratio(essay_counts: csr_array, answer_counts: Floats) -> Floats:
    """Return VarRatio: nonzero count per row of `essay_counts`, over that of `answer_counts`."""
    ratios: Floats = np.diff(essay_counts.indptr) / max(np.count_nonzero(answer_counts), 1)
    return ratios


def compute_coverage(essay_counts: csr_array, answer_counts: Floats) -> Floats:
    """Return the fraction of the concepts in `answer_counts` that each row of `essay_counts` has.

    This feature is not from the paper.
    """
    shared_counts = sum_by_row(essay_counts, answer_counts[essay_counts.indices] > 0)
    fractions: Floats = shared_counts / max(int(np.count_nonzero(answer_counts)), 1)
    return fractions
