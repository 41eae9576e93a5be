"""Adding or correcting one rating: whether it is allowed, its purpose, and whether it is blind."""

from collections.abc import Mapping
from enum import StrEnum
from functools import cache
from typing import NamedTuple

from corater.schema.outcome import DecidedBy
from corater_services.coordinator.auth import permissions
from corater_services.coordinator.essays.repository import Essay
from corater_services.coordinator.ratings import essay_states, queue_repository
from corater_services.coordinator.ratings.essay_states import EssayAction, EssayState
from corater_services.coordinator.ratings.queue_repository import RaterAssignment
from corater_services.coordinator.ratings.rating_validation import (
    require_same_scale,
    validate_scores,
)
from corater_services.coordinator.ratings.review_state import ReviewState
from corater_services.coordinator.ratings.score_resolution import ScoreResolver
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.errors import ConflictError, ForbiddenError
from corater_services.schemas.ratings import (
    NewRating,
    PolicyKind,
    Rating,
    RatingPurpose,
    RatingReceipt,
    SupersededRating,
    normalize_rater_name,
)
from corater_services.schemas.sittings import WaitsFor

MAX_RATINGS_PER_ESSAY = 100
_MAX_SUPERSEDED_RATINGS = 10
"""How many earlier scores or codes a corrected rating keeps."""
_CORRECTABLE_FIELDS = {"score", "code", "traits", "note"}


class RatingAction(StrEnum):
    """What a request did. Each value is the action's name in the audit log."""

    ADDED = "read.added"
    CORRECTED = "read.corrected"


class RecordedRating(NamedTuple):
    """The result of `RatingRecorder.record`."""

    state: ReviewState
    """The essay's review state, with the rating."""
    rating_index: int
    action: RatingAction | None
    """None if the request repeated the stored rating."""


