"""Routes for ratings, the raters' queue, policies, appeals and overrides."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import ValidationError

from corater.schema.outcome import Outcome
from corater.schema.record import format_validation_error
from corater_services.coordinator.auth import permissions
from corater_services.coordinator.essays.service import EssayService
from corater_services.coordinator.ratings.service import RatingService
from corater_services.coordinator.ratings.validity_service import ValidityService
from corater_services.coordinator.referrals.service import ReferralService
from corater_services.coordinator.web.concurrency_limits import ConcurrencyGroup, limit_concurrency
from corater_services.coordinator.web.dependencies import Cursor, inject, require
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.common import Name
from corater_services.schemas.errors import ApiError, InvalidRequestError, PayloadTooLargeError
from corater_services.schemas.ratings import (
    AddRatingsRequest,
    AssignedEssay,
    ClaimEssayRequest,
    EssayRatings,
    EssayRead,
    ExportPage,
    NewRating,
    QueueStatsList,
    RaterName,
    RatingReceipt,
    RatingResult,
    RatingResultList,
    RecentRatingList,
    ReleaseEssayRequest,
    ScoringPolicy,
)
from corater_services.schemas.referrals import CreateReferralRequest, CreateReferralResponse
from corater_services.schemas.sittings import AppealRequest, OverrideRequest
from corater_services.schemas.submissions import MAX_BATCH_SIZE, Receipt

type _EssayService = Annotated[EssayService, inject(EssayService)]
type _RatingService = Annotated[RatingService, inject(RatingService)]
type _RaterKey = Annotated[ApiKey, require(permissions.can_rate)]

router = APIRouter(prefix="/v1", tags=["reads and drift"])
appeal_router = APIRouter(prefix="/v1", tags=["sittings"])


@router.post("/essays/{id:text}/reads", status_code=201)
def add_rating(id: Name, body: NewRating, ratings: _RatingService, key: _RaterKey) -> RatingReceipt:
    """Record a reader's score. The same rater's next one corrects it; repeating it does nothing."""
    return ratings.add_rating(key, EssayRead(id=id, **body.model_dump()))


@router.get("/essays/{id:text}/reads")
def list_ratings(
    id: Name,
    essays: _EssayService,
    ratings: _RatingService,
    key: Annotated[ApiKey, require(permissions.can_view_ratings)],
) -> EssayRatings:
    """An essay's reads, in order. Only an admin key is given their notes."""
    return ratings.get_ratings(key, essays.get_essay(key, id))


@router.post("/reads", dependencies=[limit_concurrency(ConcurrencyGroup.BULK_WRITE)])
def add_ratings(
    body: AddRatingsRequest, ratings: _RatingService, key: _RaterKey
) -> RatingResultList:
    """Record many reads, with a result for each."""
    if len(body.reads) > MAX_BATCH_SIZE:
        raise PayloadTooLargeError(f"Send at most {MAX_BATCH_SIZE:,} reads at a time.")
    parsed_items = [_parse_rating(item) for item in body.reads]
    valid_ratings = [
        parsed_item for parsed_item in parsed_items if not isinstance(parsed_item, ApiError)
    ]
    receipts = iter(ratings.add_ratings(key, valid_ratings))
    return RatingResultList(
        results=[
            _build_result(
                item, parsed_item if isinstance(parsed_item, ApiError) else next(receipts)
            )
            for item, parsed_item in zip(body.reads, parsed_items, strict=True)
        ]
    )


@router.post(
    "/reviews/next",
    response_model=AssignedEssay,
    responses={204: {"description": "No essay waits for this rater."}},
)
def claim_next_essay(
    body: ClaimEssayRequest, ratings: _RatingService, key: _RaterKey
) -> AssignedEssay | Response:
    """Claim the next essay to read, blind. Until it is read or released, it is given again."""
    return ratings.queue.claim_next_essay(key, body.rater, body.prompt) or Response(status_code=204)


@router.post("/reviews/release", status_code=204)
def release_essay(body: ReleaseEssayRequest, ratings: _RatingService, key: _RaterKey) -> None:
    """Hand a claimed essay back unread. This rater is not offered it again."""
    ratings.queue.release_essay(key, body.rater, body.id, body.reason)


