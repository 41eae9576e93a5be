"""Requests and responses of the routes for ratings, the rating queue and scoring policies."""

import unicodedata
from enum import StrEnum
from operator import not_
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from corater.schema.outcome import ConditionCode, Status
from corater.schema.record import Record
from corater.schema.referral import HighlightedText
from corater.schema.scale import Scale
from corater.schema.source_text import ExcludedSpan, SourceText
from corater_services.schemas.common import Name, Note, RequestBody

_StrictFloat = Annotated[float, Field(strict=True)]
RaterName = Annotated[Name, AfterValidator(lambda name: name.strip() or name)]
_PromptText = Annotated[str, Field(max_length=100_000)]
MAX_TRAITS = 32


def normalize_rater_name(rater: str) -> str:
    """Normalize the case, spacing and Unicode form of the name `rater`, to identify the person.

    >>> normalize_rater_name(" ÉMILE  Roy") == normalize_rater_name("e\u0301mile roy")
    True
    """
    folded_name = unicodedata.normalize("NFKC", rater).casefold()
    return " ".join(unicodedata.normalize("NFKC", folded_name).split())


class PromptDescription(RequestBody):
    """What raters are shown about a prompt. An omitted field is taken from its model."""

    question: _PromptText = ""
    passage: _PromptText = ""
    rubric: _PromptText = ""
    scale: Scale | None = None
    """Required while the prompt has no model."""
    traits: dict[Name, Scale] = Field(default_factory=dict, max_length=MAX_TRAITS)


class PolicyKind(StrEnum):
    ENGINE = "engine"
    """The machine score is final, or a rater's if the essay is held. A discrepant audit rating or
    double rating calls an adjudicator."""
    SECOND_READER = "second-reader"
    """One rater and the engine are averaged. A difference above the tolerance needs another."""


class RatingPurpose(StrEnum):
    """Why a rating was made."""

    AUDIT = "audit"
    """The first blind rating of an essay in the random sample. It may decide a review as well."""
    REVIEW = "review"
    """The essay's final score was waiting for it."""
    DOUBLE = "double"
    """The second rating of an essay that was sampled for double rating."""
    APPEAL = "appeal"
    VOLUNTEERED = "volunteered"
    VALIDITY = "validity"
    """A rating of a validity essay. Its rater is never shown this purpose."""


class ReviewCause(StrEnum):
    """Why an essay that had a result was sent to raters."""

    NEAR_CUT = "near_cut"
    """Its candidate's total is near a cut score. Raters are not told."""
    SHARED_TEXT = "shared_text"
    """Its `similar` referral was confirmed. Raters are shown the shared text."""


class ScoringPolicy(RequestBody):
    """How a prompt's final scores are decided, and which of its essays are sampled."""

    policy: PolicyKind = PolicyKind.ENGINE
    tolerance: _StrictFloat | None = Field(default=None, ge=0, le=1e6)
    """The widest gap that calls no adjudicator, in one rater's points. By default one point or one
    step, and under `engine` a fifth of the scale's range if that is more."""
    audit_rate: _StrictFloat | None = Field(default=None, ge=0, le=1)
    """The fraction of essays sampled for the audit. By default, the coordinator's setting."""
    double_rate: _StrictFloat | None = Field(default=None, ge=0, le=1)
    """The fraction of essays rated twice while the prompt has no model. By default 0.2."""
    automatic_codes: tuple[ConditionCode, ...] = ()
    """The codes that the engine may assign without a rater. `blank` is always one."""
    code_scores: dict[ConditionCode, _StrictFloat] = Field(default_factory=dict)
    """The final score for each code. An omitted code gives no score."""
    validity_rate: _StrictFloat | None = Field(default=None, ge=0, le=1)
    """The fraction of a rater's essays that are validity essays, while any is unseen. By default
    0.1."""
    qualification_count: Annotated[int, Field(strict=True)] | None = Field(
        default=None, ge=0, le=100
    )
    """The size of the set of validity essays that a rater must pass first. By default 0."""

    @field_validator("automatic_codes", "code_scores", mode="before")
    @classmethod
    def _replace_null_with_default(cls, value: object, info: ValidationInfo) -> object:
        field = cls.model_fields[str(info.field_name)]
        return field.get_default(call_default_factory=True) if value is None else value


