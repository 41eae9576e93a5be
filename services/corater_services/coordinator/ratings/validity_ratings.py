"""Recording a rating of a validity essay, with the checks and the receipt of a live rating."""

from dataclasses import replace

from corater.schema.outcome import Status
from corater_services.coordinator.auth import permissions
from corater_services.coordinator.db import audit_log
from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.models.rater_instructions import RaterInstructions
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.ratings import rating_recorder, validity_repository
from corater_services.coordinator.ratings import repository as rating_repository
from corater_services.coordinator.ratings.rating_validation import (
    require_same_scale,
    validate_scores,
)
from corater_services.coordinator.ratings.validity_repository import ValidityAssignment
from corater_services.coordinator.ratings.validity_selection import load_active_version
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.ratings import NewRating, Rating, RatingPurpose, RatingReceipt


def record_validity_rating(
    tx: Transaction,
    models: ModelRegistry,
    api_key: ApiKey,
    assignment: ValidityAssignment,
    request: NewRating,
) -> RatingReceipt:
    """Add or correct the rating of `assignment`.

    Args:
        tx: The transaction to write in.
        models: The source of the prompt's scales.
        api_key: The key that sent the rating.
        assignment: The record that the rater was shown the essay.
        request: The rating as sent.

    Raises:
        ApiError: The rating is invalid, or the key may not correct the stored rating.
    """
    version = load_active_version(tx.connection, assignment.prompt)
    instructions = models.get_rater_instructions(tx.connection, assignment.prompt, version)
    if request.score is not None:
        require_same_scale(str(assignment.scale), instructions)
        require_same_scale(str(request.scale) if request.scale else None, instructions)
    values = validate_scores(request, instructions, is_single_rater=True)
    has_text = validity_repository.list_essays(
        tx.connection, assignment.prompt, assignment.essay_number
    )
    rating = Rating(
        **values.model_dump(),
        rater=request.rater,
        note=(request.note or None) if has_text else None,  # a note may quote an erased text
        purpose=RatingPurpose.VALIDITY,
        blind=request.blind,
        rated_at=tx.now,
        model_version=version,
        key_name=api_key.name,
        seconds=tx.now - assignment.shown_at,
    )
    action = "validity_read.added"
    if stored_rating := assignment.rating:
        if stored_rating.invalidated_at is not None:
            raise rating_recorder.build_invalidated_error()
        if rating_recorder.is_repetition(stored_rating, rating):
            return _build_receipt(tx, api_key, assignment, stored_rating, instructions)
        rating_recorder.require_correcting_key(api_key, stored_rating)
        rating = rating_recorder.apply_correction(stored_rating, rating)
        action = "validity_read.corrected"
    validity_repository.save_assignment(tx, replace(assignment, rating=rating, claimed_until=None))
    detail = {"rater": request.rater, "validity_essay": assignment.essay_number}
    audit_log.record_actions(tx, api_key.actor, action, [(assignment.prompt, None, detail)])
    return _build_receipt(tx, api_key, assignment, rating, instructions)


def _build_receipt(
    tx: Transaction,
    api_key: ApiKey,
    assignment: ValidityAssignment,
    rating: Rating,
    instructions: RaterInstructions,
) -> RatingReceipt:
    status = final_score = None
    if assignment.receipt_shows_score or permissions.can_view_scores_while_rating(api_key):
        if rating.code:
            policy = rating_repository.load_policies(tx.connection, [assignment.prompt])
            final_score = policy[assignment.prompt].code_scores.get(rating.code)
        elif rating.score is not None:
            scale = instructions.scale
            final_score = float(scale.round_to_point(rating.score * scale.readers_summed))
        status = Status.UNSCORABLE if final_score is None else Status.SCORED
    is_unasked = not rating.blind and assignment.receipt_purpose is not RatingPurpose.REVIEW
    return RatingReceipt(
        id=assignment.alias,
        prompt=assignment.prompt,
        rater=rating.rater,
        score=rating.score,
        code=rating.code,
        purpose=RatingPurpose.VOLUNTEERED if is_unasked else assignment.receipt_purpose,
        blind=rating.blind,
        corrected=rating.corrected_at is not None,
        status=status,
        final_score=final_score,
    )
