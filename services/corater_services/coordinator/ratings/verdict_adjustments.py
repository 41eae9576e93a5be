"""The ledger queries that can withhold, amend or replace a verdict before a policy applies."""

from collections.abc import Sequence
from dataclasses import replace

from corater.schema.outcome import ConditionCode, Status, Verdict
from corater_services.coordinator.db.database import Connection, Transaction
from corater_services.coordinator.essays import change_log
from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.essays.repository import NO_MODEL, Essay
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.ratings.blanks import is_blank
from corater_services.coordinator.ratings.decision import LockedResult
from corater_services.coordinator.ratings.review_state import ReviewState


def find_unreleasable_scores(
    connection: Connection, models: ModelRegistry, essays_with_verdicts: Sequence[Essay]
) -> set[int]:
    """Find the essays that were scored by a model that may release no score.

    An essay without a machine score is omitted, and keeps its status and reason.

    Args:
        connection: The connection to query.
        models: The source of whether a model is held.
        essays_with_verdicts: The essays with their new verdicts.

    Returns:
        The numbers of those essays.
    """
    prompt_models = {(essay.prompt, essay.model_version) for essay in essays_with_verdicts}
    held_models = {
        (prompt, version)
        for prompt, version in prompt_models
        if models.is_model_held(connection, prompt, version)
    }
    return {
        essay.number
        for essay in essays_with_verdicts
        if (essay.prompt, essay.model_version) in held_models and essay.machine_score is not None
    }


def collect_proposed_codes(
    connection: Connection, essays_with_verdicts: Sequence[Essay]
) -> dict[int, ConditionCode]:
    """Return the engine's codes for `essays_with_verdicts`, by essay number.

    `blank` is dropped unless the essay's text, loaded through `connection`, satisfies `is_blank`.
    """
    codes = {
        essay.number: essay.condition_code for essay in essays_with_verdicts if essay.condition_code
    }
    blank_numbers = [number for number, code in codes.items() if code is ConditionCode.BLANK]
    for number, text in essay_repository.load_texts(connection, blank_numbers).items():
        if not is_blank(text):
            del codes[number]
    return codes


def restore_decided_result(
    tx: Transaction, essay: Essay, state: ReviewState | None
) -> tuple[Essay, LockedResult] | None:
    """Rebuild from the feed the result that an essay had before it was queued for a rescore.

    Args:
        tx: The transaction that records the verdict.
        essay: The essay, whose new verdict is discarded.
        state: The essay's stored review state, if any.

    Returns:
        The essay with its earlier verdict, and its earlier result to lock. None if it was never
        scored, or was undecided.
    """
    outcomes = [
        change.outcome for change in change_log.list_essay_changes(tx.connection, essay.number)
    ]
    last_outcome = next(
        (outcome for outcome in reversed(outcomes) if outcome.status is not Status.QUEUED), None
    )
    if last_outcome is None or last_outcome.decided_by is None:
        return None
    locked_result = LockedResult(
        final_score=last_outcome.final_score,
        condition_code=last_outcome.condition_code,
        final_traits=last_outcome.traits,
        decided_by=last_outcome.decided_by,
        reason=last_outcome.reason,
        rating_count=len(state.ratings) if state else 0,
    )
    engine_status = Status.FAILED if last_outcome.machine_score is None else Status.SCORED
    verdict_fields = last_outcome.model_dump(include=set(Verdict.model_fields))
    verdict = Verdict(**verdict_fields | {"status": engine_status})
    model_version = last_outcome.model_version or NO_MODEL
    restored_essay = replace(essay.with_verdict(verdict, {}, tx.now), model_version=model_version)
    return restored_essay, locked_result
