"""Routes for stored models."""

import tempfile
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from corater_services.coordinator.auth import permissions
from corater_services.coordinator.models.file_service import ModelFileService
from corater_services.coordinator.settings import Settings
from corater_services.coordinator.web.concurrency_limits import ConcurrencyGroup, get_semaphore
from corater_services.coordinator.web.dependencies import inject, require
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.common import Name
from corater_services.schemas.errors import UnavailableError
from corater_services.schemas.models import ModelInfo, ModelList

type _ModelFileService = Annotated[ModelFileService, inject(ModelFileService)]
type _MonitorKey = Annotated[ApiKey, require(permissions.can_monitor)]
type _PromptAdminKey = Annotated[ApiKey, require(permissions.can_manage_prompts)]

_BINARY_MEDIA_TYPE = "application/octet-stream"
_OPENAPI_BINARY_BODY = {
    "content": {_BINARY_MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}}
}

router = APIRouter(prefix="/v1/models", tags=["models"])


@router.post(
    "", status_code=201, openapi_extra={"requestBody": _OPENAPI_BINARY_BODY | {"required": True}}
)
async def upload_model(
    request: Request,
    model_files: _ModelFileService,
    settings: Annotated[Settings, inject(Settings)],
    key: _PromptAdminKey,
) -> ModelInfo:
    """Store a model file, once it has been seen to run. It scores nothing until activated."""
    try:
        with tempfile.NamedTemporaryFile(dir=settings.state_dir, prefix="upload") as file:
            async for chunk in request.stream():
                file.write(chunk)
            file.flush()
            # Acquired only now, so that a slow client does not block other uploads.
            async with get_semaphore(request, ConcurrencyGroup.UPLOAD):
                return await run_in_threadpool(model_files.store_upload, key, Path(file.name))
    except OSError as error:
        raise UnavailableError(f"The model cannot be written to disk: {error.strerror}.") from None


@router.get("")
def list_models(
    model_files: _ModelFileService, key: _MonitorKey, prompt: Name | None = None
) -> ModelList:
    """Newest first."""
    return ModelList(models=model_files.list_models(key, prompt))


@router.get("/{version}")
def get_model(version: Name, model_files: _ModelFileService, key: _MonitorKey) -> ModelInfo:
    """A model's prompts, scale and acceptance."""
    return model_files.get_model_info(key, version)


@router.get("/{version}/file", response_class=Response, responses={200: _OPENAPI_BINARY_BODY})
def download_model(version: Name, model_files: _ModelFileService, key: _PromptAdminKey) -> Response:
    """The model's file, as it was uploaded."""
    return Response(model_files.get_model_bytes(key, version), media_type=_BINARY_MEDIA_TYPE)
