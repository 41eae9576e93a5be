"""Parsing posted forms, and protecting them against cross-site request forgery (CSRF)."""

import re
from collections.abc import Mapping
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, Request
from pydantic import ValidationError

from corater.schema.record import Record, format_validation_error
from corater_services.coordinator.web.sessions import CurrentSession
from corater_services.schemas.errors import ForbiddenError, InvalidRequestError

_NUMBER_PATTERN = re.compile(r"-?([0-9]{1,9}([.,][0-9]{0,9})?|[.,][0-9]{1,9})")
"""A number with a decimal point or comma, and at most nine digits on each side of it."""
_CSRF_ERROR = "This form did not come from your present session. Reload its page, and try again."


def is_cross_origin(request: Request) -> bool:
    """Return whether the headers of `request` show another origin, even one on another port."""
    if fetch_site := request.headers.get("sec-fetch-site"):
        return fetch_site not in ("same-origin", "none")
    # Over plain HTTP, browsers send Sec-Fetch-Site only to loopback.
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")


async def _read_form(request: Request) -> dict[str, str]:
    if is_cross_origin(request):
        raise ForbiddenError(_CSRF_ERROR)
    return dict(parse_qsl((await request.body()).decode(errors="replace")))


type AnonymousForm = Annotated[dict[str, str], Depends(_read_form)]
"""The non-empty fields of a form from this origin. It needs no session."""


async def _verify_csrf_token(session: CurrentSession, fields: AnonymousForm) -> dict[str, str]:
    if not session.is_valid_csrf_token(fields.pop("token", "")):
        raise ForbiddenError(_CSRF_ERROR)
    return fields


type SessionForm = Annotated[dict[str, str], Depends(_verify_csrf_token)]
"""The non-empty fields of a form that carried its session's CSRF token, without that token."""


def parse_form[T: Record](schema: type[T], fields: Mapping[str, object]) -> T:
    """Validate `fields` as an instance of `schema`, or raise a 422 error that names the field."""
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        raise InvalidRequestError(
            f"Nothing was changed. {format_validation_error(error)}."
        ) from None


def parse_number(fields: Mapping[str, str], name: str) -> float | None:
    """Parse the field `name` of `fields`, with a decimal point or comma. None if it is empty."""
    text = fields.get(name, "").strip()
    if not text:
        return None
    if not _NUMBER_PATTERN.fullmatch(text):
        raise InvalidRequestError(f"{text[:20]!r} is not a number. Type one such as 3, 3.5 or 3,5.")
    return float(text.replace(",", "."))


def parse_prefixed_numbers(fields: Mapping[str, str], prefix: str) -> dict[str, float]:
    """Parse the non-empty `fields` whose names start with `prefix`, by the rest of the name."""
    return {
        name.removeprefix(prefix): number
        for name in fields
        if name.startswith(prefix) and (number := parse_number(fields, name)) is not None
    }


def parse_rating_values(fields: Mapping[str, str]) -> dict[str, object]:
    """Parse the `fields` named `score`, `code` and `trait:NAME` as input for `RatingValues`."""
    return {
        "score": parse_number(fields, "score"),
        "code": fields.get("code"),
        "traits": parse_prefixed_numbers(fields, "trait:"),
    }