class RatingRecorder:
    """Records the ratings that one API key sends in one transaction.

    Args:
        resolver: The source of the essays' scales and of their sittings' states.
        api_key: The key that sent the ratings.
        assignments: Which raters were shown the essays, by essay number and normalized name.
        now: The transaction's time.
    """

    def __init__(
        self,
        resolver: ScoreResolver,
        api_key: ApiKey,
        assignments: Mapping[tuple[int, str], RaterAssignment],
        now: float,
    ) -> None:
        self._resolver = resolver
        self._api_key = api_key
        self._assignments = assignments
        self._now = now
        self._get_qualification = cache(resolver.load_qualification)

    def record(self, essay: Essay, state: ReviewState, request: NewRating) -> RecordedRating:
        """Add a rating to `state`, or correct the existing rating by the same rater.

        Args:
            essay: The rated essay.
            state: The essay's review state before the rating.
            request: The rating as sent.

        Raises:
            ApiError: The rating is invalid, or the essay or the key does not allow it.
        """
        essay_states.require_action_allowed(EssayAction.RATE, essay, is_sitting_closed=False)
        index, rater_id = (
            state.find_rating_index(request.rater),
            normalize_rater_name(request.rater),
        )
        for invalidated_rating in state.invalidated_ratings:
            if normalize_rater_name(invalidated_rating.rater) == rater_id:
                raise build_invalidated_error()
        assignment = self._assignments.get((essay.number, rater_id))
        stored_rating = None if index is None else state.ratings[index]
        self._require_current_scale(essay, request, assignment, stored_rating)
        instructions = self._resolver.get_instructions(essay)
        values = validate_scores(request, instructions, is_single_rater=True)
        rating = Rating(
            **values.model_dump(),
            rater=request.rater,
            note=request.note or None,
            purpose=RatingPurpose.VOLUNTEERED,
            blind=request.blind and not is_admin_rating_in_person(self._api_key, request.rater),
            rated_at=self._now,
            model_version=essay.model_version,
            key_name=self._api_key.name,
            seconds=self._now - assignment.shown_at if assignment and assignment.shown_at else None,
        )
        if index is None:
            if assignment is None:
                self._require_qualified(essay, request.rater)
            return self._add(essay, state, rating, assignment)
        return self._correct(essay, state, index, rating)

    def build_receipt(self, essay: Essay, state: ReviewState, rating_index: int) -> RatingReceipt:
        """Build the reply to a rating, without anything that would reveal another score.

        A rater who learned another score, or whether theirs is near it, could "correct" theirs.

        Args:
            essay: The essay after the rating was applied.
            state: The essay's review state after the rating was applied.
            rating_index: The index of the rating in `state.ratings`.
        """
        rating = state.ratings[rating_index]
        shows_result = permissions.can_view_scores_while_rating(self._api_key) or _is_sole_decider(
            essay, state, rating_index
        )
        return RatingReceipt(
            id=essay.id,
            prompt=essay.prompt,
            rater=rating.rater,
            score=rating.score,
            code=rating.code,
            purpose=rating.purpose,
            blind=rating.blind,
            corrected=rating.corrected_at is not None,
            status=essay.status if shows_result else None,
            final_score=essay.final_score if shows_result else None,
        )

    def _add(
        self, essay: Essay, state: ReviewState, rating: Rating, assignment: RaterAssignment | None
    ) -> RecordedRating:
        if len(state.ratings) >= MAX_RATINGS_PER_ESSAY:
            raise ConflictError(f"The essay has {MAX_RATINGS_PER_ESSAY} reads, which is the limit.")
        if self._resolver.is_sitting_closed(essay):
            # The drift tests still need a sample rating. The locked result keeps its score.
            if not (essay.decided_by and state.needs_sample_rating):
                essay_states.require_action_allowed(EssayAction.RATE, essay, is_sitting_closed=True)
            state = state.with_current_result_locked(essay)
        is_independent = rating.blind and not (assignment and assignment.is_barred)
        purpose = _determine_purpose(essay, state, is_independent)
        state = state.with_rating(rating.model_copy(update={"purpose": purpose}))
        return RecordedRating(state, len(state.ratings) - 1, RatingAction.ADDED)

    def _correct(
        self, essay: Essay, state: ReviewState, index: int, correction: Rating
    ) -> RecordedRating:
        stored_rating, resolver = state.ratings[index], self._resolver
        if is_repetition(stored_rating, correction) and resolver.is_usable(essay, stored_rating):
            return RecordedRating(state, index, None)
        self._require_correctable(essay, state, index)
        rating = apply_correction(stored_rating, correction)
        if _is_disagreement_visible(essay, state):
            rating = rating.model_copy(update={"blind": False})
        audit_version = state.audit.model_version
        updates_audit = bool(
            rating.blind
            and state.audit.rater == stored_rating.rater
            and audit_version
            and resolver.get_rater_scale(essay, audit_version) == resolver.get_rater_scale(essay)
        )
        state = state.with_corrected_rating(index, rating, updates_audit=updates_audit)
        return RecordedRating(state, index, RatingAction.CORRECTED)

    def _require_qualified(self, essay: Essay, rater: str) -> None:
        if is_admin_rating_in_person(self._api_key, rater):
            return
        if not self._get_qualification(
            essay.prompt, normalize_rater_name(rater)
        ).allows_live_essays:
            raise ForbiddenError(
                f"This rater has not qualified on the prompt {essay.prompt!r}. They must first "
                "pass a set of validity essays, which the queue gives them."
            )

    def _require_correctable(self, essay: Essay, state: ReviewState, index: int) -> None:
        rating, locked_result = state.ratings[index], state.locked_result
        require_correcting_key(self._api_key, rating)
        is_superseded = locked_result is not None and index < locked_result.rating_count
        # A rating made after the sitting closed can be corrected only within `CLAIM_SECONDS`.
        is_in_grace_period = (
            locked_result is not None
            and self._now < rating.rated_at + queue_repository.CLAIM_SECONDS
        )
        if self._resolver.is_sitting_closed(essay) and (is_superseded or not is_in_grace_period):
            essay_states.require_action_allowed(EssayAction.RATE, essay, is_sitting_closed=True)
        if is_superseded:
            raise ConflictError(
                "An appeal or an override has taken the place of this read, so it cannot be "
                "corrected. Tell an admin, who can override the result."
            )

    def _require_current_scale(
        self,
        essay: Essay,
        request: NewRating,
        assignment: RaterAssignment | None,
        stored_rating: Rating | None,
    ) -> None:
        """Raise `ScaleChangedError` if the score's scale is not the essay's, as after a rescore."""
        rated_scale: str | None
        if request.scale:
            rated_scale = str(request.scale)
        elif stored_rating:
            rated_scale = str(self._resolver.get_rater_scale(essay, stored_rating.model_version))
        else:
            rated_scale = assignment.scale if assignment else None
        if request.score is not None:
            require_same_scale(rated_scale, self._resolver.get_instructions(essay))


