"""Requests and responses of the routes for a sitting's form and its candidates' results."""

from enum import StrEnum
from typing import Annotated, Self

from pydantic import Field, model_validator

from corater.schema.record import Record
from corater_services.schemas.common import Name, RequestBody

_MAX_PROMPTS, _MAX_LEVELS, _MAX_MAGNITUDE = 200, 100, 1e9

_Number = Annotated[float, Field(strict=True, ge=-_MAX_MAGNITUDE, le=_MAX_MAGNITUDE)]


class SittingForm(RequestBody):
    """How a candidate's final scores become a total and a level."""

    weights: dict[Name, Annotated[_Number, Field(gt=0)]] = Field(
        min_length=1, max_length=_MAX_PROMPTS
    )
    """The factor for each prompt's final score. A candidate needs one essay on each prompt."""
    levels: dict[Name, _Number] = Field(default_factory=dict, max_length=_MAX_LEVELS)
    """The lowest total of each level, which is its cut."""
    margin: Annotated[_Number, Field(ge=0)] | None = None
    """If a total is at most this far from a cut, raters score its machine-scored essays. Null or 0
    sends no essay."""

    @model_validator(mode="after")
    def _validate_levels(self) -> Self:
        if len(set(self.levels.values())) < len(self.levels):
            raise ValueError("levels: two levels have the same lowest total")
        if self.margin and not self.levels:
            raise ValueError("margin is a distance from a level's lowest total, so it needs levels")
        return self


class CandidateStatus(StrEnum):
    """Whether a candidate has a total. If several apply, the first in this order is reported."""

    DUPLICATE_ESSAYS = "duplicate_essays"
    MISSING_ESSAY = "missing_essay"
    NO_SCORE = "no_score"
    """An essay has a condition code that carries no score."""
    UNDECIDED = "undecided"
    COMPLETE = "complete"


class CandidateResult(Record):
    candidate: str
    total: float | None
    level: str | None
    scores: dict[str, float | None]
    """The final score on each prompt of the form, before weighting."""
    status: CandidateStatus
    provisional: bool
    """Whether an appeal or a rescore that could change the total is under way."""
    reason: str | None
    """Why there is no total, or no level."""


class CandidateResultsPage(Record):
    results: list[CandidateResult]
    """In order of each candidate's first essay."""
    next: int | None
    """Pass it as `after` to get the next page. It is null on the last page."""
