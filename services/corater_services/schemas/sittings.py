"""Requests and responses of the routes for sittings, appeals and overrides."""

from enum import StrEnum

from pydantic import Field

from corater.schema.outcome import ConditionCode, DecidedBy, Outcome, Status
from corater.schema.record import Record
from corater_services.schemas.candidates import SittingForm
from corater_services.schemas.common import Note, Reason, RequestBody
from corater_services.schemas.ratings import RatingValues


class WaitsFor(StrEnum):
    """Why an essay is undecided."""

    ENGINE = "engine"
    READER = "reader"
    SECOND_READER = "second_reader"
    ADJUDICATOR = "adjudicator"
    APPEAL = "appeal"


class UndecidedEssay(Record):
    id: str
    prompt: str
    candidate: str | None
    status: Status
    waits_for: WaitsFor
    reason: str | None
    passed_on: int
    """The number of raters who have skipped it."""


class Sitting(Record):
    """A sitting's summary. Its counts cover the prompts that the key may see."""

    name: str
    opened_at: float
    closed_at: float | None
    """Null until every result is settled."""
    closing: bool = False
    """Whether a forced close has begun, and has yet to settle the undecided essays."""
    closed_by: str | None = None
    forced: bool | None = None
    reason: str | None = None
    """This, `closed_by` and `forced` are shown only to admins."""
    prompts: list[str]
    essays: int
    undecided: int
    waiting_for: dict[WaitsFor, int]
    decided_by: dict[DecidedBy, int]
    codes: dict[ConditionCode, int]
    """The number of decided essays with each condition code."""
    erased: int
    """The number of essays that were erased with no result left. They do not prevent closing."""
    obstacles: list[str] = Field(default_factory=list)
    """What prevents it from closing, as phrases. Shown only to admins."""
    warnings: list[str] = Field(default_factory=list)
    """Which essays or candidates will have no score or total, as sentences. Empty in a list."""
    form: SittingForm | None = None
    """Null if none is set, or if the key is limited to some prompts."""
    oldest: list[UndecidedEssay] = Field(default_factory=list)
    """The oldest essays for each `waits_for`. Empty in a list of sittings, and for a monitor."""


class SittingList(Record):
    sittings: list[Sitting]


class SittingResultsPage(Record):
    results: list[Outcome]
    next: int | None
    """Pass it as `after` to get the next page. It is null on the last page."""


class CloseSittingRequest(RequestBody):
    force: bool = False
    reason: Note | None = None


class AppealRequest(RequestBody):
    reason: Reason


class OverrideRequest(RatingValues):
    """A result that an admin sets. Its scores are on the final score's scales."""

    reason: Reason
