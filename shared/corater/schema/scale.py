"""A score scale: evenly spaced points from a lowest to a highest score."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from corater.schema.record import Bools, Floats, Ints, Record

MAX_POINTS = 1001
_TOLERANCE = 1e-6
_TWO_DECIMALS_TOLERANCE = 0.005
"""The largest error from rounding a score to two decimals."""


def round_and_clip(values: Floats, minimum: int, maximum: int) -> Ints:
    """Round `values` to integers, halves upwards, and clip them to `minimum` and `maximum`."""
    # 1e-9 rounds up a half that floating-point error has left just below 0.5.
    integers: Ints = np.clip(np.floor(values + 0.5 + 1e-9), minimum, maximum).astype(int)
    return integers


class Scale(Record):
    """The scores that an essay can get.

    `readers_summed` is 2 where a score is the sum of two ratings, each on half of the scale.

    >>> Scale(min=1, max=3, step=0.5).round_to_point([0.2, 1.75, 2.2]).tolist()
    [1.0, 2.0, 2.0]
    """

    min: float
    max: float
    step: float = Field(default=1.0, gt=0)
    readers_summed: int = Field(default=1, ge=1, le=10)

    @model_validator(mode="after")
    def _validate_step_count(self) -> Self:
        step_count = (self.max - self.min) / self.step
        is_in_range = 1 - _TOLERANCE <= step_count < MAX_POINTS
        if not is_in_range or abs(step_count - round(step_count)) > _TOLERANCE:
            raise ValueError(
                f"max must lie a whole number of steps (1 to {MAX_POINTS - 1}) above min"
            )
        return self

    def __str__(self) -> str:
        step_text = "" if self.step == 1 else f" in steps of {self.step:g}"
        return f"{self.min:g} to {self.max:g}{step_text}"

    @property
    def size(self) -> int:
        """The number of points on the scale."""
        return round((self.max - self.min) / self.step) + 1

    @property
    def points(self) -> Floats:
        """Every score on the scale, in ascending order."""
        return self.to_score(np.arange(self.size))

    def to_score(self, index: ArrayLike) -> Floats:
        """Return the score at each `index`, where 0 is the lowest point."""
        scores: Floats = np.round(self.min + np.asarray(index, dtype=float) * self.step, 9)
        return scores

    def to_index(self, scores: ArrayLike) -> Ints:
        """Return the index of the point nearest to each of `scores`. Halves round up."""
        steps = (np.asarray(scores, dtype=float) - self.min) / self.step
        return round_and_clip(steps, 0, self.size - 1)

    def round_to_point(self, scores: ArrayLike) -> Floats:
        """Round each of `scores` to the nearest point of the scale. Halves round up."""
        return self.to_score(self.to_index(scores))

    def contains(self, scores: ArrayLike) -> Bools:
        """Return whether each of `scores` is a point. Thirds may be rounded to two decimals."""
        values = np.nan_to_num(np.asarray(scores, dtype=float), nan=np.inf, posinf=np.inf)
        # A step such as 1/3 has no exact two-decimal form. Up to 0.05, the tolerance is too coarse.
        is_recurring = self.step > 0.05 and abs(round(self.step, 2) - self.step) > _TOLERANCE
        tolerance = _TOLERANCE + _TWO_DECIMALS_TOLERANCE * is_recurring
        is_point: Bools = np.abs(self.round_to_point(values) - values) <= tolerance
        return is_point
