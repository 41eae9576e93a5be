"""The form that acknowledges an alarm. The alarms are shown by `dashboard`."""

from typing import Annotated

from fastapi import Response

from corater_services.coordinator.auth import permissions
from corater_services.coordinator.monitoring.service import MonitoringService
from corater_services.coordinator.web import forms
from corater_services.coordinator.web.dependencies import PathRowId, inject, require
from corater_services.coordinator.web.rendering import create_page_router, redirect
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.monitoring import AcknowledgeAlarmRequest

router = create_page_router()


@router.post("/alarms/{id}/acknowledge")
def acknowledge_alarm(
    id: PathRowId,
    monitoring: Annotated[MonitoringService, inject(MonitoringService)],
    key: Annotated[ApiKey, require(permissions.can_acknowledge_alarms)],
    form: forms.SessionForm,
) -> Response:
    """Acknowledge the alarm `id`, and redirect to its prompt's page."""
    alarm = monitoring.acknowledge_alarm(
        key, id, forms.parse_form(AcknowledgeAlarmRequest, form).note
    )
    return redirect("/prompt", name=alarm.prompt)
