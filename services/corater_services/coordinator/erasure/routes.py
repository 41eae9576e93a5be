"""The route for erasing an essay."""

from typing import Annotated

from fastapi import APIRouter

from corater.schema.outcome import Outcome
from corater_services.coordinator.auth import permissions
from corater_services.coordinator.erasure.service import ErasureService
from corater_services.coordinator.essays.service import EssayService
from corater_services.coordinator.web.dependencies import inject, require
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.common import Name

router = APIRouter(prefix="/v1", tags=["essays"])


@router.delete("/essays/{id:text}")
def erase_essay(
    id: Name,
    essays: Annotated[EssayService, inject(EssayService)],
    erasure: Annotated[ErasureService, inject(ErasureService)],
    key: Annotated[ApiKey, require(permissions.can_erase_essay)],
) -> Outcome:
    """Remove the essay's text, groups and scores for good. Its id stays taken."""
    return erasure.erase_essay(essays.get_essay(key, id), actor=key.actor).to_outcome(key)
