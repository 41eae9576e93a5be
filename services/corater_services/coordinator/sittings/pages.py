"""The pages for sittings: the list, one sitting, its form, closing, results and report."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

from fastapi import Request, Response

from corater.schema.outcome import Outcome
from corater_services import exports
from corater_services.coordinator.auth import permissions
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.sittings.candidate_service import (
    CandidateService,
    build_missing_form_error,
)
from corater_services.coordinator.sittings.closing import SittingCloser
from corater_services.coordinator.sittings.report_page import render_report
from corater_services.coordinator.sittings.report_service import SittingReportService
from corater_services.coordinator.sittings.service import SittingService
from corater_services.coordinator.web import downloads, forms
from corater_services.coordinator.web.concurrency_limits import ConcurrencyGroup, limit_concurrency
from corater_services.coordinator.web.dependencies import Cursor, inject, require
from corater_services.coordinator.web.rendering import create_page_router, redirect, render_page
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.candidates import SittingForm
from corater_services.schemas.common import Name, validate_name
from corater_services.schemas.errors import InvalidRequestError
from corater_services.schemas.sittings import CloseSittingRequest

type _SittingService = Annotated[SittingService, inject(SittingService)]
type _SittingKey = Annotated[ApiKey, require(permissions.can_view_sittings)]
type _CandidateService = Annotated[CandidateService, inject(CandidateService)]
type _CandidateKey = Annotated[ApiKey, require(permissions.can_view_candidates)]

_CANDIDATES_PER_PAGE = 100

router = create_page_router()


class _CloseSittingForm(CloseSittingRequest):
    name: Name


@router.get("/sittings")
def show_sittings(request: Request, sittings: _SittingService, key: _SittingKey) -> Response:
    """List the sittings in which the key may see an essay."""
    return render_page(request, "sittings/sittings.html", sittings=sittings.list_sittings(key))


@router.get("/sitting")
def show_sitting(
    request: Request, sittings: _SittingService, key: _SittingKey, name: Name
) -> Response:
    """Show the counts and the undecided essays of the sitting `name`."""
    return render_page(
        request,
        "sittings/sitting.html",
        sitting=sittings.get_sitting(key, name),
        other_names=[other.name for other in sittings.list_sittings(key) if other.name != name],
    )


@router.post("/sitting/close", dependencies=[limit_concurrency(ConcurrencyGroup.REQUEUE)])
def close_sitting(
    closer: Annotated[SittingCloser, inject(SittingCloser)],
    key: Annotated[ApiKey, require(permissions.can_manage_sittings)],
    form: forms.SessionForm,
) -> Response:
    """Close the sitting that the form names."""
    close_form = forms.parse_form(_CloseSittingForm, form)
    closer.close_sitting(key, close_form.name, close_form)
    return redirect("/sitting", name=close_form.name)


@router.get("/sitting/results", dependencies=[limit_concurrency(ConcurrencyGroup.DOWNLOAD)])
def download_results(
    request: Request,
    sittings: _SittingService,
    models: Annotated[ModelRegistry, inject(ModelRegistry)],
    key: Annotated[ApiKey, require(permissions.can_view_outcomes)],
    name: Name,
    format: downloads.TableFormat = "csv",
) -> Response:
    """Send the outcomes of the sitting `name` as a file in `format`."""
    sitting, prompts = sittings.get_sitting(key, name), models.list_prompts()
    outcomes = _iter_outcomes(sittings, key, name)
    return downloads.send_table(
        request,
        f"{name} results",
        format,
        lambda path: exports.write_sitting_results(path, sitting, prompts, outcomes),
    )


@router.post("/sitting/form", dependencies=[limit_concurrency(ConcurrencyGroup.REQUEUE)])
def set_form(
    candidates: _CandidateService,
    key: Annotated[ApiKey, require(permissions.can_set_sitting_form)],
    form: forms.SessionForm,
) -> Response:
    """Set the weights, levels and margin of the sitting that the posted form names."""
    name = form.get("name", "")
    validate_name(name, "A sitting's name")
    fields = {
        "weights": forms.parse_prefixed_numbers(form, "weight:"),
        "levels": _parse_levels(form),
        "margin": forms.parse_number(form, "margin"),
    }
    candidates.set_form(key, name, forms.parse_form(SittingForm, fields))
    return redirect("/sitting", name=name)


@router.get("/sitting/candidates", dependencies=[limit_concurrency(ConcurrencyGroup.REPORT)])
def show_candidates(
    request: Request,
    candidates: _CandidateService,
    key: _CandidateKey,
    name: Name,
    after: Cursor = 0,
    incomplete: bool = False,
) -> Response:
    """List the candidates of the sitting `name` from `after`: all, or those `incomplete`."""
    page = candidates.list_results(
        key, name, after, _CANDIDATES_PER_PAGE, only_incomplete=incomplete
    )
    return render_page(
        request, "sittings/candidates.html", name=name, page=page, incomplete=incomplete
    )


@router.get("/sitting/totals", dependencies=[limit_concurrency(ConcurrencyGroup.DOWNLOAD)])
def download_candidates(
    request: Request,
    sittings: _SittingService,
    candidates: _CandidateService,
    key: _CandidateKey,
    name: Name,
    format: downloads.TableFormat = "csv",
) -> Response:
    """Send the results of the candidates of the sitting `name` as a file in `format`."""
    if (form := sittings.get_sitting(key, name).form) is None:
        raise build_missing_form_error(name)
    results = (result for _, result in candidates.iter_results(key, name))
    return downloads.send_table(
        request,
        f"{name} candidates",
        format,
        lambda path: exports.write_candidate_results(path, form.weights, results),
    )


@router.get("/sitting/report", dependencies=[limit_concurrency(ConcurrencyGroup.REPORT)])
def show_report(
    request: Request,
    reports: Annotated[SittingReportService, inject(SittingReportService)],
    key: Annotated[ApiKey, require(permissions.can_view_sitting_report)],
    name: Name,
    compare: Name | Literal[""] = "",
) -> Response:
    """Show the printable report of the sitting `name`, beside the sitting `compare`."""
    return render_report(request, reports.build_report(key, name, compare or None))


def _parse_levels(fields: Mapping[str, str]) -> dict[str, float]:
    """Pair the `fields` named `level:INDEX` and `cut:INDEX`."""
    cuts = forms.parse_prefixed_numbers(fields, "cut:")
    names = {
        field.removeprefix("level:"): value.strip()
        for field, value in fields.items()
        if field.startswith("level:") and value.strip()
    }
    if names.keys() != cuts.keys() or len(set(names.values())) < len(names):
        raise InvalidRequestError(
            "Nothing was changed. Give each level a different name, and its lowest total."
        )
    return {name: cuts[index] for index, name in names.items()}


def _iter_outcomes(sittings: SittingService, key: ApiKey, sitting_name: str) -> Iterator[Outcome]:
    cursor: int | None = 0
    while cursor is not None:
        page = sittings.list_results(key, sitting_name, cursor)
        yield from page.results
        cursor = page.next
