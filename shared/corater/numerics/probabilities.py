"""Probabilities from logits. Importing `scipy.special` for these would delay every start-up."""

import numpy as np

from corater.schema.record import Floats


def expit(logits: Floats) -> Floats:
    """Return the logistic function of `logits`, without overflow."""
    probabilities: Floats = np.exp(-np.logaddexp(0, -logits))
    return probabilities


def softmax(logits: Floats, axis: int = -1) -> Floats:
    """Return `exp(logits)`, normalized to sum to 1 along `axis`."""
    weights = np.exp(logits - logits.max(axis=axis, keepdims=True))
    probabilities: Floats = weights / weights.sum(axis=axis, keepdims=True)
    return probabilities
