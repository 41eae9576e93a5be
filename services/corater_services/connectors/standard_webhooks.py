"""Signing and posting one message, following the Standard Webhooks specification."""

import asyncio
import base64
import hmac
import json
import secrets
import socket
import ssl
import time
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any, NamedTuple, Self

import httpcore
import httpx

from corater.release import RELEASE
from corater_services.connectors import url_validation
from corater_services.schemas.errors import InvalidRequestError

TIMEOUT_SECONDS = 15.0
"""The timeout for a whole attempt, so that a response that arrives slowly also fails."""
_SECRET_PREFIX = "whsec_"
_SECRET_BYTES = 32
_MAX_RESPONSE_BYTES = 2**16
_CONNECTION_ERRORS = (OSError, httpcore.NetworkError, httpcore.ProtocolError)


class WebhookMessage(NamedTuple):
    """One event, as a webhook's receiver gets it."""

    id: str
    """The same on every attempt. It must contain no dot, since dots separate the signed fields."""
    type: str
    timestamp: float
    """The Unix time of the event."""
    data: dict[str, Any]


class DeliveryFailure(NamedTuple):
    """Why one attempt to deliver a message failed."""

    reason: str
    retry_after_seconds: float = 0
    """The delay that the receiver asked for, in seconds."""
    is_gone: bool = False
    """Whether the receiver answered 410, to ask for no more messages."""


def generate_secret() -> str:
    """Return a random signing secret, in the specification's format."""
    return _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(_SECRET_BYTES)).decode()


class WebhookConnection:
    """A connection to one webhook URL. It follows no redirects, and uses no cookies or proxy."""

    def __init__(self, url: str, secret: str) -> None:
        """Prepare to post to `url`, signing each message with `secret`."""
        self._url = url_validation.parse_webhook_url(url)
        self._signing_key = base64.b64decode(secret.removeprefix(_SECRET_PREFIX))
        self._pool: httpcore.AsyncConnectionPool | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._pool:
            await self._pool.aclose()

    async def send(self, message: WebhookMessage) -> DeliveryFailure | None:
        """Post `message` once. Return None for a 2xx response, and otherwise the failure."""
        try:
            self._pool = self._pool or httpcore.AsyncConnectionPool(
                ssl_context=httpx.create_ssl_context() if self._url.scheme == "https" else None,
                keepalive_expiry=1,  # before the receiver is likely to close it during a request
                network_backend=url_validation.ValidatingNetworkBackend(self._url),
            )
        except OSError:
            return DeliveryFailure("The trusted certificates cannot be read. Check SSL_CERT_FILE.")
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                response = await self._post_message(self._pool, message)
        except TimeoutError:
            return DeliveryFailure(
                f"The receiver did not answer within {TIMEOUT_SECONDS:g} seconds."
            )
        except InvalidRequestError as error:
            return DeliveryFailure(str(error))
        except _CONNECTION_ERRORS as error:
            return DeliveryFailure(_describe_connection_error(error))
        if 200 <= response.status < 300:
            return None
        redirect_note = ", and redirects are not followed" if 300 <= response.status < 400 else ""
        return DeliveryFailure(
            f"The receiver answered {response.status}{redirect_note}.",
            _parse_retry_after(httpx.Headers(response.headers).get("retry-after", "0")),
            response.status == HTTPStatus.GONE,
        )

    async def _post_message(
        self, pool: httpcore.AsyncConnectionPool, message: WebhookMessage
    ) -> httpcore.Response:
        event_time = datetime.fromtimestamp(message.timestamp, UTC)
        timestamp = event_time.isoformat(timespec="microseconds")
        body = json.dumps({"type": message.type, "timestamp": timestamp, "data": message.data})
        url, now = self._url, int(time.time())
        signature = hmac.digest(self._signing_key, f"{message.id}.{now}.{body}".encode(), "sha256")
        headers: dict[bytes | str, bytes | str] = {
            "host": url.netloc,
            "content-type": "application/json",
            "user-agent": f"corater/{RELEASE}",
            "webhook-id": message.id,
            "webhook-timestamp": str(now),
            "webhook-signature": b"v1," + base64.b64encode(signature),
        }
        target = httpcore.URL(
            scheme=url.scheme, host=url.raw_host, port=url.port, target=url.raw_path
        )
        async with pool.stream("POST", target, headers=headers, content=body.encode()) as response:
            # The connection can be reused only if the body is read to its end.
            received_bytes = 0
            async for chunk in response.aiter_stream():
                received_bytes += len(chunk)
                if received_bytes > _MAX_RESPONSE_BYTES:
                    break
        return response


def _describe_connection_error(error: BaseException) -> str:
    if isinstance(error, socket.gaierror):
        return "The host's name was not found."
    if isinstance(next(iter(error.args), None), ssl.SSLCertVerificationError):
        return "The receiver's certificate is not trusted, has expired or is for another host."
    if isinstance(error, httpcore.ConnectError):
        return "No connection could be made to the receiver."
    return "The receiver broke the connection, or does not speak HTTP."


def _parse_retry_after(header: str) -> float:
    """Return the delay in seconds, from a number or a date: 0 if invalid, negative if past."""
    if header.isdecimal():
        return float(header)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(header).timestamp() - time.time()
    return 0
