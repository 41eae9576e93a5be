"""The logistic and softmax functions, against SciPy's."""

import numpy as np
import pytest
from scipy import special

from corater.numerics.probabilities import expit, softmax

LOGITS = np.array([[-1000, -30, -0.5, 0], [0.5, 30, 1000, 999]])


@pytest.mark.filterwarnings("error")
def test_expit_matches_scipy_without_overflow():
    np.testing.assert_allclose(expit(LOGITS), special.expit(LOGITS))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_matches_scipy_without_overflow(axis):
    np.testing.assert_allclose(softmax(LOGITS, axis), special.softmax(LOGITS, axis))