class RatingValues(RequestBody):
    """Either a score with optional trait scores, or a condition code."""

    score: _StrictFloat | None = None
    code: ConditionCode | None = None
    traits: dict[Name, _StrictFloat] = Field(default_factory=dict, max_length=MAX_TRAITS)

    @model_validator(mode="after")
    def _require_score_or_code(self) -> Self:
        if (self.score is None) == (self.code is None):
            raise ValueError("give either a score or a code")
        if self.code and self.traits:
            raise ValueError("a code takes no traits")
        return self


class NewRating(RatingValues):
    """A rating to record. Its scores are on a single rater's scales."""

    rater: RaterName
    note: Note | None = None
    blind: bool = True
    """False if the rater has seen the machine's or another rater's score."""
    scale: Scale | None = None
    """The scale that the rater used. By default, the one that they were last shown."""


class EssayRead(NewRating):
    """A rating with its essay's id. The API's validation errors quote this class's name."""

    id: Name


class AddRatingsRequest(RequestBody):
    reads: list[Any] = Field(json_schema_extra={"items": EssayRead.model_json_schema()})


class SupersededRating(Record):
    score: float | None
    code: ConditionCode | None


class Rating(Record):
    rater: str
    score: float | None
    code: ConditionCode | None = None
    traits: dict[str, float] = Field(default_factory=dict)
    note: str | None = Field(default=None, repr=False)
    purpose: RatingPurpose
    blind: bool
    rated_at: float = Field(alias="at")
    corrected_at: float | None = None
    earlier: tuple[SupersededRating, ...] = ()
    """The values that corrections replaced, in order: at most the first ten."""
    model_version: str
    """Empty if the essay had no model."""
    key_name: str
    """The key that entered it. Only a key of that name, or an admin key, may correct it."""
    seconds: float | None = None
    """The time from claiming the essay to rating it. Null if the rater did not claim it."""
    invalidated_at: float | None = None


class EssayRatings(Record):
    reads: list[Rating]
    audit_probability: float | None
    """The probability with which the essay was sampled for the audit, if it was."""
    invalidated: list[Rating] = Field(default_factory=list)
    """The ratings that were invalidated, which count for nothing."""


class RatingReceipt(Record):
    id: str
    prompt: str
    rater: str
    score: float | None
    code: ConditionCode | None = None
    purpose: RatingPurpose
    blind: bool
    corrected: bool
    status: Status | None
    final_score: float | None
    """This and `status` are null for a `rate` key unless the result is this rating alone."""


class RatingResult(Record):
    id: str | None
    accepted: bool
    error: str | None = None
    read: RatingReceipt | None = None


class RatingResultList(Record):
    results: list[RatingResult]


class ClaimEssayRequest(RequestBody):
    rater: RaterName
    prompt: Name | None = None


class ReleaseEssayRequest(RequestBody):
    rater: RaterName
    id: Name
    reason: Note | None = None


class AssignedEssay(Record):
    """All that a rater is shown: no score, advisory or group, nor why it needs a rating."""

    id: str
    prompt: str
    question: str
    passage: str
    rubric: str
    text: str = Field(repr=False)
    scale: Scale
    traits: dict[str, Scale]
    claimed_until: float | None
    """Null for an essay that is opened again, to correct its rating."""
    excluded_spans: tuple[ExcludedSpan, ...] = Field(default=(), repr=False, exclude_if=not_)
    """What a file reader set aside from `text`. Absent unless the score may depend on it."""
    shared_text: HighlightedText | None = Field(default=None, exclude_if=not_)
    """The text with what it shares with another essay. Absent unless a referral confirmed that."""

    @property
    def source_text(self) -> SourceText:
        return SourceText(self.text, self.excluded_spans)


class RecentRating(Record):
    """A rating as its own rater may see it, which is without its purpose."""

    id: str
    prompt: str
    score: float | None
    code: ConditionCode | None
    traits: dict[str, float]
    note: str | None = Field(repr=False)
    rated_at: float = Field(alias="at")
    corrected_at: float | None


class RecentRatingList(Record):
    reads: list[RecentRating]


class QueueStats(Record):
    prompt: str
    waiting: int
    oldest: float | None
    """When the essay at the head of the queue began to wait."""


class QueueStatsList(Record):
    prompts: list[QueueStats]


class RatedEssay(Record):
    """A row for `corater train`, with scores on the model's scale."""

    id: str
    prompt: str
    text: str = Field(repr=False)
    score: float
    score2: float | None
    purpose: RatingPurpose
    groups: dict[str, str]
    traits: dict[str, float] = Field(default_factory=dict)


class ExportPage(Record):
    essays: list[RatedEssay]
    next: int | None
    """Pass it as `after` to get the next page. It is null on the last page."""
