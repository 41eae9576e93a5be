"""Routes for raters' statistics and ratings, invalidation, and validity essays."""

from typing import Annotated

from fastapi import APIRouter

from corater_services.coordinator.auth import permissions
from corater_services.coordinator.monitoring.service import MonitoringService
from corater_services.coordinator.ratings.service import RatingService
from corater_services.coordinator.ratings.validity_service import ValidityService
from corater_services.coordinator.web.concurrency_limits import ConcurrencyGroup, limit_concurrency
from corater_services.coordinator.web.dependencies import (
    Cursor,
    PageSize,
    PathRowId,
    inject,
    require,
)
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.common import Name
from corater_services.schemas.raters import (
    AddValidityEssaysRequest,
    AddValidityEssaysResponse,
    InvalidateRatingsRequest,
    InvalidationResult,
    RaterList,
    RaterRatingPage,
    ValidityEssayList,
)

type _MonitoringService = Annotated[MonitoringService, inject(MonitoringService)]
type _ValidityService = Annotated[ValidityService, inject(ValidityService)]
type _ViewerKey = Annotated[ApiKey, require(permissions.can_view_raters)]
type _ValidityKey = Annotated[ApiKey, require(permissions.can_manage_validity_essays)]

router = APIRouter(prefix="/v1", tags=["raters"])


@router.get("/raters", dependencies=[limit_concurrency(ConcurrencyGroup.REPORT)])
def list_raters(
    monitoring: _MonitoringService, key: _ViewerKey, prompt: Name | None = None
) -> RaterList:
    """Each rater's reads, pace, severity and consistency, with a row for each of their prompts."""
    return RaterList(raters=monitoring.list_raters(key, prompt))


@router.get("/raters/{rater:text}/reads", dependencies=[limit_concurrency(ConcurrencyGroup.REPORT)])
def list_rater_ratings(
    rater: Name,
    monitoring: _MonitoringService,
    key: _ViewerKey,
    prompt: Name | None = None,
    after: Cursor = 0,
    limit: PageSize = 1000,
) -> RaterRatingPage:
    """A rater's reads, newest first, with invalidated ones and those of validity essays."""
    return monitoring.raters.list_ratings(key, rater, prompt, after, limit)


@router.post(
    "/raters/{rater:text}/invalidate", dependencies=[limit_concurrency(ConcurrencyGroup.REQUEUE)]
)
def invalidate_ratings(
    rater: Name,
    body: InvalidateRatingsRequest,
    ratings: Annotated[RatingService, inject(RatingService)],
    key: Annotated[ApiKey, require(permissions.can_invalidate_ratings)],
) -> InvalidationResult:
    """Take a rater's reads out of scores, figures and exports, and have the essays marked again."""
    return ratings.invalidation.invalidate_ratings(key, rater, body)


@router.post("/prompts/{prompt:text}/validity-essays", status_code=201)
def add_validity_essays(
    prompt: Name, body: AddValidityEssaysRequest, validity: _ValidityService, key: _ValidityKey
) -> AddValidityEssaysResponse:
    """Add essays with agreed scores, which readers are given unseen. A known text is updated."""
    return validity.add_essays(key, prompt, body)


@router.get("/prompts/{prompt:text}/validity-essays")
def list_validity_essays(
    prompt: Name, validity: _ValidityService, key: _ValidityKey
) -> ValidityEssayList:
    """The prompt's validity essays, oldest first."""
    return ValidityEssayList(essays=validity.list_essays(key, prompt))


@router.delete("/prompts/{prompt:text}/validity-essays/{id}", status_code=204)
def erase_validity_essay(
    prompt: Name, id: PathRowId, validity: _ValidityService, key: _ValidityKey
) -> None:
    """Erase a validity essay's text, its rationale and its readers' notes."""
    validity.erase_essay(key, prompt, id)
