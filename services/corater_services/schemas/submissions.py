"""A submitted essay, the limits on it, and its receipt. Needs only pydantic."""

import hashlib
import json
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, ValidationError, field_validator

from corater.schema.payload import MAX_CHARACTERS, MAX_RAW_CHARACTERS, fit_to_length_limit
from corater.schema.record import Record, format_validation_error
from corater.schema.source_text import (
    ExcludedSpan,
    SourceText,
    count_characters,
    get_excluded_spans,
    strip_lone_surrogates,
)
from corater_services.schemas.common import PRINTABLE_PATTERN, Name, RequestBody
from corater_services.schemas.errors import ApiError, InvalidRequestError, PayloadTooLargeError

MAX_BATCH_SIZE = 1000
MAX_GROUPS = 16
MAX_BODY_BYTES = 16 * 2**20
MAX_ESSAY_BYTES = MAX_RAW_CHARACTERS + 12 * MAX_CHARACTERS
"""The limit on one submission's JSON. Outside images, an escaped character takes up to 12 bytes."""

_GroupName = Annotated[
    str, StringConstraints(min_length=1, max_length=64, pattern=PRINTABLE_PATTERN)
]
_GroupValue = Annotated[str, StringConstraints(max_length=128, pattern=PRINTABLE_PATTERN)]


class Priority(StrEnum):
    LIVE = "live"
    """Someone is waiting for the score, so it is dequeued before every bulk essay."""
    BULK = "bulk"


class Submission(RequestBody):
    id: Name
    prompt: Name
    text: str = Field(repr=False, json_schema_extra={"maxLength": MAX_RAW_CHARACTERS})
    excluded_spans: tuple[ExcludedSpan, ...] = Field(
        default=(), repr=False, max_length=MAX_CHARACTERS
    )
    """Text that was removed from `text`, such as tracked deletions and comments."""
    groups: dict[_GroupName, _GroupValue] | None = Field(default=None, max_length=MAX_GROUPS)
    priority: Priority | None = None
    sitting: Name | None = None
    """The exam that it was written in. The first essay that names a sitting opens it."""
    candidate: Name | None = None

    _strip_lone_surrogates = field_validator("text", mode="before")(strip_lone_surrogates)

    @field_validator("text")
    @classmethod
    def _strip_large_images(cls, text: str) -> str:
        """Drop the image data from an overlong `text`, since nothing reads or shows it."""
        return fit_to_length_limit(text) or text

    @classmethod
    def parse(cls, data: Any) -> Self:
        """Validate `data`, which is parsed JSON or an instance, or raise `InvalidRequestError`."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise InvalidRequestError(
                f"{format_validation_error(error)}. "
                "Send an object with the strings id, prompt and text."
            ) from None

    @property
    def source_text(self) -> SourceText:
        return SourceText(self.text, self.excluded_spans)

    def check_length(self) -> None:
        """Raise `PayloadTooLargeError` if the text and its spans exceed `MAX_CHARACTERS`."""
        if (length := count_characters(self.source_text)) > MAX_CHARACTERS:
            raise PayloadTooLargeError(
                f"The text has {length:,} characters, and the limit is {MAX_CHARACTERS:,}."
            )

    def compute_digest(self) -> bytes:
        """Hash the content, to distinguish a duplicate from another essay with the same id."""
        # Omit `sitting` and `candidate` if both are unset, to match release 0.1.0's hashes.
        extras = [self.sitting, self.candidate] if self.sitting or self.candidate else []
        extras += [span.model_dump_json() for span in self.excluded_spans]
        header = json.dumps([self.id, self.prompt, sorted((self.groups or {}).items()), *extras])
        return hashlib.sha256((header + self.text).encode()).digest()


def serialize_text(text: str) -> dict[str, Any]:
    """Return the fields of a submission's JSON that hold `text` and any spans excluded from it."""
    spans = [span.model_dump(mode="json") for span in get_excluded_spans(text)]
    return {"text": text, "excluded_spans": spans} if spans else {"text": text}


class Receipt(Record):
    id: str | None
    status: Literal["accepted", "duplicate", "refused"]
    code: str | None = None
    reason: str | None = None

    @classmethod
    def from_error(cls, data: Any, error: ApiError) -> Self:
        """Build the receipt for `data` that was rejected with `error`, with its id, if any."""
        id = data.id if isinstance(data, Submission) else None
        if isinstance(data, dict) and isinstance(data.get("id"), str | int):
            id = str(data["id"])[:200].encode(errors="replace").decode()
        return cls(id=id, status="refused", code=error.code, reason=str(error))


class BatchResponse(Record):
    accepted: int
    duplicates: int
    refused: int
    results: list[Receipt]
    """In the order of the essays sent."""
