"""The pages that list the raters, show one, invalidate their work, and manage validity essays."""

from typing import Annotated

from fastapi import Request, Response

from corater.schema.record import Record
from corater_services.coordinator.auth import permissions
from corater_services.coordinator.monitoring.service import MonitoringService
from corater_services.coordinator.ratings.service import RatingService
from corater_services.coordinator.ratings.validity_service import ValidityService
from corater_services.coordinator.web import forms
from corater_services.coordinator.web.concurrency_limits import ConcurrencyGroup, limit_concurrency
from corater_services.coordinator.web.dependencies import Cursor, QueryRowId, inject, require
from corater_services.coordinator.web.rendering import create_page_router, redirect, render_page
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.common import Name
from corater_services.schemas.raters import (
    AddValidityEssaysRequest,
    InvalidateRatingsRequest,
    InvalidationResult,
    NewValidityEssay,
)
from corater_services.schemas.ratings import normalize_rater_name

type _MonitoringService = Annotated[MonitoringService, inject(MonitoringService)]
type _RatingService = Annotated[RatingService, inject(RatingService)]
type _ValidityService = Annotated[ValidityService, inject(ValidityService)]
type _ViewerKey = Annotated[ApiKey, require(permissions.can_view_raters)]
type _ValidityKey = Annotated[ApiKey, require(permissions.can_manage_validity_essays)]

_RATINGS_PER_PAGE = 50

router = create_page_router()


class _InvalidationForm(InvalidateRatingsRequest):
    name: Name


class _ValidityEssayForm(NewValidityEssay):
    name: Name


class _ErasureForm(Record):
    name: Name
    id: QueryRowId


@router.get("/raters", dependencies=[limit_concurrency(ConcurrencyGroup.REPORT)])
def show_raters(request: Request, monitoring: _MonitoringService, key: _ViewerKey) -> Response:
    """Show each rater's statistics on each prompt."""
    return render_page(request, "monitoring/raters.html", raters=monitoring.list_raters(key))


@router.get("/rater", dependencies=[limit_concurrency(ConcurrencyGroup.REPORT)])
def show_rater(
    request: Request, monitoring: _MonitoringService, key: _ViewerKey, name: Name, after: Cursor = 0
) -> Response:
    """Show the statistics of the rater `name`, and their ratings from the cursor `after`."""
    return _render_rater_page(request, monitoring, key, name, after)


@router.post("/rater/invalidate", dependencies=[limit_concurrency(ConcurrencyGroup.REQUEUE)])
def invalidate_ratings(
    request: Request,
    monitoring: _MonitoringService,
    ratings: _RatingService,
    key: Annotated[ApiKey, require(permissions.can_invalidate_ratings)],
    form: forms.SessionForm,
) -> Response:
    """Invalidate the ratings that the form selects, and show the rater's page with the result."""
    fields = forms.parse_form(_InvalidationForm, form)
    invalidation = InvalidateRatingsRequest(**fields.model_dump(exclude={"name"}))
    result = ratings.invalidation.invalidate_ratings(key, fields.name, invalidation)
    return _render_rater_page(request, monitoring, key, fields.name, result=result)


@router.get("/prompt/validity")
def show_validity_essays(
    request: Request,
    ratings: _RatingService,
    validity: _ValidityService,
    key: _ValidityKey,
    name: Name,
) -> Response:
    """Show the validity essays of the prompt `name`, and the form that adds one."""
    return render_page(
        request,
        "monitoring/validity_essays.html",
        prompt=name,
        essays=validity.list_essays(key, name),
        policy=ratings.get_policy(key, name),
    )


@router.post("/prompt/validity")
def add_validity_essay(
    validity: _ValidityService, key: _ValidityKey, form: forms.SessionForm
) -> Response:
    """Add the form's validity essay."""
    fields = form | {
        "text": form.get("text", "").replace("\r\n", "\n"),
        "score": forms.parse_number(form, "score"),
    }
    essay = forms.parse_form(_ValidityEssayForm, fields)
    validity.add_essays(key, essay.name, AddValidityEssaysRequest(essays=[essay]))
    return redirect("/prompt/validity", name=essay.name)


@router.post("/prompt/validity/erase")
def erase_validity_essay(
    validity: _ValidityService, key: _ValidityKey, form: forms.SessionForm
) -> Response:
    """Erase the form's validity essay."""
    erasure = forms.parse_form(_ErasureForm, form)
    validity.erase_essay(key, erasure.name, erasure.id)
    return redirect("/prompt/validity", name=erasure.name)


def _render_rater_page(
    request: Request,
    monitoring: MonitoringService,
    key: ApiKey,
    name: str,
    after: int = 0,
    result: InvalidationResult | None = None,
) -> Response:
    page = monitoring.raters.list_ratings(key, name, None, after, _RATINGS_PER_PAGE)
    rater_id = normalize_rater_name(name)
    rows = [
        row for row in monitoring.list_raters(key) if normalize_rater_name(row.rater) == rater_id
    ]
    return render_page(
        request,
        "monitoring/rater.html",
        name=name,
        rows=rows,
        page=page,
        after=after,
        result=result,
    )
