"""Routes for API keys, the audit log and replaying the result stream."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from corater_services.coordinator.auth import permissions
from corater_services.coordinator.auth.key_service import ApiKeyService
from corater_services.coordinator.db.tables import MAX_BIG_INTEGER
from corater_services.coordinator.essays.service import EssayService
from corater_services.coordinator.pipeline import ScoringPipeline
from corater_services.coordinator.web.dependencies import Cursor, PageSize, inject, require
from corater_services.schemas.auth import ApiKey, ApiKeyList, NewApiKey, Role
from corater_services.schemas.common import Name, RequestBody
from corater_services.schemas.essays import AuditLogPage, QueuedResponse

type _KeyService = Annotated[ApiKeyService, inject(ApiKeyService)]
type _ServiceAdminKey = Annotated[ApiKey, require(permissions.can_manage_service)]

router = APIRouter(prefix="/v1", tags=["admin"])


class CreateKeyRequest(RequestBody):
    name: Name
    role: Role
    prompts: list[Name] | None = Field(default=None, min_length=1, max_length=1000)
    sittings: list[Name] | None = Field(default=None, min_length=1, max_length=1000)


class ReplayRequest(RequestBody):
    after: int = Field(default=0, ge=0, le=MAX_BIG_INTEGER)


@router.post("/keys", status_code=201)
def create_key(body: CreateKeyRequest, keys: _KeyService, key: _ServiceAdminKey) -> NewApiKey:
    """Create a key. Its secret is shown only in this reply."""
    return keys.create_key(body.name, body.role, body.prompts, body.sittings, actor=key.actor)


@router.get("/keys")
def list_keys(keys: _KeyService, _key: _ServiceAdminKey) -> ApiKeyList:
    """Every key, revoked ones too, oldest first."""
    return ApiKeyList(keys=keys.list_keys())


@router.delete("/keys/{id}")
def revoke_key(id: Name, keys: _KeyService, key: _ServiceAdminKey) -> ApiKey:
    """Revoke a key for good. The last admin key without limits cannot be revoked."""
    return keys.revoke_key(id, actor=key.actor)


@router.get("/trail")
def list_audit_entries(
    essays: Annotated[EssayService, inject(EssayService)],
    key: Annotated[ApiKey, require(permissions.can_view_audit_log)],
    after: Cursor = 0,
    limit: PageSize = 1000,
) -> AuditLogPage:
    """The audit trail of who did what, oldest first."""
    return essays.list_audit_entries(key, after, limit)


@router.post("/results/replay")
def replay_results(
    body: ReplayRequest,
    pipeline: Annotated[ScoringPipeline, inject(ScoringPipeline)],
    _key: _ServiceAdminKey,
) -> QueuedResponse:
    """Publish every change after a revision to the result stream again."""
    return QueuedResponse(queued=pipeline.replay_results(body.after))
