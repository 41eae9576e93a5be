"""Builds each essay's verdict from its scores and features.

Excluding suspect text never lowers a released score. With strong evidence the text earns no credit,
and the essay is held for a rater. Otherwise the essay gets the score of its better variant, and
with moderate evidence it is held if that text raised its score.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from corater.advisories.conditions import propose_condition_codes
from corater.advisories.reasons import (
    DETAILS_BY_FEATURE,
    OVERSIZE_REASON,
    REASONS,
    SUSPECT_TEXT_COUNTED,
    SUSPECT_TEXT_EXCLUDED,
)
from corater.advisories.rules import (
    SCREENING_ADVISORIES,
    FeatureColumns,
    Rule,
    evaluate_advisories,
    is_unscorable,
    should_exclude_suspect_text,
)
from corater.release import RELEASE
from corater.schema.outcome import Advisory, Status, Verdict
from corater.schema.payload import Payload
from corater.schema.record import Ints
from corater.stages.regression.calibration import CalibratedScores

_OVERSIZE_VERDICT = Verdict(
    status=Status.UNSCORABLE,
    advisories=(Advisory.TOO_LONG,),
    reason=OVERSIZE_REASON,
    release=RELEASE,
)


def attach_verdicts(
    variants: Sequence[Payload],
    suspect_essay_indices: Ints,
    features: FeatureColumns,
    scores: CalibratedScores,
    rules: Mapping[str, Rule],
    indicator_names: Sequence[str],
) -> list[Payload]:
    """Return each essay's selected variant, with its verdict and drift indicators.

    Args:
        variants: The payloads from `expand_variants`.
        suspect_essay_indices: The indices of the essays that have a screened variant.
        features: The inputs of the rules, with one value for each variant.
        scores: The scores of each variant.
        rules: The model's advisory rules, by name.
        indicator_names: The features to copy to `Payload.indicators`.
    """
    essay_count = len(variants) - len(suspect_essay_indices)
    screened_rows = essay_count + np.arange(len(suspect_essay_indices))
    selected_rows = np.arange(essay_count)
    uses_screened = should_exclude_suspect_text(features, rules.values())[screened_rows]
    selected_rows[suspect_essay_indices[uses_screened]] = screened_rows[uses_screened]

    has_no_score = is_unscorable(features)
    advisory_masks = evaluate_advisories(features, rules.values())
    advisory_flags = np.column_stack(list(advisory_masks.values())).tolist()
    condition_codes = propose_condition_codes(features, rules.values(), advisory_masks)

    # The variants that are held for suspect text on which their score depends.
    is_disputed = (features["lowered"] > 0) & ~has_no_score
    is_disputed &= np.any([advisory_masks[advisory] for advisory in SCREENING_ADVISORIES], axis=0)
    is_unscreened = np.arange(len(variants)) < essay_count
    suspected_labels = {
        row: variants[screened_row].token_labels
        for row, screened_row in zip(
            suspect_essay_indices.tolist(), screened_rows.tolist(), strict=True
        )
        if is_disputed[row]
    }
    detail_masks = {
        SUSPECT_TEXT_COUNTED: is_disputed & is_unscreened,
        SUSPECT_TEXT_EXCLUDED: is_disputed & ~is_unscreened,
    }
    for rule in rules.values():
        if (detail := DETAILS_BY_FEATURE.get(rule.feature)) and advisory_masks[rule.advisory].any():
            is_cause = rule.is_violated(features) & advisory_masks[rule.advisory]
            detail_masks[detail] = is_cause | detail_masks.get(detail, False)
    indicator_matrix = np.column_stack([features[name] for name in indicator_names])
    indicator_values = np.round(indicator_matrix, 3).tolist()

    def build_verdict(row: int) -> Verdict:
        flags = zip(advisory_masks, advisory_flags[row], strict=True)
        advisories = tuple(advisory for advisory, is_raised in flags if is_raised)
        sentences = [REASONS[advisory] for advisory in advisories]
        sentences += [sentence for sentence, mask in detail_masks.items() if mask[row]]
        reason = " ".join(sentences) or None
        if has_no_score[row]:
            return Verdict(
                status=Status.UNSCORABLE,
                advisories=advisories,
                reason=reason,
                release=RELEASE,
                condition_code=condition_codes[row],
            )
        return Verdict(
            status=Status.NEEDS_REVIEW if advisories else Status.SCORED,
            machine_score=scores.holistic[row],
            unrounded_score=scores.unrounded[row],
            final_score=None if advisories else scores.holistic[row],
            advisories=advisories,
            reason=reason,
            p_exact=scores.p_exact[row],
            traits={name: trait_scores[row] for name, trait_scores in scores.traits.items()},
            release=RELEASE,
            condition_code=condition_codes[row],
        )

    return [
        variants[row].model_copy(
            update={
                "verdict": _OVERSIZE_VERDICT if variants[row].oversize else build_verdict(row),
                "screened_token_labels": suspected_labels.get(row, ""),
                "indicators": dict(zip(indicator_names, indicator_values[row], strict=True)),
            }
        )
        for row in selected_rows.tolist()
    ]
