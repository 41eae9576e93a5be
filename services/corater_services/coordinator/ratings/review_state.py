"""An essay's review state, and every transition between two such states.

The records are frozen: a transition returns a new `ReviewState`, and `repository` stores it. Two
kinds of change are made directly in SQL, since they select their rows by query: raters' claims
(`queue_repository`), and the positions of audit ratings (`audit_sample`).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from corater.schema.outcome import ConditionCode, DecidedBy, Status
from corater_services.coordinator.essays.repository import NO_MODEL, Essay
from corater_services.coordinator.ratings.decision import (
    NO_HISTORY,
    Decision,
    DecisionHistory,
    LockedResult,
)
from corater_services.schemas.ratings import (
    PolicyKind,
    Rating,
    RatingPurpose,
    ReviewCause,
    normalize_rater_name,
)

UNCOUNTED = 0
"""The `AuditState.position` of an audit rating that the drift tests have not yet counted."""


@dataclass(frozen=True, slots=True)
class PolicySnapshot:
    """The prompt's policy and tolerance at the time of the engine's verdict."""

    policy: PolicyKind = PolicyKind.ENGINE
    tolerance: float | None = None


@dataclass(frozen=True, slots=True)
class VerdictSnapshot:
    """The parts of the engine's verdict that a decision overwrites in the essay's outcome."""

    reason: str | None = None
    proposed_code: ConditionCode | None = None
    is_held_for_acceptance: bool = False
    """The machine score was withheld only because its model fails acceptance."""


@dataclass(frozen=True, slots=True)
class QueueEntry:
    """An essay's entry in the raters' queue."""

    waiting_since: float | None = None
    """None while the essay is not in the queue."""
    needs_blind_rating: bool = False
    """Whether the pending rating must be blind."""
    claimed_by: str | None = None
    """The normalized name of the rater who has claimed the essay."""
    claimed_key_id: str | None = None
    claimed_until: float | None = None

    @property
    def is_waiting(self) -> bool:
        return self.waiting_since is not None


@dataclass(frozen=True, slots=True)
class AuditState:
    """An essay's audit data: the audited verdict, and the rating that it is compared with."""

    probability: float | None = None
    """The probability with which the essay was drawn, or None if it was not drawn."""
    model_version: str | None = None
    is_held: bool = False
    """Whether the engine held the verdict instead of releasing it."""
    machine_score: float | None = None
    """None if the engine gave no score, or a condition code removed the essay from the sample."""
    rater: str | None = None
    rater_score: float | None = None
    """On one rater's scale."""
    position: int | None = None
    """The rating's 1-based rank among its sample's counted ratings, `UNCOUNTED`, or None."""

    @property
    def needs_rating(self) -> bool:
        return self.probability is not None and self.rater is None

    @property
    def is_counted(self) -> bool:
        return self.position not in (None, UNCOUNTED)


@dataclass(frozen=True, slots=True)
class ReviewRequest:
    """A request that raters replace the essay's result."""

    cause: ReviewCause
    start_index: int
    """The index of the first rating that may decide the essay."""


