"""Evaluates a model's advisory rules on the features of a batch."""

from collections.abc import Iterable, Mapping

import numpy as np
from pydantic import Field

from corater.schema.outcome import Advisory
from corater.schema.record import Bools, Floats, Record

type FeatureColumns = Mapping[str, Floats]
"""Each feature's values by name, with one value for each essay or variant of a batch."""

SCREENING_ADVISORIES = (
    Advisory.COPIED,
    Advisory.REPETITION,
    Advisory.STUFFING,
    Advisory.GIBBERISH,
    Advisory.OFF_TOPIC,
    Advisory.NOT_ENGLISH,
)
"""The advisories that name a reason for text to earn no credit."""
_NONSPECIFIC_ADVISORIES = (Advisory.UNUSUAL, Advisory.UNCERTAIN)
_MAJORITY_FRACTION = 0.5


class Rule(Record):
    """Raises an advisory on an essay whose feature crosses a threshold."""

    advisory: Advisory
    feature: str = Field(alias="measure")
    threshold: float = Field(alias="limit")
    is_lower_bound: bool = Field(default=False, alias="below")
    """Whether values below the threshold violate the rule. If False, higher values do."""
    preconditions: dict[str, float] = Field(default_factory=dict, alias="only_above")
    """The rule applies only where each of these features exceeds the given value."""
    upper_preconditions: dict[str, float] = Field(default_factory=dict)
    """The rule applies only where each of these features is below the given value."""
    covariates: dict[str, float] = Field(default_factory=dict)
    """Each of these features, times the given weight, is added to `feature` before the test."""
    excludes_suspect_text: bool = Field(default=False, alias="sets_aside")
    """Whether an essay that violates the rule is scored without its suspect text."""

    def is_violated(self, features: FeatureColumns) -> Bools:
        """Return whether each essay of `features` violates the rule."""
        values = self.compute_values(features)
        violations = values < self.threshold if self.is_lower_bound else values > self.threshold
        return self.apply_preconditions(violations, features)

    def compute_values(self, features: FeatureColumns) -> Floats:
        """Return the value that is compared with the threshold, for each essay of `features`."""
        values = features[self.feature]
        for name, weight in self.covariates.items():
            values = values + weight * features[name]
        return values

    def apply_preconditions(self, mask: Bools, features: FeatureColumns) -> Bools:
        """Narrow `mask` to the essays of `features` to which the rule applies."""
        for name, minimum in self.preconditions.items():
            mask = mask & (features[name] > minimum)
        for name, maximum in self.upper_preconditions.items():
            mask = mask & (features[name] < maximum)
        return mask


def is_unscorable(features: FeatureColumns) -> Bools:
    """Return whether each essay of `features` gets no score.

    That is so if none of its text earns credit, or all of it is foreign, or most of it is not
    English and earns no credit.
    """
    is_not_english = (
        np.maximum(features["foreign_share"], features["unknown_share"]) > _MAJORITY_FRACTION
    )
    is_mostly_uncredited = features["credited_words"] < features["words"] / 2
    is_empty: Bools = (features["credited_words"] == 0) | (features["foreign_share"] == 1)
    return is_empty | (is_not_english & is_mostly_uncredited)


def evaluate_advisories(features: FeatureColumns, rules: Iterable[Rule]) -> dict[Advisory, Bools]:
    """Apply `rules` to `features`, and return a mask of the essays that get each advisory."""
    has_words, has_no_score = features["words"] > 0, is_unscorable(features)
    masks = {advisory: np.zeros(len(has_words), dtype=bool) for advisory in Advisory}
    has_excluded_text = has_no_score.copy()
    for rule in rules:
        violations = rule.is_violated(features) & has_words
        masks[rule.advisory] |= violations
        has_excluded_text |= violations & rule.excludes_suspect_text
    # Off-topic text and gibberish also lack the task's words, but have more specific advisories.
    masks[Advisory.NON_ANSWER] &= ~has_excluded_text
    for advisory in SCREENING_ADVISORIES:
        masks[advisory] &= ~masks[Advisory.NON_ANSWER]
    # Non-English text also triggers these three advisories, so report only the root cause.
    for advisory in (Advisory.GIBBERISH, Advisory.OFF_TOPIC, Advisory.STUFFING):
        masks[advisory] &= ~masks[Advisory.NOT_ENGLISH]
    has_specific_advisory = np.any(
        [masks[advisory] for advisory in Advisory if advisory not in _NONSPECIFIC_ADVISORIES],
        axis=0,
    )
    masks[Advisory.UNUSUAL] |= has_no_score
    masks[Advisory.UNUSUAL] &= has_words & ~has_specific_advisory
    masks[Advisory.UNCERTAIN] &= ~has_no_score
    masks[Advisory.BLANK] = ~has_words
    return masks


def should_exclude_suspect_text(features: FeatureColumns, rules: Iterable[Rule]) -> Bools:
    """Return whether each essay of `features` is scored without its suspect text.

    That is so if one of `rules` requires the exclusion, or if the exclusion raises the score.
    """
    mask: Bools = features["raised"] > 0
    for rule in rules:
        if rule.excludes_suspect_text:
            mask |= rule.is_violated(features)
    return mask
