"""Field types and the base class that the request schemas share."""

from typing import Annotated

from pydantic import ConfigDict, StringConstraints, TypeAdapter, ValidationError

from corater.schema.record import MAX_NAME_LENGTH, Record
from corater_services.schemas.errors import InvalidRequestError

PRINTABLE_PATTERN = r"^[^\x00-\x1f\x7f]*$"  # no ASCII control characters

# These are not `type` aliases, which would add named schemas to the OpenAPI document.
Name = Annotated[
    str, StringConstraints(min_length=1, max_length=MAX_NAME_LENGTH, pattern=PRINTABLE_PATTERN)
]

Note = Annotated[str, StringConstraints(max_length=1000, pattern=r"^[^\x00]*$")]

Reason = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=1000, pattern=r"^[^\x00]*$"),
]


def validate_name(name: str, label: str) -> None:
    """Raise `InvalidRequestError` unless `name` is a valid `Name`. The message calls it `label`."""
    try:
        TypeAdapter(Name).validate_python(name)
    except ValidationError:
        raise InvalidRequestError(
            f"{label} must be 1 to {MAX_NAME_LENGTH} printable characters: {name[:40]!r}."
        ) from None


class RequestBody(Record):
    """The body of a request. FastAPI warns about a record whose schema is built on first use."""

    model_config = ConfigDict(defer_build=False)
