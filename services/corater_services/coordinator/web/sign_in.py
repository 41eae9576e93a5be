"""The pages for signing in with an API key, and signing out."""

import logging
import re
from typing import Annotated

from fastapi import Request, Response

from corater_services.coordinator.auth.key_service import ApiKeyService
from corater_services.coordinator.auth.session_service import SessionService
from corater_services.coordinator.web.dependencies import inject
from corater_services.coordinator.web.forms import AnonymousForm, SessionForm
from corater_services.coordinator.web.rendering import create_page_router, redirect, render_page
from corater_services.coordinator.web.sessions import (
    Cookie,
    CurrentSession,
    find_session,
    set_cookie,
)
from corater_services.logs import log_event
from corater_services.schemas.errors import ForbiddenError

type _SessionService = Annotated[SessionService, inject(SessionService)]

_ALLOWED_NEXT_URL = re.compile(r"/(prompt|essay|read|sittings?|referrals?)(\?[!-~]*)?")
"""The path of a known page, with an optional query string in printable ASCII."""
_SESSION_ENDED_ERROR = "Your session had ended, so that was not done. Sign in and do it again."
_UNKNOWN_KEY_ERROR = "That key is not known here, or has been revoked."

logger = logging.getLogger(__name__)
router = create_page_router(requires_session=False)


@router.get("/sign-in")
def show_sign_in_form(request: Request, then: str = "", ended: bool = False) -> Response:
    """Ask for a key. `then` is the URL to open next; `ended` means that a form was not handled."""
    error = _SESSION_ENDED_ERROR if ended else None
    return render_page(request, "web/sign_in.html", next_url=_sanitize_next_url(then), error=error)


@router.post("/sign-in")
def sign_in(
    request: Request,
    keys: Annotated[ApiKeyService, inject(ApiKeyService)],
    sessions: _SessionService,
    form: AnonymousForm,
) -> Response:
    """Start a session for the form's key, replacing the browser's current session."""
    next_url = _sanitize_next_url(form.get("then", ""))
    if (key := keys.authenticate(form.get("key", "").strip())) is None:
        log_event(logger, "sign_in.refused", logging.DEBUG, client=request.client)
        return render_page(
            request,
            "web/sign_in.html",
            ForbiddenError.status,
            next_url=next_url,
            error=_UNKNOWN_KEY_ERROR,
        )
    if previous_session := find_session(request):
        sessions.end_session(previous_session)
    response = redirect(next_url)
    set_cookie(request, response, Cookie.SESSION, sessions.create_session(key).secret)
    return response


@router.post("/sign-out")
def sign_out(
    request: Request, sessions: _SessionService, session: CurrentSession, _form: SessionForm
) -> Response:
    """End the session, and delete its cookies."""
    sessions.end_session(session)
    response = redirect("/sign-in")
    for cookie in Cookie:
        set_cookie(request, response, cookie, None)
    return response


def _sanitize_next_url(url: str) -> str:
    """Return `url` if it is a known page's, and otherwise "/", to prevent an open redirect."""
    return url if _ALLOWED_NEXT_URL.fullmatch(url) else "/"
