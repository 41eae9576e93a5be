"""Routes for webhooks. They cover every prompt and sitting, so a limited key may use none."""

from typing import Annotated

from fastapi import APIRouter, Body

from corater_services.coordinator.auth import permissions
from corater_services.coordinator.web.dependencies import inject, require
from corater_services.coordinator.webhooks.service import WebhookService
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.common import Name
from corater_services.schemas.webhooks import (
    AddWebhookRequest,
    NewWebhook,
    ResumeWebhookRequest,
    Webhook,
    WebhookList,
    WebhookTestResult,
)

type _WebhookService = Annotated[WebhookService, inject(WebhookService)]
type _ServiceAdminKey = Annotated[ApiKey, require(permissions.can_manage_service)]

router = APIRouter(prefix="/v1/webhooks", tags=["webhooks"])


@router.post("", status_code=201)
def add_webhook(
    body: AddWebhookRequest, webhooks: _WebhookService, key: _ServiceAdminKey
) -> NewWebhook:
    """Send the events that happen from now on to a URL."""
    return webhooks.add_webhook(body, key.actor)


@router.get("")
def list_webhooks(webhooks: _WebhookService, _key: _ServiceAdminKey) -> WebhookList:
    """Oldest first, without their secrets."""
    return WebhookList(webhooks=webhooks.list_webhooks())


@router.post("/{id}/test")
def send_test_message(
    id: Name, webhooks: _WebhookService, _key: _ServiceAdminKey
) -> WebhookTestResult:
    """Send one message of the type `webhook.test` now."""
    return webhooks.send_test_message(id)


@router.post("/{id}/resume")
def resume_webhook(
    id: Name,
    webhooks: _WebhookService,
    key: _ServiceAdminKey,
    body: Annotated[ResumeWebhookRequest, Body(default_factory=ResumeWebhookRequest)],
) -> Webhook:
    """Send the events that wait now, to a new URL if one is given."""
    return webhooks.resume_webhook(id, body.url, key.actor)


@router.delete("/{id}")
def remove_webhook(id: Name, webhooks: _WebhookService, key: _ServiceAdminKey) -> Webhook:
    """Stop sending, and drop the events that wait."""
    return webhooks.remove_webhook(id, key.actor)
