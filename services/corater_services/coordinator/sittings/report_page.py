"""Rendering a sitting's report as one HTML file, for the pages and the API."""

from functools import cache
from importlib.resources import files

from fastapi import Request, Response

from corater_services.coordinator.web.rendering import allow_inline_style, render_page
from corater_services.schemas.sitting_report import SittingReport


def render_report(request: Request, report: SittingReport) -> Response:
    """Answer `request` with `report`, as a printable page that loads no other file."""
    css = _read_style_sheet()
    response = render_page(request, "sittings/report.html", report=report, css=css)
    allow_inline_style(response, css)
    return response


@cache
def _read_style_sheet() -> str:
    return (files(__package__) / "templates" / "report.css").read_text(encoding="utf-8")
