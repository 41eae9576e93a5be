"""Routes for outcomes, the feed and an essay's history."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from corater.schema.outcome import Outcome
from corater_services.coordinator.auth import permissions
from corater_services.coordinator.essays.service import EssayService
from corater_services.coordinator.web.dependencies import (
    PageSize,
    WaitSeconds,
    inject,
    require,
    wait_for_disconnect,
)
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.common import Name, RequestBody
from corater_services.schemas.essays import EssayHistory, FeedPage, LookupResponse
from corater_services.schemas.submissions import MAX_BATCH_SIZE

type _EssayService = Annotated[EssayService, inject(EssayService)]
type _OutcomeKey = Annotated[ApiKey, require(permissions.can_view_outcomes)]

router = APIRouter(prefix="/v1", tags=["essays"])


class LookupRequest(RequestBody):
    ids: list[Name] = Field(max_length=MAX_BATCH_SIZE)


@router.post("/lookups")
def look_up_outcomes(
    body: LookupRequest, essays: _EssayService, key: _OutcomeKey
) -> LookupResponse:
    """The outcomes of several essays, and the ids that were not found."""
    return essays.look_up_outcomes(key, body.ids)


@router.get("/results", response_model=FeedPage)
async def read_feed(
    request: Request,
    essays: _EssayService,
    key: _OutcomeKey,
    # Empty, "now", or a revision of at most 18 digits, which fits a 64-bit integer.
    after: Annotated[str, Query(pattern=r"^([0-9]{0,18}|now)$")] = "0",
    limit: PageSize = 1000,
    wait: WaitSeconds = 0,
    prompt: Name | None = None,
) -> Response:
    """Every change to an outcome, in commit order. `after=now` starts from the present."""
    page = await essays.wait_for_changes(
        key,
        after=None if after == "now" else int(after or 0),
        limit=limit,
        prompt=prompt,
        timeout_seconds=wait,
        wait_for_disconnect=partial(wait_for_disconnect, request),
    )
    # The outcomes are stored as JSON, so they are joined without being parsed.
    body = f'{{"results":[{",".join(page.outcomes)}],"next":{page.next_cursor}}}'
    return Response(body, media_type="application/json")


@router.get("/essays/{id:text}/history")
def get_essay_history(
    id: Name, essays: _EssayService, key: Annotated[ApiKey, require(permissions.can_view_audit_log)]
) -> EssayHistory:
    """Every change to the essay's outcome, and who did what to it."""
    return essays.get_history(key, id)


@router.get("/essays/{id:text}")
async def get_outcome(
    id: Name,
    request: Request,
    essays: _EssayService,
    key: Annotated[ApiKey, require(permissions.can_get_single_outcome)],
    wait: WaitSeconds = 0,
) -> Outcome:
    """A `refer` key finds only the essays that have a referral."""
    essay = await essays.wait_for_verdict(key, id, wait, partial(wait_for_disconnect, request))
    return essay.to_outcome(key)
