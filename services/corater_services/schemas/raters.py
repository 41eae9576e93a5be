"""Requests and responses of the routes for raters, invalidation and validity essays."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from corater.agreement.intervals import Estimate
from corater.drift.severity import UNFLAGGED_FINDINGS, RaterFinding
from corater.schema.outcome import ConditionCode
from corater.schema.payload import MAX_CHARACTERS
from corater.schema.record import Record
from corater.schema.scale import Scale
from corater_services.schemas.common import Name, Note, Reason, RequestBody
from corater_services.schemas.ratings import MAX_TRAITS, RatingPurpose

MAX_VALIDITY_ESSAYS = 1000
"""The limit for one prompt."""


def _parse_timestamp(value: object) -> object:
    """Convert an ISO 8601 `value`, in UTC unless it has an offset, to seconds since the epoch."""
    if not isinstance(value, str):
        return value
    try:
        time = datetime.fromisoformat(value.strip())
    except ValueError:
        raise ValueError("give a time such as 2027-01-10T09:30, or seconds since 1970") from None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


_StrictFloat = Annotated[float, Field(strict=True)]
_Timestamp = Annotated[
    _StrictFloat, BeforeValidator(_parse_timestamp, json_schema_input_type=float | str)
]


class Qualification(StrEnum):
    """Whether a rater may rate a prompt's live essays."""

    NOT_REQUIRED = "not_required"
    IN_PROGRESS = "in_progress"
    QUALIFIED = "qualified"
    FAILED = "failed"
    """The rater has passed no set, and has failed at least one."""

    @property
    def allows_live_essays(self) -> bool:
        return self in (Qualification.NOT_REQUIRED, Qualification.QUALIFIED)


class RaterStatistics(Record):
    """One rater's work on one prompt. Gaps are in points of a single rater's scale."""

    rater: str
    prompt: str
    reads: int
    """The number of valid ratings of live essays."""
    validity_reads: int
    invalidated_reads: int
    last_read_at: float
    median_seconds: float | None
    """From claiming an essay to rating it. Null if the rater claimed none."""
    compared_reads: int
    """The number of comparisons with the engine, another rater or an agreed score."""
    severity: Estimate
    """How much lower than the raters who are in line this rater scores."""
    validity_gap: float | None
    """How much lower than the agreed scores the rater scores validity essays."""
    exact: float | None
    """The fraction of the comparisons with the same score."""
    spread: float | None
    """The standard deviation of the comparisons' gaps, which measures inconsistency."""
    finding: RaterFinding
    recent_severity: Estimate | None = None
    """In standard deviations, from the audit ratings that the quality report uses. Null unless it,
    and not `severity`, is the basis of `finding`."""
    qualification: Qualification

    @property
    def is_flagged(self) -> bool:
        return self.finding not in UNFLAGGED_FINDINGS


class RaterList(Record):
    raters: list[RaterStatistics]


class RaterRating(Record):
    """An entry in the list of one rater's ratings."""

    id: str
    """The essay's id. For a validity essay, the id that this rater was given."""
    prompt: str
    score: float | None
    code: ConditionCode | None
    purpose: RatingPurpose
    blind: bool
    rated_at: float = Field(alias="at")
    corrected_at: float | None
    invalidated_at: float | None
    seconds: float | None
    validity_essay: int | None = None
    agreed_score: float | None = None
    rationale: str | None = Field(default=None, repr=False)
    """The validity essay's rationale, which only an admin key is given."""


class RaterRatingPage(Record):
    reads: list[RaterRating]
    """Newest first."""
    next: int | None
    """Pass it as `after` to get the next page. It is null on the last page."""


class InvalidateRatingsRequest(RequestBody):
    reason: Reason
    prompt: Name | None = None
    since: _Timestamp | None = None
    until: _Timestamp | None = None
    """This and `since` are inclusive, in seconds since the epoch or ISO 8601 (UTC by default)."""

    @model_validator(mode="after")
    def _require_ordered_period(self) -> Self:
        if self.since is not None and self.until is not None and self.since > self.until:
            raise ValueError("since must not be later than until")
        return self


class InvalidationResult(Record):
    rater: str
    invalidated: int
    """The number of ratings, including those of validity essays."""
    requeued: int
    """The number of their essays that now wait for another rater."""
    unchanged_ids: list[str]
    """The ids of essays whose result used such a rating and is kept, since their sitting is closed
    or their text is gone. Only an appeal or an override changes them."""


class NewValidityEssay(RequestBody):
    """An essay with the scores that a rater should give, on a single rater's scales."""

    text: str = Field(repr=False, min_length=1, max_length=MAX_CHARACTERS)
    score: _StrictFloat
    traits: dict[Name, _StrictFloat] = Field(default_factory=dict, max_length=MAX_TRAITS)
    rationale: Note | None = Field(default=None, repr=False)


class AddValidityEssaysRequest(RequestBody):
    essays: list[NewValidityEssay] = Field(min_length=1, max_length=MAX_VALIDITY_ESSAYS)


class ValidityEssay(Record):
    id: int
    prompt: str
    text: str = Field(repr=False)
    score: float
    traits: dict[str, float]
    rationale: str | None = Field(repr=False)
    scale: Scale
    """The essay is given to raters only while they use this scale on the prompt."""
    added_at: float


class ValidityEssayList(Record):
    essays: list[ValidityEssay]


class AddValidityEssaysResponse(Record):
    ids: list[int]
    """The id of each essay in the request."""
    total: int
    """The number of validity essays that the prompt has now."""
