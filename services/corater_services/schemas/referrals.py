"""Requests and responses of the routes for referrals."""

from corater.schema.record import Record
from corater.schema.referral import HighlightedText, Referral
from corater_services.schemas.common import Name, Note, Reason, RequestBody


class ReferralInfo(Record):
    id: int
    essay_id: str
    kind: Referral
    prompt: str
    sitting: str | None
    candidate: str | None
    raised_at: float
    raised_by: str | None
    """A rater's key, or null for the engine."""
    reason: str | None
    """The rater's reason."""
    group: int | None
    """For `similar`: essays that share text with each other have the same number here."""
    other_essay_id: str | None
    """The essay that it shares most text with. Null if that is a training essay, or is erased."""
    share: float | None
    """The fraction of the later essay's text that is shared."""
    resolved_at: float | None
    resolved_by: str | None
    note: str | None
    confirmed: bool = False
    """Whether it was resolved as copying."""


class ReferralList(Record):
    results: list[ReferralInfo]
    next: int | None
    """The `after` of the next page, if there may be one."""


class ReferralDetail(ReferralInfo):
    essay: HighlightedText
    other_essay: HighlightedText | None = None
    training_essay: int | None = None
    """The 1-based index of the model's training essay that it shares most text with."""


class CreateReferralRequest(RequestBody):
    essay_id: Name
    kind: Referral = Referral.WELFARE
    reason: Note | None = None


class CreateReferralResponse(Record):
    """An acknowledgement, which does not reveal whether the essay already had a referral."""

    essay_id: str
    kind: Referral


class ResolveReferralRequest(RequestBody):
    note: Reason
    whole_group: bool = False
    """Also resolve the other open referrals of its group."""
    confirmed: bool = False
    """For `similar`: the text was copied, so raters must score the essay with that text marked."""
