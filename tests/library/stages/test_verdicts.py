"""The choice between an essay's screened and unscreened variants, and the resulting verdict."""

import numpy as np
import pytest

from corater.advisories.rules import Rule
from corater.features.registry import list_features
from corater.schema.payload import Payload
from corater.stages.regression import FeatureSet, _derive_advisory_features
from corater.stages.regression.calibration import CalibratedScores
from corater.stages.regression.verdicts import attach_verdicts
from corater.stages.variants import expand_variants, merge_variants

# The tokens' labels are earned, off topic (suspect) and duplicate (proven).
PAYLOAD = Payload(
    id="1", prompt="p", token_labels=".oR", features={"words": 1}, unscreened_features={"words": 2}
)
MODERATE_RULE = Rule(
    advisory="off_topic", feature="stray_evidence", threshold=0, preconditions={"lowered": 0}
)
STRONG_RULE = Rule(
    advisory="off_topic", feature="stray_evidence", threshold=0, excludes_suspect_text=True
)


def compute_verdict(holistic_scores, trait_scores, rules):
    """Return the verdict of `PAYLOAD`. Each pair of scores is (unscreened, screened)."""
    variants, suspect_essay_indices = expand_variants([PAYLOAD])
    holistic, trait = np.array([holistic_scores, trait_scores], float)
    scores = CalibratedScores(
        holistic, holistic, np.full(2, 0.5), {"style": trait}, np.column_stack([holistic, trait])
    )
    features = {feature.name: np.zeros(2) for feature in list_features()}
    features |= dict.fromkeys(["words", "credited_words", "stray_evidence"], np.ones(2))
    feature_set = FeatureSet(families={"length": ("words",)}, means=np.ones(1), stds=np.ones(1))
    features |= _derive_advisory_features(
        features, np.ones((2, 1)), scores, suspect_essay_indices, feature_set
    )
    rules_by_name = {rule.feature: rule for rule in rules}
    (payload,) = attach_verdicts(
        variants, suspect_essay_indices, features, scores, rules_by_name, ["words"]
    )
    return payload.verdict


def test_the_unscreened_variant_credits_suspect_tokens_but_not_proven_duplicates():
    clean_payload = Payload(id="0", prompt="p", token_labels="..", features={"words": 2})
    variants, suspect_essay_indices = expand_variants([clean_payload, PAYLOAD])
    assert suspect_essay_indices.tolist() == [1]
    assert [variant.token_labels for variant in variants] == ["..", "..R", ".oR"]
    assert [variant.features["words"] for variant in variants] == [2, 2, 1]


def test_merge_variants_inverts_expand_variants():
    payloads = [Payload(id="0", prompt="p"), PAYLOAD]
    assert merge_variants(*expand_variants(payloads)) == payloads


@pytest.mark.parametrize(
    ("holistic_scores", "trait_scores", "expected"),
    [
        ((4, 3), (2, 2), (4, 2)),
        ((3, 4), (2, 2), (4, 2)),
        ((4, 4), (2, 3), (4, 3)),
        ((3, 4), (3, 2), (3, 3)),
    ],
    ids=["lower", "higher", "higher trait", "higher with a lower trait"],
)
def test_without_a_violation_the_screened_variant_counts_only_if_it_lowers_no_score(
    holistic_scores, trait_scores, expected
):
    verdict = compute_verdict(holistic_scores, trait_scores, rules=[])
    assert verdict.status == "scored"
    assert (verdict.final_score, verdict.traits["style"]) == expected


@pytest.mark.parametrize(
    ("holistic_scores", "trait_scores", "expected_final_score"),
    [((4, 4), (2, 2), 4), ((4, 3), (2, 2), None), ((4, 4), (2, 1), None)],
    ids=["same scores", "lower holistic score", "lower trait score"],
)
def test_moderate_evidence_holds_an_essay_only_if_screening_lowers_a_score(
    holistic_scores, trait_scores, expected_final_score
):
    verdict = compute_verdict(holistic_scores, trait_scores, [MODERATE_RULE])
    assert (verdict.machine_score, verdict.final_score) == (4, expected_final_score)


def test_strong_evidence_holds_an_essay_with_the_screened_variants_score():
    verdict = compute_verdict((4, 3), (2, 2), [STRONG_RULE])
    assert (verdict.status, verdict.advisories) == ("needs_review", ("off_topic",))
    assert (verdict.machine_score, verdict.final_score) == (3, None)