@dataclass(frozen=True, slots=True)
class ReviewState:
    """Everything besides the engine's verdict that determines how an essay is rated and decided.

    No state is stored for an essay that the engine released and that was neither audited nor rated.
    """

    essay_number: int
    prompt: str
    sitting: str | None = None
    policy_snapshot: PolicySnapshot = PolicySnapshot()
    verdict_snapshot: VerdictSnapshot = VerdictSnapshot()
    history: DecisionHistory = NO_HISTORY
    queue_entry: QueueEntry = QueueEntry()
    audit: AuditState = AuditState()
    needs_double_rating: bool = False
    """Whether the essay was drawn to be rated twice, and the second rating is still due."""
    ratings: tuple[Rating, ...] = ()
    """The valid ratings, oldest first, with at most one for each rater."""
    invalidated_ratings: tuple[Rating, ...] = ()
    review_request: ReviewRequest | None = None
    is_unchecked: bool = False
    """Whether the ratings predate the check for discrepant scores, and so reopen no result."""

    @classmethod
    def from_essay(cls, essay: Essay) -> Self:
        """Create the initial state for an `essay` that has no stored state."""
        verdict_snapshot = VerdictSnapshot(essay.reason)
        return cls(essay.number, essay.prompt, essay.sitting, verdict_snapshot=verdict_snapshot)

    @property
    def locked_result(self) -> LockedResult | None:
        return self.history.locked_result

    @property
    def needs_sample_rating(self) -> bool:
        """Whether an audit rating or a double rating is due."""
        return self.audit.needs_rating or self.needs_double_rating

    @property
    def first_deciding_index(self) -> int:
        """The index of the first rating that no review request has superseded."""
        return self.review_request.start_index if self.review_request else 0

    @property
    def has_shared_text(self) -> bool:
        request = self.review_request
        return request is not None and request.cause is ReviewCause.SHARED_TEXT

    @property
    def has_rating_without_model(self) -> bool:
        return any(rating.model_version == NO_MODEL for rating in self.ratings)

    def find_rating_index(self, rater: str) -> int | None:
        """Return the index of the rating by `rater`, whose name is compared after normalization."""
        normalized_rater_name = normalize_rater_name(rater)
        for index, rating in enumerate(self.ratings):
            if normalize_rater_name(rating.rater) == normalized_rater_name:
                return index
        return None

    def with_verdict(
        self,
        verdict_snapshot: VerdictSnapshot,
        policy_snapshot: PolicySnapshot,
        *,
        needs_double_rating: bool = False,
    ) -> Self:
        """Record a new verdict.

        Args:
            verdict_snapshot: The verdict's reason and proposed code.
            policy_snapshot: The policy under which the essay is decided from now on.
            needs_double_rating: Whether the essay was drawn to be rated twice.
        """
        return replace(
            self,
            verdict_snapshot=verdict_snapshot,
            policy_snapshot=policy_snapshot,
            needs_double_rating=needs_double_rating,
        )

    def with_audit_verdict(self, essay: Essay, draw_probability: float | None) -> Self:
        """Make the essay's new verdict the subject of its audit, if an audit rating is due.

        Args:
            essay: The essay with the new verdict.
            draw_probability: The probability with which the essay was just drawn for the audit, or
                None if it was not drawn.
        """
        audit = self.audit
        if draw_probability is not None:
            audit = replace(audit, probability=draw_probability)
        if audit.needs_rating:
            audit = replace(
                audit,
                model_version=essay.model_version,
                machine_score=essay.machine_score,
                is_held=essay.engine_status is not Status.SCORED,
            )
        return self if audit is self.audit else replace(self, audit=audit)

    def with_rating(self, rating: Rating) -> Self:
        """Append `rating`, and release its rater's claim on the essay."""
        queue_entry = self.queue_entry
        if queue_entry.claimed_by == normalize_rater_name(rating.rater):
            queue_entry = QueueEntry(queue_entry.waiting_since, queue_entry.needs_blind_rating)
        is_unchecked = self.is_unchecked and not self.needs_sample_rating
        ratings = (*self.ratings, rating)
        return replace(self, ratings=ratings, queue_entry=queue_entry, is_unchecked=is_unchecked)

    def with_corrected_rating(self, index: int, rating: Rating, *, updates_audit: bool) -> Self:
        """Replace a rating with its correction.

        Args:
            index: The index of the rating in `ratings`.
            rating: The corrected rating.
            updates_audit: Whether the correction also replaces the audit's score. A code then
                removes the essay from the audit sample.
        """
        audit = self.audit
        if updates_audit:
            audit = replace(audit, rater_score=rating.score)
            if rating.code:
                audit = replace(audit, machine_score=None, position=None)
        ratings = self._replace_rating(index, rating)
        return replace(self, ratings=ratings, audit=audit, is_unchecked=False)

    def with_invalidated_rating(self, index: int, essay: Essay, now: float) -> Self:
        """Invalidate a rating, so that whatever it was made for is due again.

        Args:
            index: The index of the rating in `ratings`.
            essay: The essay, whose current verdict a reopened audit checks.
            now: The time of the invalidation.
        """
        rating, ratings = self.ratings[index], (*self.ratings[:index], *self.ratings[index + 1 :])
        locked_result, request = self.locked_result, self.review_request
        is_adjudicated = False
        if locked_result and index < locked_result.rating_count:
            new_count = locked_result.rating_count - 1
            locked_result = locked_result.model_copy(update={"rating_count": new_count})
            is_adjudicated = self.history.is_adjudicated
        if request and index < request.start_index:
            request = replace(request, start_index=request.start_index - 1)
        is_overruled = self.history.is_engine_overruled and bool(ratings)
        was_double_rated = any(other.purpose is RatingPurpose.DOUBLE for other in self.ratings)
        invalidated_rating = rating.model_copy(update={"invalidated_at": now})
        state = replace(
            self,
            ratings=ratings,
            invalidated_ratings=(*self.invalidated_ratings, invalidated_rating),
            history=DecisionHistory(is_overruled, is_adjudicated, locked_result),
            review_request=request,
            needs_double_rating=self.needs_double_rating or was_double_rated,
        )
        if self.audit.rater != rating.rater:
            return state
        probability = None if essay.status is Status.ERASED else self.audit.probability
        return replace(state, audit=AuditState(probability)).with_audit_verdict(essay, None)

    def with_review_request(self, cause: ReviewCause) -> Self:
        """Have raters replace the current result, because of `cause`."""
        if cause is ReviewCause.NEAR_CUT:
            # An audit rating is the blind rating that the request asks for.
            is_audited = bool(self.ratings) and self.ratings[0].purpose is RatingPurpose.AUDIT
            request = ReviewRequest(cause, 0 if is_audited else len(self.ratings))
            return replace(self, review_request=request)
        # A rating that discounts the shared text checks neither the engine nor another rater.
        return replace(
            self.without_queue_entry(),
            review_request=ReviewRequest(cause, len(self.ratings)),
            history=NO_HISTORY,
            audit=AuditState() if self.audit.needs_rating else self.audit,
            needs_double_rating=False,
        )

    def with_locked_result(self, locked_result: LockedResult) -> Self:
        """Make `locked_result` the essay's result, replacing any earlier locked result."""
        return replace(self, history=replace(self.history, locked_result=locked_result))

    def with_current_result_locked(self, essay: Essay) -> Self:
        """Lock the current result of `essay`, unless a result is already locked."""
        if self.locked_result:
            return self
        return self.with_locked_result(self._build_locked_result(essay, is_appealed=False))

    def with_appeal(self, essay: Essay) -> Self:
        """Open an appeal against the current result of `essay`."""
        locked_result = self._build_locked_result(essay, is_appealed=True)
        history = replace(self.history, is_adjudicated=False, locked_result=locked_result)
        # A rater who has claimed the essay was shown it before the appeal, so the claim ends.
        return replace(self, history=history).without_queue_entry()

    def without_queue_entry(self) -> Self:
        """Remove the essay from the raters' queue, and release any claim on it."""
        needs_blind_rating = self.queue_entry.needs_blind_rating
        return replace(self, queue_entry=QueueEntry(needs_blind_rating=needs_blind_rating))

    def with_decision(
        self,
        decision: Decision,
        usable_ratings: Sequence[Rating],
        *,
        is_sitting_closed: bool,
        now: float,
    ) -> Self:
        """Record a decision, and update the audit, the double rating and the queue entry to match.

        Args:
            decision: The result of `decide_final_score` for this state.
            usable_ratings: The ratings that were made on the essay's current scale.
            is_sitting_closed: If true, an undecided essay no longer waits for raters.
            now: The time at which the essay starts to wait, if it joins the queue.
        """
        audit = self.audit
        is_first_rating_a_code = bool(usable_ratings and usable_ratings[0].code)
        has_second_rating = any(rating.blind for rating in usable_ratings[1:])
        needs_double_rating = self.needs_double_rating and not (
            is_first_rating_a_code or has_second_rating
        )
        if decision.decided_by is DecidedBy.ENGINE and decision.condition_code:
            # An automatic code has no score to check, so the essay leaves both samples.
            needs_double_rating = False
            audit = replace(audit, probability=None, machine_score=None)

        is_decided = decision.decided_by is not None
        needs_rater = (
            decision.is_appeal_open
            or (is_decided and (audit.needs_rating or needs_double_rating))
            or (decision.waits_for is not None and not is_sitting_closed)
        )
        if needs_rater:
            queue_entry = replace(
                self.queue_entry,
                waiting_since=self.queue_entry.waiting_since or now,
                needs_blind_rating=decision.is_appeal_open or is_decided,
            )
        else:
            queue_entry = QueueEntry(needs_blind_rating=self.queue_entry.needs_blind_rating)
        return replace(
            self,
            history=decision.history,
            queue_entry=queue_entry,
            audit=audit,
            needs_double_rating=needs_double_rating,
        )

    def with_audit_rating(self, usable_ratings: Sequence[Rating]) -> Self:
        """Use the first blind of `usable_ratings` for a pending audit. A code ends the audit."""
        if not self.audit.needs_rating:
            return self
        rating = next((rating for rating in usable_ratings if rating.blind), None)
        if rating is None:
            return self
        machine_score = None if rating.code else self.audit.machine_score
        audit = replace(
            self.audit,
            rater=rating.rater,
            rater_score=rating.score,
            machine_score=machine_score,
            position=None if machine_score is None else UNCOUNTED,
        )
        ratings = self.ratings
        if rating.purpose is not RatingPurpose.APPEAL:
            audit_rating = rating.model_copy(update={"purpose": RatingPurpose.AUDIT})
            ratings = self._replace_rating(ratings.index(rating), audit_rating)
        return replace(self, audit=audit, ratings=ratings)

    def _replace_rating(self, index: int, rating: Rating) -> tuple[Rating, ...]:
        return (*self.ratings[:index], rating, *self.ratings[index + 1 :])

    def _build_locked_result(self, essay: Essay, *, is_appealed: bool) -> LockedResult:
        return LockedResult(
            final_score=essay.final_score,
            condition_code=essay.condition_code,
            final_traits=essay.final_traits,
            decided_by=essay.decided_by,
            reason=essay.reason,
            rating_count=len(self.ratings),
            is_appealed=is_appealed,
        )
