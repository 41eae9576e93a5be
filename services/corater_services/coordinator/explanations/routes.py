"""Routes for an essay's explanation and feedback."""

from typing import Annotated, Literal

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from corater_services.coordinator.auth import permissions
from corater_services.coordinator.essays.service import EssayService
from corater_services.coordinator.explanations.service import ExplanationService
from corater_services.coordinator.web.concurrency_limits import ConcurrencyGroup, limit_concurrency
from corater_services.coordinator.web.dependencies import inject, require
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.common import Name
lazy from corater.explanation import page as explanation_page
lazy from corater.feedback import page as feedback_page

type _EssayService = Annotated[EssayService, inject(EssayService)]
type _ExplanationService = Annotated[ExplanationService, inject(ExplanationService)]
type _OutcomeKey = Annotated[ApiKey, require(permissions.can_view_outcomes)]
type _ResponseFormat = Literal["json", "html"]

# The page contains a student's text, and needs no script.
_HTML_HEADERS = frozendict(
    {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}
)

router = APIRouter(
    prefix="/v1",
    tags=["essays"],
    responses={200: {"content": {"text/html": {}}}},
    dependencies=[limit_concurrency(ConcurrencyGroup.EXPLANATION)],
)


@router.get("/essays/{id:text}/explanation")
def get_explanation(
    id: Name,
    essays: _EssayService,
    explanations: _ExplanationService,
    key: _OutcomeKey,
    format: _ResponseFormat = "json",
) -> Response:
    """What raised and lowered the machine score, and the text with its marks."""
    explanation = explanations.explain(essays.get_essay(key, id))
    if format == "html":
        return HTMLResponse(explanation_page.render(explanation), headers=_HTML_HEADERS)
    return Response(explanation.model_dump_json(), media_type="application/json")


@router.get("/essays/{id:text}/feedback")
def get_feedback(
    id: Name,
    essays: _EssayService,
    explanations: _ExplanationService,
    key: _OutcomeKey,
    format: _ResponseFormat = "json",
) -> Response:
    """For the student: corrections, strengths and next steps, and the score if it is final."""
    feedback = explanations.generate_feedback(essays.get_essay(key, id))
    if format == "html":
        return HTMLResponse(feedback_page.render_feedback(feedback), headers=_HTML_HEADERS)
    return Response(feedback.model_dump_json(), media_type="application/json")
