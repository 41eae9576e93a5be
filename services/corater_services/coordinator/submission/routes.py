"""Routes for submitting essays, and for queueing them again."""

from collections import Counter
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Body, Request, Response
from pydantic import Field, SkipValidation

from corater.schema.outcome import Outcome, Status
from corater_services.coordinator.auth import permissions
from corater_services.coordinator.essays.service import EssayService
from corater_services.coordinator.submission.rescoring import RescoringService
from corater_services.coordinator.submission.service import SubmissionService
from corater_services.coordinator.web.concurrency_limits import ConcurrencyGroup, limit_concurrency
from corater_services.coordinator.web.dependencies import (
    AuthorizedPrompt,
    WaitSeconds,
    get_service,
    inject,
    require,
    wait_for_disconnect,
)
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.common import Name, Note, RequestBody
from corater_services.schemas.errors import PayloadTooLargeError
from corater_services.schemas.essays import QueuedResponse
from corater_services.schemas.submissions import MAX_BATCH_SIZE, BatchResponse, Priority, Submission

router = APIRouter(prefix="/v1", tags=["essays"])
rescore_router = APIRouter(prefix="/v1")


class BatchRequest(RequestBody):
    essays: list[SkipValidation[Submission]] = Field(json_schema_extra={"maxItems": MAX_BATCH_SIZE})
    """Each is validated separately, and gets its own receipt."""


class RescoreRequest(RequestBody):
    version: Name | None = None
    """By default, the active model."""
    reason: Note | None = None


type _EssayService = Annotated[EssayService, inject(EssayService)]
type _RescoringService = Annotated[RescoringService, inject(RescoringService)]
type _SubmitKey = Annotated[ApiKey, require(permissions.can_submit_essays)]
type _RescoreKey = Annotated[ApiKey, require(permissions.can_rescore_essay)]
type _PromptAdminKey = Annotated[ApiKey, require(permissions.can_manage_prompts)]
type _RescoreBody = Annotated[RescoreRequest, Body(default_factory=RescoreRequest)]


def require_backlog_capacity(submissions: SubmissionService) -> None:
    """Raise 429 if the backlog of `submissions` is full. The middleware checks this early."""
    if not submissions.remaining_capacity:
        raise submissions.build_backlog_full_error()


@router.post(
    "/essays", response_model=Outcome, responses={202: {"model": Outcome, "description": "Queued"}}
)
async def submit_essay(
    submission: Submission, request: Request, key: _SubmitKey, wait: WaitSeconds = 0
) -> Response:
    """Accept an essay. It is in the ledger by the time that this answers."""
    # This route has the most traffic, so it skips dependency injection and response validation.
    submit = partial(get_service(request, SubmissionService).accept_essay, submission, key)
    essay = await get_service(request, EssayService).wait_for_verdict(
        key, submission.id, wait, partial(wait_for_disconnect, request), submit
    )
    status = 202 if essay.status is Status.QUEUED else 200
    return Response(essay.to_outcome(key).model_dump_json(), status, media_type="application/json")


@router.post("/batches", dependencies=[limit_concurrency(ConcurrencyGroup.BULK_WRITE)])
def submit_batch(
    body: BatchRequest,
    submissions: Annotated[SubmissionService, inject(SubmissionService)],
    key: _SubmitKey,
) -> BatchResponse:
    """Accept many essays, with a receipt for each."""
    if len(body.essays) > MAX_BATCH_SIZE:
        raise PayloadTooLargeError(
            f"A batch holds {MAX_BATCH_SIZE:,} essays at most. Split this one."
        )
    receipts = submissions.accept_batch(body.essays, Priority.BULK, key)
    counts_by_status = Counter(receipt.status for receipt in receipts)
    return BatchResponse(
        accepted=counts_by_status["accepted"],
        duplicates=counts_by_status["duplicate"],
        refused=counts_by_status["refused"],
        results=receipts,
    )


@rescore_router.post("/essays/{id:text}/retry", tags=["essays"])
def retry_essay(
    id: Name, essays: _EssayService, rescoring: _RescoringService, key: _RescoreKey
) -> Outcome:
    """Try a failed essay again, with the same model."""
    return rescoring.retry_essay(essays.get_essay(key, id), actor=key.actor).to_outcome(key)


@rescore_router.post("/essays/{id:text}/rescore", tags=["essays"])
def rescore_essay(
    id: Name,
    essays: _EssayService,
    rescoring: _RescoringService,
    key: _RescoreKey,
    body: _RescoreBody,
) -> Outcome:
    """Queue an essay again, for the active model or the version named."""
    essay = essays.get_essay(key, id)
    queued_essay = rescoring.rescore_essay(
        essay, body.version, actor=key.actor, reason=body.reason or ""
    )
    return queued_essay.to_outcome(key)


@rescore_router.post(
    "/prompts/{prompt:text}/rescore",
    tags=["prompts"],
    dependencies=[limit_concurrency(ConcurrencyGroup.REQUEUE)],
)
def rescore_prompt(
    key: _PromptAdminKey, prompt: AuthorizedPrompt, body: _RescoreBody, rescoring: _RescoringService
) -> QueuedResponse:
    """Queue every essay that has another model version."""
    queued_count = rescoring.rescore_prompt(
        prompt, body.version, actor=key.actor, reason=body.reason or ""
    )
    return QueuedResponse(queued=queued_count)


@rescore_router.post(
    "/prompts/{prompt:text}/retry",
    tags=["prompts"],
    dependencies=[limit_concurrency(ConcurrencyGroup.REQUEUE)],
)
def retry_prompt(
    key: _PromptAdminKey, prompt: AuthorizedPrompt, rescoring: _RescoringService
) -> QueuedResponse:
    """Queue every failed essay."""
    return QueuedResponse(queued=rescoring.retry_prompt(prompt, actor=key.actor))
