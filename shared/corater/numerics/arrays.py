"""Faster forms of NumPy functions, whose generality costs more than their work on one essay."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corater.schema.record import Bools, Floats, Ints


def roll[T: np.generic](values: NDArray[T], shift: int) -> NDArray[T]:
    """Return `np.roll(values, shift)`, for one dimension and a `shift` of at most two."""
    return np.concatenate((values[-shift:], values[:-shift]))


def stack_columns(columns: Iterable[NDArray[Any]]) -> Floats:
    """Return `np.column_stack(columns)` as floats, for one-dimensional `columns`."""
    return np.ascontiguousarray(np.array(list(columns), float).T)


def measure_runs(is_start: Bools) -> tuple[Ints, Ints]:
    """Return the start and length of each run, given whether each entry starts one: `is_start`."""
    (bounds,) = np.concatenate((is_start, [True])).nonzero()
    return bounds[:-1], bounds[1:] - bounds[:-1]


def compute_run_indices(is_start: Bools) -> Ints:
    """Return `np.cumsum(is_start) - 1`, each entry's run, if the first entry starts a run."""
    _, lengths = measure_runs(is_start)
    return np.arange(len(lengths)).repeat(lengths)
