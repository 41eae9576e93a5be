"""Requests and responses of the routes for webhooks."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field, StringConstraints

from corater.schema.record import Record
from corater_services.schemas.common import RequestBody

_Url = Annotated[str, StringConstraints(max_length=2000)]


class EventType(StrEnum):
    OUTCOME = "outcome.changed"
    ALARM = "alarm.raised"
    REFERRAL = "referral.raised"
    SITTING = "sitting.closed"


DEFAULT_EVENTS = (EventType.OUTCOME, EventType.ALARM, EventType.SITTING)
"""Referrals are confidential, so they go only to a webhook that names them."""


class AddWebhookRequest(RequestBody):
    url: _Url
    events: tuple[EventType, ...] = Field(default=DEFAULT_EVENTS, min_length=1)


class ResumeWebhookRequest(RequestBody):
    url: _Url | None = None
    """A new URL, which receives every event that was not delivered to the old one."""


class Subscription(Record):
    """A webhook's delivery progress for one type of event."""

    event: EventType
    delivered: int
    failing_since: float | None
    error: str | None
    """Why the last attempt failed. It never holds the URL, or what the receiver wrote."""


class Webhook(Record):
    id: str
    url: str
    created_at: float
    disabled_at: float | None
    """When its receiver answered 410. Events wait until it is resumed."""
    subscriptions: list[Subscription]


class NewWebhook(Webhook):
    secret: str = Field(repr=False)
    """The signing secret. The API shows it only when the webhook is created."""


class WebhookList(Record):
    webhooks: list[Webhook]


class WebhookTestResult(Record):
    delivered: bool
    error: str | None = None
