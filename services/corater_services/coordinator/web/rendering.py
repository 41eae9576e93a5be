"""Rendering pages: the Jinja environment, the security headers, and the router for pages."""

import base64
import hashlib
import time
from collections.abc import Callable, Coroutine
from functools import cache
from http import HTTPStatus
from importlib.resources import files
from typing import Any, override

from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, FunctionLoader, StrictUndefined

from corater.schema.outcome import ConditionCode
from corater_services.coordinator.auth import permissions
from corater_services.coordinator.web import assets, formats, navigation
from corater_services.coordinator.web.sessions import require_session
from corater_services.schemas.errors import ApiError, InvalidRequestError, UnauthenticatedError

# `style-src` comes last, so that `allow_inline_style` can append a source to it.
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; style-src 'self'"
)
PAGE_HEADERS = frozendict(
    {
        "Content-Security-Policy": _CONTENT_SECURITY_POLICY,
        "Cache-Control": "no-store",
        "Cross-Origin-Opener-Policy": "same-origin",
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
    }
)


def create_page_router(*, requires_session: bool = True) -> APIRouter:
    """Create a router for pages. If `requires_session`, visitors must sign in first."""
    dependencies = [Depends(require_session)] if requires_session else []
    return APIRouter(route_class=_PageRoute, dependencies=dependencies, include_in_schema=False)


def render_page(
    request: Request, template_name: str, status: int = HTTPStatus.OK, /, **context: object
) -> Response:
    """Render a template as an HTML response.

    Args:
        request: Supplies the template variable `session`, which is None if nobody is signed in.
        template_name: "PACKAGE/FILE", for a file in that coordinator package's `templates`.
        status: The HTTP status code.
        context: The template's variables, besides `session` and the timestamp `now`.
    """
    session = getattr(request.state, "session", None)
    template = _get_environment().get_template(template_name)
    html = template.render(session=session, now=time.time(), **context)
    return HTMLResponse(html, status, PAGE_HEADERS)


def render_error_page(request: Request, status: int, message: str) -> Response:
    """Answer `request` with a page that has the HTTP code `status` and shows `message`."""
    return render_page(request, "web/error.html", status, status=status, message=message)


def allow_inline_style(response: Response, css: str) -> None:
    """Let the page in `response` use the one `<style>` element whose content is `css`."""
    digest = base64.b64encode(hashlib.sha256(css.encode()).digest()).decode()
    response.headers["Content-Security-Policy"] = f"{_CONTENT_SECURITY_POLICY} 'sha256-{digest}'"


def redirect(path: str, **query: object) -> Response:
    """Redirect with 303 to `path`, with the parameters of `query` that are not None."""
    return RedirectResponse(formats.build_url(path, **query), HTTPStatus.SEE_OTHER, PAGE_HEADERS)


class _PageRoute(APIRoute):
    """A route that shows its errors as pages, and not as JSON."""

    @override
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_request = super().get_route_handler()

        async def handle_page_request(request: Request) -> Response:
            try:
                return await handle_request(request)
            except UnauthenticatedError:
                return _redirect_to_sign_in(request)
            except RequestValidationError:
                message = "Part of this address is missing or wrong."
                return render_error_page(request, InvalidRequestError.status, message)
            except ApiError as error:
                return render_error_page(request, error.status, str(error))

        return handle_page_request


def _redirect_to_sign_in(request: Request) -> Response:
    if request.method != "GET":
        return redirect("/sign-in", ended=1)
    requested_url = f"{request.url.path}?{request.url.query}".removesuffix("?")
    return redirect("/sign-in", then=None if requested_url == "/" else requested_url)


def _load_template(template_name: str) -> str:
    package, _, file_name = template_name.partition("/")
    path = files("corater_services.coordinator") / package / "templates" / file_name
    return path.read_text(encoding="utf-8")


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=FunctionLoader(_load_template),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "build_url": formats.build_url,
        "get_asset_url": assets.get_asset_url,
        "get_home_path": navigation.get_home_path,
        "list_navigation_links": navigation.list_navigation_links,
        "permissions": permissions,
        "CONDITION_CODES": ConditionCode,
    }
    environment.filters.update(formats.TEMPLATE_FILTERS)
    return environment
