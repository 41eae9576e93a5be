"""The result of scoring an essay: one record for files, the API and the result stream."""

from enum import StrEnum

from pydantic import Field

from corater.schema.record import Record
from corater.schema.referral import Referral


class Status(StrEnum):
    QUEUED = "queued"
    """Accepted by the service, and not yet scored."""
    SCORED = "scored"
    """Has a `final_score`."""
    NEEDS_REVIEW = "needs_review"
    """Has a `machine_score` that may not be released before a rater scores the essay."""
    UNSCORABLE = "unscorable"
    """The engine gives no score; the advisories say why."""
    FAILED = "failed"
    """Scoring raised an error or killed its worker several times; open to a retry."""
    ERASED = "erased"
    """The text was removed on request or by the retention setting."""


class Advisory(StrEnum):
    """Why an essay is held for a person. The codes are stable."""

    BLANK = "blank"
    TOO_BRIEF = "too_brief"
    TOO_LONG = "too_long"
    NOT_ENGLISH = "not_english"
    GIBBERISH = "gibberish"
    OFF_TOPIC = "off_topic"
    REPETITION = "repetition"
    COPIED = "copied"
    STUFFING = "stuffing"
    UNUSUAL = "unusual"
    UNCERTAIN = "uncertain"
    NON_ANSWER = "non_answer"
    UNCLEAR_TEXT = "unclear_text"
    UNVALIDATED = "unvalidated"


class ConditionCode(StrEnum):
    """What a response gets in place of a score, if it makes no attempt that can be scored."""

    BLANK = "blank"
    NON_ANSWER = "non_answer"
    NOT_ENGLISH = "not_english"
    OFF_TOPIC = "off_topic"
    COPIED = "copied"
    UNREADABLE = "unreadable"


class DecidedBy(StrEnum):
    ENGINE = "engine"
    READER = "reader"
    """A rater, alone or together with the engine or other raters."""
    APPEAL = "appeal"
    OVERRIDE = "override"


class Verdict(Record):
    """The engine's result for one essay. `Outcome` inherits and copies every field."""

    status: Status
    machine_score: float | None = None
    unrounded_score: float | None = None
    final_score: float | None = None
    advisories: tuple[Advisory, ...] = ()
    reason: str | None = None
    p_exact: float | None = None
    """The probability that a rater would give exactly the machine score."""
    traits: dict[str, float] = Field(default_factory=dict)
    """Each trait's score, on its own scale: the machine's, unless raters set the final score."""
    release: str | None = None
    """The release of corater that computed the verdict."""
    condition_code: ConditionCode | None = None
    """Proposed by the engine. In the service it is final once `decided_by` is set."""


class Outcome(Verdict):
    """A verdict, with the essay and the model that it belongs to."""

    id: str
    prompt: str
    model_version: str | None = None
    referrals: tuple[Referral, ...] = ()
    """The service returns them only to API keys that may handle referrals."""
    revision: int | None = None
    """Increases with every change. Only the service sets this and the following fields."""
    sitting: str | None = None
    candidate: str | None = None
    decided_by: DecidedBy | None = None
    """Set once the essay has a final score or a final condition code."""
    appeal_open: bool = False
