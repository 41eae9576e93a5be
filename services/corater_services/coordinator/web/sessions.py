"""A request's cookies, and the dependency that requires it to have a session."""

from enum import StrEnum
from typing import Annotated

from fastapi import Depends, Request, Response

from corater_services.coordinator.auth.session_service import Session, SessionService
from corater_services.coordinator.web.dependencies import get_service
from corater_services.schemas.errors import UnauthenticatedError


class Cookie(StrEnum):
    """The cookies that the pages set."""

    SESSION = "session"
    RECEIPT = "receipt"
    """A rater's last action, which the next page confirms."""


def get_cookie(request: Request, cookie: Cookie) -> str:
    """Return the value of `cookie` in `request`, or an empty string if it is absent."""
    return request.cookies.get(_get_cookie_name(request, cookie), "")


def set_cookie(request: Request, response: Response, cookie: Cookie, value: str | None) -> None:
    """Set a cookie that lasts until the browser closes.

    Args:
        request: Decides whether the cookie is marked `Secure`.
        response: Receives the `Set-Cookie` header.
        cookie: Which cookie to set.
        value: The cookie's value, or None to delete the cookie.
    """
    # Behind a proxy that terminates TLS, only the browser knows the scheme.
    origin = request.headers.get("origin", request.url.scheme)
    response.set_cookie(
        _get_cookie_name(request, cookie),
        value or "",
        max_age=None if value else 0,
        secure=origin.startswith("https"),
        httponly=True,
        samesite="lax",
    )


def find_session(request: Request) -> Session | None:
    """Return the valid session that the cookie of `request` names, if there is one."""
    return get_service(request, SessionService).find_session(get_cookie(request, Cookie.SESSION))


def require_session(request: Request) -> Session:
    """Return the session of `request` and store it in `request.state`, or raise 401."""
    if (session := find_session(request)) is None:
        raise UnauthenticatedError("Sign in first.")
    request.state.session = session
    request.state.key = session.key  # for the permission dependencies
    return session


type CurrentSession = Annotated[Session, Depends(require_session)]


def _get_cookie_name(request: Request, cookie: Cookie) -> str:
    return f"corater_{cookie}_{get_service(request, SessionService).cookie_suffix}"
