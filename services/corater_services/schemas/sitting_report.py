"""The response of the route for a sitting's report. It names no candidate, essay or referral."""

from corater.agreement.intervals import Estimate
from corater.agreement.metrics import Agreement
from corater.schema.outcome import ConditionCode, DecidedBy
from corater.schema.record import Record
from corater.schema.scale import Scale
from corater_services.schemas.candidates import CandidateStatus, SittingForm
from corater_services.schemas.raters import RaterStatistics


class HistogramBin(Record):
    low: float
    high: float
    """This and `low` are the bin's extreme values, and are equal if it holds one value."""
    n: int


class Distribution(Record):
    n: int
    mean: float | None
    sd: float | None
    bins: list[HistogramBin]


class GroupSummary(Record):
    """The scores or totals of one group that is large enough to report."""

    column: str
    name: str
    n: int
    mean: float
    smd: float | None
    """The group's mean minus the overall mean, in overall standard deviations."""
    audit_reads: int = 0
    dsm: Estimate | None = None
    """For a prompt: how much more than raters the engine favours the group, on audit ratings."""
    levels: dict[str, int] | None = None
    """For totals: the number of the group's candidates at each level."""


class PromptReport(Record):
    prompt: str
    scale: Scale
    """The scale of most of its essays. Scores on any other scale are omitted."""
    model_versions: list[str]
    essays: int
    undecided: int
    decided_by: dict[DecidedBy, int]
    codes: dict[ConditionCode, int]
    scores: Distribution
    """The final scores, including those given for codes."""
    audit_agreement: Agreement | None
    """The engine with the first rater, on the random audit sample."""
    overall_agreement: Agreement | None
    """The same on every rated essay, including those that were chosen for review."""
    rater_agreement: Agreement | None
    """Two raters with each other, where both were due whatever the first score."""
    groups: list[GroupSummary]


class CandidateReport(Record):
    form: SittingForm
    statuses: dict[CandidateStatus, int]
    totals: Distribution
    levels: dict[str, int]
    """The number of candidates at each level, lowest first."""
    groups: list[GroupSummary]


class SittingStatistics(Record):
    name: str
    opened_at: float
    closed_at: float | None
    essays: int
    undecided: int
    warnings: list[str]
    prompts: list[PromptReport]
    candidates: CandidateReport | None
    """Null if the sitting has no form."""


class SittingReport(SittingStatistics):
    created_at: float
    min_group_size: int
    raters: list[RaterStatistics]
    earlier: SittingStatistics | None
    """The sitting that it is compared with."""
