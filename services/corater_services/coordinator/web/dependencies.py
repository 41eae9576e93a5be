"""FastAPI dependencies and parameter types: services, permissions, and common query parameters."""

from functools import cache
from typing import Annotated, Any, cast, override
from urllib.parse import quote, unquote

from fastapi import Depends, Path, Query, Request
from pydantic import AfterValidator
from starlette.convertors import Convertor, register_url_convertor

from corater_services.coordinator.auth.permissions import Permission
from corater_services.coordinator.db.tables import MAX_BIG_INTEGER
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.common import Name

_MAX_PAGE_SIZE = 10_000
_MAX_WAIT_SECONDS = 300


class _TextConvertor(Convertor[str]):
    """Makes `{id:text}` match any text. It decodes the %2F and %25 that the middleware leaves."""

    regex = "(?s:.+)"

    @override
    def convert(self, value: str) -> str:
        return unquote(value)

    @override
    def to_string(self, value: str) -> str:
        return quote(value, safe="")


register_url_convertor("text", _TextConvertor())


def get_service[T](request: Request, service_class: type[T]) -> T:
    """Return the instance of `service_class` in the application that is serving `request`."""
    return cast(T, request.app.state.services[service_class])


@cache
def inject(service_class: type) -> Any:
    """Return a dependency that gives a route the application's instance of `service_class`."""

    async def resolve_service(request: Request) -> object:
        return get_service(request, service_class)

    return Depends(resolve_service)


def require(permission: Permission) -> Any:
    """Return a dependency that gives the request's key, or raises 403 if it lacks `permission`.

    The key has been authenticated already: by the middleware, or for a page by its session.
    """

    async def authorize_key(request: Request) -> ApiKey:
        key: ApiKey = request.state.key
        permission.require(key)
        return key

    return Depends(authorize_key)


async def _authorize_prompt(prompt: Name, request: Request) -> str:
    key: ApiKey = request.state.key
    key.require_prompt_access(prompt)
    return prompt


def _clamp_to(maximum: int) -> AfterValidator:
    return AfterValidator(lambda value: min(value, maximum))


type AuthorizedPrompt = Annotated[str, Depends(_authorize_prompt)]
"""The `{prompt:text}` of a path, once the key is known to have access to it."""
type PathRowId = Annotated[int, Path(ge=0, le=MAX_BIG_INTEGER)]
type QueryRowId = Annotated[int, Query(ge=0, le=MAX_BIG_INTEGER)]
type Cursor = Annotated[int, Query(ge=0, le=MAX_BIG_INTEGER)]
type OptionalCursor = Annotated[int | None, Query(ge=0, le=MAX_BIG_INTEGER)]
type PageSize = Annotated[int, Query(ge=1, description="Cut to 10,000."), _clamp_to(_MAX_PAGE_SIZE)]
type WaitSeconds = Annotated[
    float,
    Query(ge=0, description="Seconds to wait for news; cut to 300."),
    _clamp_to(_MAX_WAIT_SECONDS),
]


async def wait_for_disconnect(request: Request) -> None:
    """Return when the client of `request` has closed the connection."""
    while (await request.receive())["type"] != "http.disconnect":
        pass
