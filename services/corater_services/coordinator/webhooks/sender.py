"""Deliver one webhook's events: at least once, and in order within each type.

Each webhook has its own thread, and each type its own cursor, so a failing receiver delays no other
webhook, and a referral never waits behind outcomes. There is no queue: each event is read from the
ledger when it is sent.
"""

import asyncio
import logging
import random
import threading
import time
from contextlib import suppress

from corater_services.connectors.standard_webhooks import (
    DeliveryFailure,
    WebhookConnection,
    WebhookMessage,
)
from corater_services.coordinator.db.database import Database
from corater_services.coordinator.webhooks import events
from corater_services.coordinator.webhooks import repository as webhook_repository
from corater_services.logs import ErrorLog, log_event
from corater_services.schemas.webhooks import EventType, NewWebhook, Subscription

POLL_SECONDS = 0.5
INITIAL_BACKOFF_SECONDS = 1.0
_MAX_BACKOFF_SECONDS = 300.0
_MAX_RETRY_AFTER_SECONDS = 3600.0
_JOIN_TIMEOUT_SECONDS = 30
_PAGE_SIZE = 200
_MAX_PAGE_SECONDS = 1
"""After this long, progress is saved and the page is read again, in case an essay was erased."""

logger = logging.getLogger(__name__)


class WebhookSender:
    """A thread with its own event loop, so that a delivery in progress can be cancelled."""

    def __init__(self, database: Database, webhook: NewWebhook) -> None:
        """Start delivering the events in `database` to `webhook`."""
        self._database, self._webhook = database, webhook
        self._loop, self._stop_event = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="corater-webhook", daemon=True)
        self._thread.start()

    def request_stop(self) -> None:
        """Signal the thread to stop, without waiting for it."""
        with suppress(RuntimeError):  # the event loop is already closed
            self._loop.call_soon_threadsafe(self._stop_event.set)

    def stop(self) -> None:
        """Signal the thread to stop, and wait for it."""
        self.request_stop()
        self._thread.join(_JOIN_TIMEOUT_SECONDS)

    def _run(self) -> None:
        # Unlike asyncio.run, this does not wait for a pending DNS lookup.
        try:
            self._loop.run_until_complete(self._send_until_stopped())
            self._loop.run_until_complete(self._loop.shutdown_asyncgens())
        finally:
            self._loop.close()

    async def _send_until_stopped(self) -> None:
        webhook = self._webhook
        async with (
            WebhookConnection(webhook.url, webhook.secret) as receiver,
            asyncio.TaskGroup() as group,
        ):
            senders = [
                _SubscriptionSender(
                    self._database, receiver, webhook.id, subscription, self._stop_event
                )
                for subscription in webhook.subscriptions
            ]
            tasks = [group.create_task(sender.run()) for sender in senders]
            await self._stop_event.wait()
            for task in tasks:
                task.cancel()


class _SubscriptionSender:
    """Delivers one type of event, with exponential backoff."""

    def __init__(
        self,
        database: Database,
        receiver: WebhookConnection,
        webhook_id: str,
        subscription: Subscription,
        stop_event: asyncio.Event,
    ) -> None:
        self._database, self._receiver, self._stop_event = database, receiver, stop_event
        self._webhook_id, self._event_type = webhook_id, subscription.event
        self._last_error = subscription.error
        self._cursor: int | None = None

    async def run(self) -> None:
        error_log, backoff_seconds = ErrorLog(logger, "webhooks"), INITIAL_BACKOFF_SECONDS
        while not self._stop_event.is_set():
            try:
                failure = await self._send_page()
            except Exception as error:
                error_log.log_failure(error)
                failure = DeliveryFailure("")  # triggers the backoff, and is not stored
            else:
                error_log.log_recovery()
            if failure:
                retry_after_seconds = min(failure.retry_after_seconds, _MAX_RETRY_AFTER_SECONDS)
                await asyncio.sleep(
                    max(retry_after_seconds, backoff_seconds * random.uniform(0.5, 1))
                )
                backoff_seconds = min(2 * backoff_seconds, _MAX_BACKOFF_SECONDS)
            else:
                backoff_seconds = INITIAL_BACKOFF_SECONDS

    async def _send_page(self) -> DeliveryFailure | None:
        with self._database.read() as connection:
            if self._cursor is None:
                self._cursor = webhook_repository.read_cursor(
                    connection, self._webhook_id, self._event_type
                )
            page, next_cursor = events.fetch_page_after(
                connection, self._event_type, self._cursor, _PAGE_SIZE
            )
        delivered_count, failure, deadline = 0, None, time.monotonic() + _MAX_PAGE_SECONDS
        try:
            for webhook_event in page:
                message = _build_message(self._webhook_id, self._event_type, webhook_event)
                if failure := await self._receiver.send(message):
                    return failure
                self._cursor, delivered_count = webhook_event.position, delivered_count + 1
                if time.monotonic() > deadline:
                    return None
            self._cursor = next_cursor
        finally:
            # An empty page clears the error too: an erasure can delete the failing referral event.
            if delivered_count or failure or not page:
                self._save_progress(self._cursor, delivered_count, failure)
        if len(page) < _PAGE_SIZE:
            await asyncio.sleep(POLL_SECONDS)
        return None

    def _save_progress(
        self, cursor: int, delivered_count: int, failure: DeliveryFailure | None
    ) -> None:
        error, is_gone = (failure.reason, failure.is_gone) if failure else (None, False)
        if not delivered_count and not is_gone and error == self._last_error:
            return
        webhook_id = self._webhook_id
        with self._database.write() as tx:
            webhook_repository.record_progress(
                tx, webhook_id, self._event_type, cursor, delivered_count, error
            )
            if is_gone:
                webhook_repository.disable_webhook(tx, webhook_id)
        if is_gone:
            self._stop_event.set()
        if error != self._last_error:
            if error:
                log_event(
                    logger, "webhook.failing", logging.WARNING, webhook=webhook_id, cause=error
                )
            else:
                log_event(logger, "webhook.recovered", webhook=webhook_id)
        self._last_error = error


def _build_message(
    webhook_id: str, event_type: EventType, webhook_event: events.WebhookEvent
) -> WebhookMessage:
    # The id includes the timestamp, because a restored ledger reuses some positions.
    microseconds = round(webhook_event.timestamp * 1e6)
    message_id = (
        f"msg_{webhook_id}_{event_type.name.lower()}_{webhook_event.position}_{microseconds}"
    )
    return WebhookMessage(
        message_id, webhook_event.type, webhook_event.timestamp, webhook_event.data
    )
