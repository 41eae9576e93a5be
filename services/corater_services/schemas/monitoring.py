"""Requests and responses of the routes for agreement, drift and alarms."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from corater.agreement.groups import GroupAgreement
from corater.agreement.metrics import Agreement, ConfusionCell
from corater.drift.causes import Diagnosis
from corater.drift.cusum import DriftKind
from corater.drift.raters import RaterSeverity
from corater.schema.record import Record
from corater.schema.scale import Scale
from corater_services.schemas.common import Note, RequestBody


class DriftStatus(StrEnum):
    TOO_FEW_READS = "too_few_reads"
    HEALTHY = "healthy"
    ALARM = "alarm"
    RECHECKING = "rechecking"
    """An alarm was acknowledged, and its test has yet to show that the drift has stopped."""


class Alarm(Record):
    id: int
    prompt: str
    model_version: str
    kind: DriftKind
    detail: str
    """What changed. For bias and agreement also the likely cause, updated while it is open."""
    raised_at: float
    reads: int
    essays: int
    acknowledged_at: float | None
    acknowledged_by: str | None
    note: str | None


class AlarmList(Record):
    alarms: list[Alarm]


class AcknowledgeAlarmRequest(RequestBody):
    note: Note | None = None


class DriftPoint(Record):
    """The monitoring state of a prompt and model version at one time."""

    timestamp: float = Field(default=0, alias="at")
    essays: int = 0
    reads: int = 0
    qwk: float | None = None
    smd: float | None = None
    """This and `qwk` cover all the audit ratings so far."""
    evidence: dict[DriftKind, float] = Field(default_factory=lambda: dict.fromkeys(DriftKind, 0.0))
    """As a fraction of each kind's threshold: 1 raises an alarm."""


class DriftHistory(Record):
    prompt: str
    model_version: str
    points: list[DriftPoint]
    """Oldest first, and ending with the present unless `before` was given."""
    before: int | None
    """Pass it as `before` to get the earlier points."""
    alarms: list[Alarm]
    """The alarms of every model version, acknowledged or not, newest first."""


class BaselineAgreement(Record):
    """The agreement with a single rater that cross-validation predicts."""

    n: int
    qwk: float | None
    smd: float | None


class RecentAgreement(Record):
    """The audit ratings since the point that an alarm identifies."""

    since: Literal["rise", "acknowledgement"]
    """When the evidence for an open alarm began to rise, or else the last acknowledgement."""
    reads: int
    smd: float | None


class Recheck(Record):
    """A drift test that was restarted. It passes with enough observations and little evidence."""

    kind: DriftKind
    seen: int
    needed: int
    """This and `seen` count audit ratings, or essays if `kind` is `population`."""


class QualityReport(Record):
    prompt: str
    model_version: str
    state: DriftStatus
    essays: int
    """The essays whose first verdict was this model's. The audit is sampled from these."""
    scores: int
    """The number of machine scores that it has given, including rescores."""
    drawn: int
    """The number of essays sampled for the audit."""
    reads: int
    """The number of audit ratings that count toward agreement."""
    last_read_at: float | None
    scale: Scale
    baseline: BaselineAgreement
    agreement: Agreement
    confusion: tuple[ConfusionCell, ...]
    groups: dict[str, list[GroupAgreement]]
    recent: RecentAgreement | None
    raters: list[RaterSeverity]
    """Estimated from the recent ratings, or from all if there has been no alarm."""
    evidence: dict[DriftKind, float]
    alarms: list[Alarm]
    """The alarms that are not yet acknowledged."""
    diagnoses: dict[DriftKind, Diagnosis]
    """The diagnoses of the open bias and agreement alarms."""
    rechecks: list[Recheck]
