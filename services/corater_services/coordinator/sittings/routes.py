"""Routes for sittings."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body, Request, Response

from corater_services.coordinator.auth import permissions
from corater_services.coordinator.sittings.candidate_service import CandidateService
from corater_services.coordinator.sittings.closing import SittingCloser
from corater_services.coordinator.sittings.report_page import render_report
from corater_services.coordinator.sittings.report_service import SittingReportService
from corater_services.coordinator.sittings.service import SittingService
from corater_services.coordinator.web.concurrency_limits import ConcurrencyGroup, limit_concurrency
from corater_services.coordinator.web.dependencies import Cursor, PageSize, inject, require
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.candidates import CandidateResultsPage, SittingForm
from corater_services.schemas.common import Name
from corater_services.schemas.sitting_report import SittingReport
from corater_services.schemas.sittings import (
    CloseSittingRequest,
    Sitting,
    SittingList,
    SittingResultsPage,
)

type _SittingService = Annotated[SittingService, inject(SittingService)]
type _CandidateService = Annotated[CandidateService, inject(CandidateService)]
type _SittingKey = Annotated[ApiKey, require(permissions.can_view_sittings)]

router = APIRouter(prefix="/v1/sittings", tags=["sittings"])


@router.get("")
def list_sittings(sittings: _SittingService, key: _SittingKey) -> SittingList:
    """Newest first."""
    return SittingList(sittings=sittings.list_sittings(key))


@router.post("/{sitting:text}/close", dependencies=[limit_concurrency(ConcurrencyGroup.REQUEUE)])
def close_sitting(
    sitting: Name,
    sittings: _SittingService,
    closer: Annotated[SittingCloser, inject(SittingCloser)],
    key: Annotated[ApiKey, require(permissions.can_manage_sittings)],
    body: Annotated[CloseSittingRequest, Body(default_factory=CloseSittingRequest)],
) -> Sitting:
    """409 while anything is undecided, unless it is forced with a reason."""
    closer.close_sitting(key, sitting, body)
    return sittings.get_sitting(key, sitting)


@router.put("/{sitting:text}/form", dependencies=[limit_concurrency(ConcurrencyGroup.REQUEUE)])
def set_sitting_form(
    sitting: Name,
    body: SittingForm,
    candidates: _CandidateService,
    key: Annotated[ApiKey, require(permissions.can_set_sitting_form)],
) -> SittingForm:
    """Set the prompts' weights and the levels. A margin sends essays near a cut to readers."""
    candidates.set_form(key, sitting, body)
    return body


@router.get("/{sitting:text}/candidates", dependencies=[limit_concurrency(ConcurrencyGroup.REPORT)])
def list_candidates(
    sitting: Name,
    candidates: _CandidateService,
    key: Annotated[ApiKey, require(permissions.can_view_candidates)],
    after: Cursor = 0,
    limit: PageSize = 1000,
    incomplete: bool = False,
) -> CandidateResultsPage:
    """Each candidate's total and level, or why there is none. `incomplete` omits the former."""
    return candidates.list_results(key, sitting, after, limit, only_incomplete=incomplete)


@router.get(
    "/{sitting:text}/report",
    dependencies=[limit_concurrency(ConcurrencyGroup.REPORT)],
    response_model=SittingReport,
    responses={200: {"content": {"text/html": {}}}},
)
def get_sitting_report(
    request: Request,
    sitting: Name,
    reports: Annotated[SittingReportService, inject(SittingReportService)],
    key: Annotated[ApiKey, require(permissions.can_view_sitting_report)],
    compare: Name | None = None,
    format: Literal["json", "html"] = "json",
) -> SittingReport | Response:
    """Distributions, agreement, groups and readers, beside those of the sitting `compare`."""
    report = reports.build_report(key, sitting, compare)
    return render_report(request, report) if format == "html" else report


@router.get("/{sitting:text}/results", dependencies=[limit_concurrency(ConcurrencyGroup.REPORT)])
def list_sitting_results(
    sitting: Name,
    sittings: _SittingService,
    key: Annotated[ApiKey, require(permissions.can_view_outcomes)],
    after: Cursor = 0,
    limit: PageSize = 1000,
) -> SittingResultsPage:
    """The present outcome of each essay, in order of acceptance."""
    return sittings.list_results(key, sitting, after, limit)


@router.get("/{sitting:text}")
def get_sitting(sitting: Name, sittings: _SittingService, key: _SittingKey) -> Sitting:
    """What is still undecided, and why."""
    return sittings.get_sitting(key, sitting)
