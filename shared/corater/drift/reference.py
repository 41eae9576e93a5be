"""The reference for a prompt's live scores: its model's cross-validation scores."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from corater.agreement import statistics
from corater.agreement.scores import PairedScores
from corater.numerics.cross_validation import FOLD_COUNT
from corater.schema.record import Floats, Ints
from corater.schema.scale import Scale
from corater.serialization.manifest import Baseline

_MIN_ESSAYS = 100
"""The minimum number of essays for a single prompt's reference, or to estimate rater error."""
_DEFAULT_RATER_ERROR_FRACTION = 0.7
"""The fraction of the differences' variance assumed to be rater error, if too few essays are
double-scored. Even if the true fraction is 1, a single rater's noise stays too low to signal."""
_NORMAL_POINTS = math.sqrt(3) * np.array([-1, 0, 0, 0, 0, 1])
"""Six equally likely values with the first five moments of the standard normal."""


@dataclass(frozen=True)
class DriftReference:
    """The cross-validation scores that represent one prompt."""

    rows: Ints
    """The indices of these essays in the model's baseline."""
    is_pooled: bool
    """Whether all the prompts of a pooled model are used, instead of only this one."""
    scores: PairedScores
    human: Floats
    """Single ratings multiplied up to the model's scale, like audit ratings. If the scale sums
    several raters, six ratings are simulated for each essay."""
    machine: Floats
    """The machine score for each entry of `human`."""

    @classmethod
    def from_baseline(cls, baseline: Baseline, scale: Scale, prompt: str) -> Self:
        """Select the reference for `prompt` from the `baseline` of a model on `scale`."""
        scores = PairedScores.from_baseline(baseline)
        prompt_rows = np.flatnonzero([name == prompt for name in baseline.prompts])
        # A pool of `FOLD_COUNT` or more prompts is cross-validated by prompt, so one prompt's rows
        # have a bias that the final model, which was trained on that prompt, does not.
        can_use_prompt = len(prompt_rows) >= _MIN_ESSAYS and len(set(baseline.prompts)) < FOLD_COUNT
        rows = prompt_rows if can_use_prompt else np.arange(len(scores))
        is_pooled = bool(baseline.prompts) and not can_use_prompt
        scores = scores.select_rows(rows)
        if scale.readers_summed == 1:
            return cls(rows, is_pooled, scores, scores.human, scores.machine)
        # k times one rating has k times the error variance of the sum of k ratings.
        extra_variance = (scale.readers_summed - 1) * _estimate_error_variance(scores)
        noise = math.sqrt(extra_variance) * _NORMAL_POINTS
        ratings = np.add.outer(scores.human, noise).ravel()
        return cls(rows, is_pooled, scores, ratings, np.repeat(scores.machine, len(noise)))

    @property
    def differences(self) -> Floats:
        """Machine - human, for each entry of `human`."""
        return self.machine - self.human


def _estimate_error_variance(scores: PairedScores) -> float:
    estimates = statistics.estimate_true_scores(scores.human, scores.human2, scores.machine)
    if estimates is not None and len(scores.select_double_scored()) >= _MIN_ESSAYS:
        return estimates.error_variance
    return _DEFAULT_RATER_ERROR_FRACTION * float(np.var(scores.machine - scores.human))