# The essay's id is in the body, because a proxy would log it in the path.
@router.post("/referrals")
def refer_essay(
    body: CreateReferralRequest,
    essays: _EssayService,
    referrals: Annotated[ReferralService, inject(ReferralService)],
    validity: Annotated[ValidityService, inject(ValidityService)],
    key: _RaterKey,
) -> CreateReferralResponse:
    """Ask the person who handles referrals to look at an essay."""
    if not validity.intercept_referral(key, body):
        referrals.create_referral(key, essays.get_essay(key, body.essay_id), body)
    return CreateReferralResponse(essay_id=body.essay_id, kind=body.kind)


@router.get("/reviews/recent")
def list_recent_ratings(
    rater: RaterName, ratings: _RatingService, key: _RaterKey
) -> RecentRatingList:
    """The rater's last reads that this key entered, newest first."""
    return RecentRatingList(reads=ratings.queue.list_recent_ratings(key, rater))


@router.get("/reviews")
def list_queues(
    ratings: _RatingService, key: Annotated[ApiKey, require(permissions.can_view_rating_queues)]
) -> QueueStatsList:
    """How many essays wait for readers on each prompt."""
    return QueueStatsList(prompts=ratings.queue.list_queue_stats(key))


@router.get("/prompts/{prompt:text}/policy")
def get_policy(
    prompt: Name, ratings: _RatingService, key: Annotated[ApiKey, require(permissions.can_monitor)]
) -> ScoringPolicy:
    """The prompt's policy, with the defaults filled in."""
    return ratings.get_policy(key, prompt)


@router.put("/prompts/{prompt:text}/policy")
def set_policy(
    prompt: Name,
    body: ScoringPolicy,
    ratings: _RatingService,
    key: Annotated[ApiKey, require(permissions.can_manage_prompts)],
) -> ScoringPolicy:
    """Change the fields given, for essays scored from now on. Null restores a default."""
    return ratings.update_policy(key, prompt, body)


@router.get(
    "/prompts/{prompt:text}/export", dependencies=[limit_concurrency(ConcurrencyGroup.REPORT)]
)
def export_rated_essays(
    prompt: Name,
    ratings: _RatingService,
    key: Annotated[ApiKey, require(permissions.can_export_ratings)],
    after: Cursor = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_BATCH_SIZE)] = 200,
) -> ExportPage:
    """The essays that readers have marked, with their text, for retraining."""
    return ratings.export_rated_essays(key, prompt, after, limit)


@appeal_router.post("/essays/{id:text}/appeal")
def appeal_result(
    id: Name,
    body: AppealRequest,
    essays: _EssayService,
    ratings: _RatingService,
    key: Annotated[ApiKey, require(permissions.can_appeal)],
) -> Outcome:
    """Send a decided essay, blind, to readers who have not seen it. Their score replaces it."""
    essay = essays.get_essay(key, id)
    return ratings.appeals.open_appeal(essay, body.reason, actor=key.actor).to_outcome(key)


@appeal_router.post("/essays/{id:text}/override")
def override_result(
    id: Name,
    body: OverrideRequest,
    essays: _EssayService,
    ratings: _RatingService,
    key: Annotated[ApiKey, require(permissions.can_override)],
) -> Outcome:
    """Set the final score, or a code in its place."""
    essay = essays.get_essay(key, id)
    return ratings.appeals.override_result(essay, body, actor=key.actor).to_outcome(key)


def _parse_rating(item: Any) -> EssayRead | ApiError:
    try:
        return EssayRead.model_validate(item)
    except ValidationError as error:
        return InvalidRequestError(
            f"{format_validation_error(error)}. "
            "Send the strings id and rater, and the number score or a code."
        )


def _build_result(item: Any, receipt_or_error: RatingReceipt | ApiError) -> RatingResult:
    if isinstance(receipt_or_error, ApiError):
        rejection = Receipt.from_error(item, receipt_or_error)
        return RatingResult(id=rejection.id, accepted=False, error=rejection.reason)
    return RatingResult(id=receipt_or_error.id, accepted=True, read=receipt_or_error)
