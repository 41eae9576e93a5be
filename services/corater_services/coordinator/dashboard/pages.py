"""The overview, a prompt's page and an essay's page."""

import re
from http import HTTPStatus
from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import BeforeValidator

from corater_services.coordinator.auth import permissions
from corater_services.coordinator.dashboard import prompt_rows
from corater_services.coordinator.dashboard.essay_view import EssayViewService
from corater_services.coordinator.dashboard.overview import OverviewService
from corater_services.coordinator.dashboard.prompt_rows import SortColumn
from corater_services.coordinator.dashboard.prompt_view import (
    PromptViewService,
    UnmodelledPromptView,
)
from corater_services.coordinator.web.concurrency_limits import ConcurrencyGroup, limit_concurrency
from corater_services.coordinator.web.dependencies import OptionalCursor, inject, require
from corater_services.coordinator.web.rendering import (
    allow_inline_style,
    create_page_router,
    redirect,
    render_page,
)
from corater_services.coordinator.web.sessions import CurrentSession
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.common import Name
from corater_services.schemas.errors import NotFoundError

_LEADING_STYLE_ELEMENT = re.compile(r"<style>(.*?)</style>", re.DOTALL)

router = create_page_router()


def _strip_cell_separators(essay_id: str | None) -> str | None:
    """Strip the tabs and line breaks of a pasted spreadsheet cell. Return None for an empty id."""
    return (essay_id and essay_id.strip("\t\r\n")) or None


@router.get("/", dependencies=[limit_concurrency(ConcurrencyGroup.REPORT)])
def show_overview(
    request: Request,
    overview: Annotated[OverviewService, inject(OverviewService)],
    session: CurrentSession,
    find: Annotated[str, Query(max_length=200)] = "",
    attention: bool = False,
    sort: SortColumn = SortColumn.URGENCY,
    reverse: bool = False,
) -> Response:
    """Show the overview, or redirect a key that may not see it to its own first page.

    The table lists the prompts whose names contain `find`, and with `attention` only the prompts
    that need attention. `sort` is the column to sort by, and `reverse` inverts its default order.
    """
    if not permissions.can_monitor(session.key):
        return redirect(overview.choose_landing_path(session.key))
    notifications, status, rows = overview.build_overview(session.key)
    matching_rows = prompt_rows.filter_rows(rows, find, attention_only=attention)
    return render_page(
        request,
        "dashboard/overview.html",
        notifications=notifications,
        status=status,
        rows=rows,
        visible_rows=prompt_rows.sort_rows(matching_rows, sort, reverse=reverse),
        search_text=find,
        attention_only=attention,
        sort_column=sort,
        is_reversed=reverse,
        is_descending=prompt_rows.is_descending(sort, reverse=reverse),
    )


@router.get("/prompt", dependencies=[limit_concurrency(ConcurrencyGroup.REPORT)])
def show_prompt(
    request: Request,
    views: Annotated[PromptViewService, inject(PromptViewService)],
    key: Annotated[ApiKey, require(permissions.can_monitor)],
    name: Name,
    version: Name | None = None,
    before: OptionalCursor = None,
) -> Response:
    """Show the prompt `name` under the model `version`, with charts that end at `before`."""
    view = views.build_view(key, name, version, before)
    if isinstance(view, UnmodelledPromptView):
        return render_page(request, "dashboard/prompt_unmodelled.html", **vars(view))
    return render_page(request, "dashboard/prompt.html", before=before, **vars(view))


@router.get("/essay", dependencies=[limit_concurrency(ConcurrencyGroup.EXPLANATION)])
def show_essay(
    request: Request,
    views: Annotated[EssayViewService, inject(EssayViewService)],
    key: Annotated[ApiKey, require(permissions.can_open_essay_page)],
    id: Annotated[Name | None, BeforeValidator(_strip_cell_separators)] = None,
) -> Response:
    """Show the essay `id`, or the search page if `id` is None or is not found."""
    view = views.find_view(key, id) if id else None
    if view is None:
        return render_page(
            request,
            "dashboard/essay_search.html",
            NotFoundError.status if id else HTTPStatus.OK,
            essay_id=id,
            recent_outcomes=views.list_recent_outcomes(key),
        )
    response = render_page(request, "dashboard/essay.html", **vars(view))
    if style_match := _LEADING_STYLE_ELEMENT.match(view.explanation_html or ""):
        allow_inline_style(response, style_match[1])
    return response
