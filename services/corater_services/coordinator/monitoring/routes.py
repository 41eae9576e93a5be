"""Routes for agreement, drift and alarms."""

from typing import Annotated

from fastapi import APIRouter, Query

from corater_services.coordinator.auth import permissions
from corater_services.coordinator.monitoring.service import MonitoringService
from corater_services.coordinator.web.dependencies import OptionalCursor, PathRowId, inject, require
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.common import Name
from corater_services.schemas.monitoring import (
    AcknowledgeAlarmRequest,
    Alarm,
    AlarmList,
    DriftHistory,
    QualityReport,
)

type _MonitoringService = Annotated[MonitoringService, inject(MonitoringService)]
type _MonitorKey = Annotated[ApiKey, require(permissions.can_monitor)]

router = APIRouter(prefix="/v1", tags=["reads and drift"])


@router.get("/prompts/{prompt:text}/quality")
def get_quality(
    prompt: Name,
    monitoring: _MonitoringService,
    key: _MonitorKey,
    model_version: Name | None = None,
) -> QualityReport:
    """Agreement on the audit reads, overall and by group and rater, and the state of drift."""
    return monitoring.get_quality_report(key, prompt, model_version)


@router.get("/prompts/{prompt:text}/history")
def get_drift_history(
    prompt: Name,
    monitoring: _MonitoringService,
    key: _MonitorKey,
    model_version: Name | None = None,
    before: OptionalCursor = None,
    limit: Annotated[int, Query(ge=1, le=5000)] = 500,
) -> DriftHistory:
    """Agreement and the evidence of drift over time, and every alarm."""
    return monitoring.get_drift_history(key, prompt, model_version, before, limit)


@router.get("/alarms")
def list_alarms(monitoring: _MonitoringService, key: _MonitorKey) -> AlarmList:
    """Those not yet acknowledged."""
    return AlarmList(alarms=monitoring.list_open_alarms(key))


@router.post("/alarms/{id}/acknowledge")
def acknowledge_alarm(
    id: PathRowId,
    monitoring: _MonitoringService,
    key: Annotated[ApiKey, require(permissions.can_acknowledge_alarms)],
    body: AcknowledgeAlarmRequest | None = None,
) -> Alarm:
    """Close an alarm and start its test afresh. Drift that goes on raises another."""
    return monitoring.acknowledge_alarm(key, id, body.note if body else None)
