"""Routes for health checks, the service's status and its metrics."""

from typing import Annotated

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.responses import PlainTextResponse

from corater_services.coordinator.auth import permissions
from corater_services.coordinator.status.metrics import MetricsCollector
from corater_services.coordinator.status.service import StatusService
from corater_services.coordinator.web.dependencies import inject, require
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.status import ServiceStatus

type _StatusService = Annotated[StatusService, inject(StatusService)]
type _MonitorKey = Annotated[ApiKey, require(permissions.can_monitor)]

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def check_liveness() -> dict[str, str]:
    """Whether the process answers at all."""
    return {"status": "alive"}


@router.get("/readyz")
async def check_readiness(status: _StatusService) -> dict[str, str]:
    """Whether essays can be accepted, which does not depend on Redis or the workers."""
    status.require_ready()
    return {"status": "ready"}


@router.get("/v1/status")
def get_status(status: _StatusService, _key: _MonitorKey) -> ServiceStatus:
    """The backlog and the workers."""
    return status.get_status()


@router.get("/metrics", response_class=PlainTextResponse)
def export_metrics(
    metrics: Annotated[MetricsCollector, inject(MetricsCollector)], key: _MonitorKey
) -> Response:
    """In Prometheus's text format."""
    return Response(metrics.export_metrics(key), media_type=CONTENT_TYPE_PLAIN_0_0_4)
