"""The rule that a machine score is final only where its model has been validated.

A model is validated on a prompt if it passes acceptance, and the essays that it was judged on
include that prompt's. Files, Python and the service all apply the rule with these functions.
"""

from collections import Counter
from typing import Any

from corater.advisories.reasons import REASONS
from corater.agreement.acceptance import MIN_PROMPT_ESSAYS, evaluate_model_acceptance
from corater.schema.outcome import Advisory, Status
from corater.serialization.manifest import Manifest


def find_validated_prompts(manifest: Manifest) -> frozenset[str]:
    """Return the prompts on which the model with `manifest` gives final scores unforced."""
    rated_prompts = frozenset(manifest.prompts) - find_unrated_prompts(manifest)
    if rated_prompts and evaluate_model_acceptance(manifest).passed:
        return rated_prompts
    return frozenset()


def find_unrated_prompts(manifest: Manifest) -> frozenset[str]:
    """Return the prompts of a pooled `manifest` with too few essays for acceptance to judge."""
    essay_counts = Counter(manifest.baseline.prompts)
    return frozenset(
        prompt
        for prompt in manifest.prompts
        if essay_counts and essay_counts[prompt] < MIN_PROMPT_ESSAYS
    )


def build_unvalidated_fields(
    advisories: tuple[Advisory, ...], reason: str | None
) -> dict[str, Any]:
    """Return the fields that hold a machine score, whose verdict has `advisories` and `reason`."""
    return {
        "status": Status.NEEDS_REVIEW,
        "final_score": None,
        "advisories": (*advisories, Advisory.UNVALIDATED),
        "reason": " ".join(filter(None, (reason, REASONS[Advisory.UNVALIDATED]))),
    }
