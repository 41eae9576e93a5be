"""The condition code that the engine proposes for a response that makes no scorable attempt.

An advisory may concern a few sentences of a real answer. A code replaces the score, so it is
proposed only where the advisory concerns most of the response, or the response is unscorable.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from corater.advisories.rules import FeatureColumns, Rule, is_unscorable
from corater.schema.outcome import Advisory, ConditionCode
from corater.schema.record import Bools

_CODE_RULES: tuple[tuple[ConditionCode, Advisory, str | None], ...] = (
    (ConditionCode.BLANK, Advisory.BLANK, None),
    (ConditionCode.NOT_ENGLISH, Advisory.NOT_ENGLISH, "foreign_share"),
    (ConditionCode.COPIED, Advisory.COPIED, "copied_share"),
    (ConditionCode.UNREADABLE, Advisory.GIBBERISH, "gibberish_share"),
    (ConditionCode.OFF_TOPIC, Advisory.OFF_TOPIC, "digression_share"),
    (ConditionCode.NON_ANSWER, Advisory.NON_ANSWER, None),
)
"""In order of precedence: each code, its advisory, and the feature that gives the fraction of words
affected (None if the advisory always concerns the whole response)."""
_MAJORITY_FRACTION = 0.5
_WHOLE_RESPONSE_FEATURES = ("off_topic_score", "unrelated_words", "unrelated_topical_words")


def propose_condition_codes(
    features: FeatureColumns, rules: Iterable[Rule], advisory_masks: Mapping[Advisory, Bools]
) -> list[ConditionCode | None]:
    """Return each essay's condition code, or None.

    Args:
        features: The features of the batch.
        rules: The model's advisory rules.
        advisory_masks: The result of `evaluate_advisories` for the same batch.
    """
    has_no_score = is_unscorable(features)
    whole_response_rules = [rule for rule in rules if rule.feature in _WHOLE_RESPONSE_FEATURES]
    codes: list[ConditionCode | None] = [None] * len(has_no_score)
    for code, advisory, fraction_feature in reversed(_CODE_RULES):
        mask = advisory_masks[advisory]
        if fraction_feature:
            violations = [
                rule.is_violated(features)
                for rule in whole_response_rules
                if rule.advisory is advisory
            ]
            affects_most_words = features[fraction_feature] > _MAJORITY_FRACTION
            mask = mask & np.any([has_no_score, affects_most_words, *violations], axis=0)
        for index in np.flatnonzero(mask).tolist():
            codes[index] = code
    return codes