def is_repetition(stored_rating: Rating, rating: Rating) -> bool:
    """Return whether `rating` has the same scores, code and note as `stored_rating`."""
    return all(
        getattr(stored_rating, name) == getattr(rating, name) for name in _CORRECTABLE_FIELDS
    )


def apply_correction(stored_rating: Rating, correction: Rating) -> Rating:
    """Return `stored_rating` with the values of `correction`, and a record of those replaced."""
    updates = correction.model_dump(include=_CORRECTABLE_FIELDS) | {
        "blind": stored_rating.blind and correction.blind,
        "corrected_at": correction.rated_at,
        "model_version": correction.model_version,
    }
    if (stored_rating.score, stored_rating.code) != (correction.score, correction.code):
        superseded_rating = SupersededRating(score=stored_rating.score, code=stored_rating.code)
        updates["earlier"] = (*stored_rating.earlier, superseded_rating)[:_MAX_SUPERSEDED_RATINGS]
    return stored_rating.model_copy(update=updates)


def require_correcting_key(api_key: ApiKey, rating: Rating) -> None:
    """Raise `ForbiddenError` unless `api_key` may correct `rating`."""
    if api_key.name != rating.key_name and not permissions.can_correct_any_rating(api_key):
        raise ForbiddenError(
            "Another key entered this rater's read. Correct it with that key or an admin's, "
            "or check the rater's name."
        )


def build_invalidated_error() -> ConflictError:
    """Build the error for a rating by a rater whose earlier rating of the essay is invalidated."""
    return ConflictError(
        "This rater's read of the essay was invalidated. Another reader must mark it."
    )


def is_admin_rating_in_person(api_key: ApiKey, rater: str) -> bool:
    """Return whether `api_key` is an admin's and `rater` is that key's own name.

    An admin can look up any score, so such a rating is never blind.
    """
    is_key_holder = normalize_rater_name(rater) == normalize_rater_name(api_key.name)
    return is_key_holder and permissions.can_view_scores_while_rating(api_key)


def _determine_purpose(essay: Essay, state: ReviewState, is_independent: bool) -> RatingPurpose:
    """Return a new rating's purpose. `is_independent` means blind, by a rater who is not barred."""
    if essay.appeal_open:
        return RatingPurpose.APPEAL if is_independent else RatingPurpose.VOLUNTEERED
    has_automatic_code = essay.decided_by is DecidedBy.ENGINE and essay.condition_code
    is_undecided = essay_states.derive_state(essay) is EssayState.UNDECIDED
    if not state.locked_result and (has_automatic_code or is_undecided):
        return RatingPurpose.REVIEW
    if state.needs_double_rating and state.ratings and is_independent:
        return RatingPurpose.DOUBLE
    return RatingPurpose.VOLUNTEERED


def _is_sole_decider(essay: Essay, state: ReviewState, rating_index: int) -> bool:
    """Return whether the essay's result is the rating at `rating_index`, and no other score."""
    if state.policy_snapshot.policy is not PolicyKind.ENGINE or state.history.is_adjudicated:
        return False
    if locked_result := state.locked_result:
        is_for_appeal = state.ratings[rating_index].purpose is RatingPurpose.APPEAL
        return is_for_appeal and rating_index >= locked_result.rating_count
    return essay.decided_by is DecidedBy.READER and rating_index == state.first_deciding_index


def _is_disagreement_visible(essay: Essay, state: ReviewState) -> bool:
    """Return whether a rater could have seen that the `second-reader` policy needs an adjudicator.

    Every essay needs a rater under that policy, so the count of waiting essays can reveal it.
    """
    if state.policy_snapshot.policy is not PolicyKind.SECOND_READER:
        return False
    if state.history.is_adjudicated or essay.waits_for is WaitsFor.ADJUDICATOR:
        return True
    locked_result = state.locked_result
    later_ratings = state.ratings[locked_result.rating_count :] if locked_result else ()
    appeal_count = sum(rating.purpose is RatingPurpose.APPEAL for rating in later_ratings)
    return essay.appeal_open and appeal_count > 1
