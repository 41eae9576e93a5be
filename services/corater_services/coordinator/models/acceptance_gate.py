"""The rule that an unvalidated model releases no score until it is forced with a reason.

The rule is applied to each verdict as it is recorded, however the model came into use.
"""

from dataclasses import replace

from corater.agreement.validation import build_unvalidated_fields
from corater.schema.outcome import Status
from corater_services.coordinator.essays.repository import Essay


def withhold_score(essay: Essay) -> Essay:
    """Return a copy of `essay` that is held as `unvalidated`, with no final score."""
    fields = build_unvalidated_fields(essay.advisories, essay.reason)
    return replace(essay, engine_status=Status.NEEDS_REVIEW, **fields)
