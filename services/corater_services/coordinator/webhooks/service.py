"""Add, resume and remove webhooks, and keep a sender running for each."""

import asyncio
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from corater_services.connectors import url_validation
from corater_services.connectors.standard_webhooks import (
    DeliveryFailure,
    WebhookConnection,
    WebhookMessage,
    generate_secret,
)
from corater_services.coordinator.db import audit_log
from corater_services.coordinator.db.database import Connection, Database
from corater_services.coordinator.webhooks import repository as webhook_repository
from corater_services.coordinator.webhooks.sender import WebhookSender
from corater_services.schemas.errors import ConflictError, NotFoundError
from corater_services.schemas.webhooks import (
    AddWebhookRequest,
    NewWebhook,
    Subscription,
    Webhook,
    WebhookTestResult,
)

MAX_WEBHOOKS = 20


class WebhookService:
    """Stores webhooks, and runs their senders while this coordinator leads."""

    def __init__(self, database: Database) -> None:
        """Manage the webhooks in `database`. Nothing is delivered before `start`."""
        self._database = database
        self._senders: dict[str, WebhookSender] = {}
        self._is_leader = False
        self._lock = threading.Lock()

    def start(self) -> None:
        """Let `ensure_senders` start senders, because this coordinator now leads."""
        self._is_leader = True

    def stop(self) -> None:
        """Stop every sender, and wait for them."""
        with self._lock:
            self._is_leader = False
            for sender in self._senders.values():
                sender.request_stop()
            while self._senders:
                self._senders.popitem()[1].stop()

    def ensure_senders(self) -> None:
        """Start a sender for each enabled webhook that has none. Call periodically."""
        with self._lock:
            if not self._is_leader:
                return
            for webhook_id, webhook in self._load_webhooks().items():
                if webhook_id not in self._senders and webhook.disabled_at is None:
                    self._senders[webhook_id] = WebhookSender(self._database, webhook)

    def list_webhooks(self) -> list[Webhook]:
        """Return every webhook without its secret, oldest first."""
        return [_strip_secret(webhook) for webhook in self._load_webhooks().values()]

    def add_webhook(self, request: AddWebhookRequest, actor: str) -> NewWebhook:
        """Create the webhook in `request` on behalf of `actor`, and return it with its secret."""
        webhook_id, host = secrets.token_hex(4), _validate_url(request.url)
        event_types = sorted(set(request.events))
        with self._database.write() as tx:
            if len(webhook_repository.load_webhooks(tx.connection)) >= MAX_WEBHOOKS:
                raise ConflictError(
                    f"There are {MAX_WEBHOOKS} webhooks, the most allowed. Remove one."
                )
            webhook_repository.insert_webhook(
                tx, webhook_id, request.url, generate_secret(), event_types
            )
            audit_log.record_action(
                tx, actor, "webhook.added", webhook=webhook_id, host=host, events=event_types
            )
            return _require_webhook(tx.connection, webhook_id)

    def resume_webhook(self, webhook_id: str, url: str | None, actor: str) -> Webhook:
        """Restart delivery to `webhook_id` on behalf of `actor`, at a new `url` if one is given.

        Pending events are sent without waiting for the backoff, even after a 410.
        """
        detail = {} if url is None else {"host": _validate_url(url)}
        with self._pause_sender(webhook_id), self._database.write() as tx:
            url = url or _require_webhook(tx.connection, webhook_id).url
            webhook_repository.enable_webhook(tx, webhook_id, url)
            audit_log.record_action(tx, actor, "webhook.resumed", webhook=webhook_id, **detail)
            return _strip_secret(_require_webhook(tx.connection, webhook_id))

    def remove_webhook(self, webhook_id: str, actor: str) -> Webhook:
        """Delete `webhook_id` on behalf of `actor`, and return the deleted webhook."""
        with self._pause_sender(webhook_id), self._database.write() as tx:
            webhook = _require_webhook(tx.connection, webhook_id)
            webhook_repository.delete_webhook(tx, webhook_id)
            audit_log.record_action(tx, actor, "webhook.removed", webhook=webhook_id)
            return _strip_secret(webhook)

    def send_test_message(self, webhook_id: str) -> WebhookTestResult:
        """Send `webhook_id` one message of the type `webhook.test` now."""
        with self._database.read() as connection:
            webhook = _require_webhook(connection, webhook_id)
        message_id = f"msg_{secrets.token_hex(16)}"
        message = WebhookMessage(message_id, "webhook.test", time.time(), {"id": webhook_id})

        async def send_message() -> DeliveryFailure | None:
            async with WebhookConnection(webhook.url, webhook.secret) as receiver:
                return await receiver.send(message)

        failure = asyncio.run(send_message())
        return WebhookTestResult(delivered=not failure, error=failure.reason if failure else None)

    def find_failing_webhooks(self) -> dict[str, Subscription]:
        """Return the subscription that has been failing longest, for each failing webhook's id."""
        oldest_failures = {}
        for webhook_id, webhook in self._load_webhooks().items():
            if failures := [
                subscription for subscription in webhook.subscriptions if subscription.error
            ]:
                oldest_failures[webhook_id] = min(
                    failures, key=lambda subscription: subscription.failing_since or 0
                )
        return oldest_failures

    def collect_metric(self) -> Metric:
        """Return the gauge of failing webhooks."""
        description = "Webhooks whose receiver does not take their events."
        return GaugeMetricFamily(
            "corater_webhooks_failing", description, len(self.find_failing_webhooks())
        )

    def _load_webhooks(self) -> dict[str, NewWebhook]:
        with self._database.read() as connection:
            return webhook_repository.load_webhooks(connection)

    @contextmanager
    def _pause_sender(self, webhook_id: str) -> Iterator[None]:
        """Keep a webhook's sender stopped during a change. `ensure_senders` restarts it later."""
        with self._lock:
            if sender := self._senders.pop(webhook_id, None):
                sender.stop()
            yield


def _validate_url(url: str) -> str:
    """Check that `url` is allowed. Return only its host, since the rest may hold a token."""
    parsed_url = url_validation.parse_webhook_url(url)
    with suppress(OSError):  # the name may resolve later, and is checked at each connection
        url_validation.resolve_allowed_addresses(parsed_url)
    return parsed_url.host


def _require_webhook(connection: Connection, webhook_id: str) -> NewWebhook:
    if webhook := webhook_repository.load_webhooks(connection).get(webhook_id):
        return webhook
    raise NotFoundError(
        f"There is no webhook {webhook_id!r}. `corater webhooks list` shows their ids."
    )


def _strip_secret(webhook: NewWebhook) -> Webhook:
    return Webhook(**webhook.model_dump(exclude={"secret"}))
