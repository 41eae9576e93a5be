"""Turning exceptions into responses: a JSON problem for the API, or an error page for a browser."""

import logging
from collections.abc import Callable, Coroutine, Mapping
from http import HTTPStatus
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from corater.errors import CoraterError
from corater_services.coordinator.web.paths import is_page_path
from corater_services.coordinator.web.rendering import render_error_page
from corater_services.logs import log_event
from corater_services.schemas.errors import (
    ApiError,
    CursorAheadError,
    InvalidRequestError,
    NotFoundError,
    PayloadTooLargeError,
    RetryableError,
    UnauthenticatedError,
)

type _ExceptionHandler = Callable[[Request, Any], Coroutine[Any, Any, Response]]

_MAX_REPORTED_FIELDS = 5
_MAX_FIELD_PATH_LENGTH = 100
_ERROR_CODES_BY_STATUS = frozendict(
    {error.status: error.code for error in (NotFoundError, PayloadTooLargeError)}
)

logger = logging.getLogger(__name__)


def render_rejection(request: Request, error: ApiError) -> Response:
    """Render `error` as HTML if `request` is for a page and accepts HTML, and otherwise as JSON."""
    if _is_page_request(request):
        return render_error_page(request, error.status, str(error))
    return _render_api_error(error)


def _is_page_request(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "") and is_page_path(request.scope["path"])


def _render_api_error(error: ApiError) -> JSONResponse:
    headers = {}
    if isinstance(error, RetryableError):
        headers["Retry-After"] = str(error.retry_after_seconds)
    if isinstance(error, UnauthenticatedError):
        headers["WWW-Authenticate"] = "Bearer"
    extra_fields = {"after": error.after} if isinstance(error, CursorAheadError) else {}
    return _render_problem(error.status, error.code, str(error), headers, **extra_fields)


def _render_problem(
    status: int,
    code: str,
    detail: str,
    headers: Mapping[str, str] | None = None,
    **extra_fields: int,
) -> JSONResponse:
    detail = detail.encode(errors="replace").decode()  # it may quote a lone surrogate
    return JSONResponse({"detail": detail, "code": code, **extra_fields}, status, headers)


async def _handle_corater_error(_request: Request, error: CoraterError) -> Response:
    return _render_api_error(
        error if isinstance(error, ApiError) else InvalidRequestError(str(error))
    )


async def _handle_validation_error(request: Request, error: RequestValidationError) -> Response:
    """List the invalid fields. FastAPI's default response would echo the input, even an essay."""
    messages = []
    for field_error in error.errors()[:_MAX_REPORTED_FIELDS]:
        field_path = ".".join(map(str, field_error["loc"]))[:_MAX_FIELD_PATH_LENGTH]
        messages.append(f"{field_path}: {field_error['msg']}")
    detail = "; ".join(messages).replace("Value error, ", "") + "."
    if error.body and "json" not in request.headers.get("content-type", ""):
        detail += " Send the header `Content-Type: application/json`."
    return _render_api_error(InvalidRequestError(detail))


async def _handle_http_exception(request: Request, error: HTTPException) -> Response:
    status, message = error.status_code, error.detail
    if not _is_page_request(request):
        code = _ERROR_CODES_BY_STATUS.get(status, InvalidRequestError.code)
        return _render_problem(status, code, message, error.headers)
    if status in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED):
        message = "There is no page at this address. Check its spelling."
    return render_error_page(request, status, message)


async def _handle_client_disconnect(_request: Request, _error: ClientDisconnect) -> Response:
    return _render_api_error(
        InvalidRequestError("The connection closed before the request's body had come.")
    )


async def _handle_unexpected_error(request: Request, error: Exception) -> Response:
    route_name = getattr(request.scope.get("route"), "name", None)
    log_event(logger, "request.crashed", logging.ERROR, error=error, route=route_name)
    message = "The coordinator met an error, and has logged where."
    if _is_page_request(request):
        return render_error_page(request, HTTPStatus.INTERNAL_SERVER_ERROR, message)
    return _render_problem(HTTPStatus.INTERNAL_SERVER_ERROR, "internal", message)


EXCEPTION_HANDLERS: Mapping[int | type[Exception], _ExceptionHandler] = frozendict(
    {
        CoraterError: _handle_corater_error,
        RequestValidationError: _handle_validation_error,
        HTTPException: _handle_http_exception,
        ClientDisconnect: _handle_client_disconnect,
        Exception: _handle_unexpected_error,
    }
)
