"""The checks on a request before its body is read: leadership, its key, and its size."""

import logging
import re
from collections.abc import Callable
from urllib.parse import unquote

from fastapi import HTTPException, Request
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from corater.serialization.model_file import MAX_BYTES
from corater_services.coordinator.auth import permissions
from corater_services.coordinator.auth.key_service import ApiKeyService
from corater_services.coordinator.db.leadership import Leadership
from corater_services.coordinator.web.errors import render_rejection
from corater_services.coordinator.web.paths import API_PATH_PREFIXES, HEALTH_PATHS
from corater_services.logs import log_event
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.errors import (
    ApiError,
    PayloadTooLargeError,
    StandbyError,
    UnauthenticatedError,
)
from corater_services.schemas.submissions import MAX_BODY_BYTES, MAX_ESSAY_BYTES

_MAX_BODY_BYTES_BY_PATH = frozendict({"/v1/essays": MAX_ESSAY_BYTES, "/v1/models": MAX_BYTES})
_MAX_PAGE_BODY_BYTES = 2**16
"""The limit for every path outside the API."""
_SUBMISSION_PATHS = ("/v1/essays", "/v1/batches")
_ESCAPED_SLASH_OR_PERCENT = re.compile("%(2[fF5])")

logger = logging.getLogger(__name__)


class AuthMiddleware:
    """ASGI middleware that rejects a request early, or else stores its key in `request.state`."""

    def __init__(
        self,
        app: ASGIApp,
        leadership: Leadership,
        keys: ApiKeyService,
        require_backlog_capacity: Callable[[], None],
    ) -> None:
        """Wrap an application.

        Args:
            app: Receives the requests that pass the checks.
            leadership: A standby serves only the health checks and the static files.
            keys: Authenticates bearer keys.
            require_backlog_capacity: Raises if the backlog is full. It is called for submissions.
        """
        self._app = app
        self._leadership = leadership
        self._keys = keys
        self._require_backlog_capacity = require_backlog_capacity

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Escaped slashes stay escaped while routing, so the id "a/reads" is not a route of "a".
        raw_path = scope["raw_path"].decode("latin-1")
        scope["path"] = unquote(_ESCAPED_SLASH_OR_PERCENT.sub(r"%25\1", raw_path))
        try:
            max_body_bytes = self._check_request(scope)
        except ApiError as error:
            await render_rejection(Request(scope), error)(scope, receive, send)
        else:
            await self._app(scope, _limit_body_size(receive, max_body_bytes), send)

    def _check_request(self, scope: Scope) -> int:
        """Raise an `ApiError` to reject the request, or return its body's size limit in bytes."""
        path, headers = scope["path"], Headers(scope=scope)
        if not (self._leadership.is_leader or path in HEALTH_PATHS or path.startswith("/static/")):
            raise StandbyError
        max_body_bytes, key = _MAX_PAGE_BODY_BYTES, None
        if path.startswith(API_PATH_PREFIXES):
            key = self._authenticate(scope, headers)
            scope.setdefault("state", {})["key"] = key
            max_body_bytes = _MAX_BODY_BYTES_BY_PATH.get(path, MAX_BODY_BYTES)
        if int(headers.get("content-length", 0)) > max_body_bytes:
            raise _build_too_large_error(max_body_bytes)
        is_submission = scope["method"] == "POST" and path in _SUBMISSION_PATHS
        if is_submission and key and permissions.can_submit_essays(key):
            self._require_backlog_capacity()
        return max_body_bytes

    def _authenticate(self, scope: Scope, headers: Headers) -> ApiKey:
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (key := self._keys.authenticate(secret.strip())):
            return key
        log_event(logger, "request.unauthenticated", logging.DEBUG, client=scope.get("client"))
        raise UnauthenticatedError("Send a valid key, as `Authorization: Bearer KEY`.")


def _limit_body_size(receive: Receive, max_bytes: int) -> Receive:
    """Wrap `receive` to raise 413 past `max_bytes`, since a body may have no Content-Length."""
    remaining_bytes = max_bytes

    async def receive_within_limit() -> Message:
        nonlocal remaining_bytes
        message = await receive()
        remaining_bytes -= len(message.get("body", b""))
        if remaining_bytes < 0:
            # FastAPI turns any other exception that is raised while it reads a body into a 400.
            raise HTTPException(PayloadTooLargeError.status, str(_build_too_large_error(max_bytes)))
        return message

    return receive_within_limit


def _build_too_large_error(max_bytes: int) -> PayloadTooLargeError:
    return PayloadTooLargeError(
        f"The request's body is over the limit of {max_bytes:,} bytes. Send less at once."
    )
