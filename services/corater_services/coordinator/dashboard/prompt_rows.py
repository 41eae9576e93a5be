"""The overview's table: a row for each prompt, and how the rows are filtered and sorted."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from corater.schema.outcome import Status
from corater_services.schemas.models import PromptInfo
from corater_services.schemas.monitoring import Alarm, DriftStatus, QualityReport, Recheck
from corater_services.schemas.raters import RaterStatistics
from corater_services.schemas.ratings import QueueStats


class SortColumn(StrEnum):
    """The values of the overview's query parameter `sort`."""

    URGENCY = "urgency"
    NAME = "name"
    ESSAY_COUNT = "essays"
    SCORED_COUNT = "scored"
    QUEUED_COUNT = "queued"
    UNSCORED_COUNT = "unscored"
    WAITING_COUNT = "to_read"
    AUDIT_RATING_COUNT = "reads"
    QWK = "qwk"
    BASELINE_QWK = "expected"
    SMD = "smd"


@dataclass(frozen=True)
class PromptRow:
    """One prompt's counts and statistics."""

    prompt: PromptInfo
    queue: QueueStats
    quality: QualityReport | None
    """The active model's quality report, or None if the prompt has no model."""
    alarms: Sequence[Alarm]
    """The open alarms of every model version."""
    flagged_raters: Sequence[RaterStatistics] = ()
    validity_shortage: int = 0
    """How many validity essays are missing for a rater to qualify."""

    @property
    def name(self) -> str:
        return self.prompt.name

    @property
    def state(self) -> str:
        """The drift state, or "held" or "no_model"."""
        if self.alarms:
            return DriftStatus.ALARM
        if self.prompt.held:
            return "held"
        return self.quality.state if self.quality else "no_model"

    @property
    def urgency(self) -> tuple[int, ...]:
        """A sort key: alarms first, then held models, warnings, failures and waiting essays."""
        has_warning = bool(self.flagged_raters or self.validity_shortage or self.rechecks)
        counts = self.failed_count, self.waiting_count
        return bool(self.alarms), self.prompt.held, has_warning, *counts

    @property
    def rechecks(self) -> Sequence[Recheck]:
        return self.quality.rechecks if self.quality else ()

    @property
    def needs_attention(self) -> bool:
        return any(self.urgency)

    @property
    def essay_count(self) -> int:
        """All essays but the erased ones."""
        return self.scored_count + self.queued_count + self.unscored_count

    @property
    def scored_count(self) -> int:
        return self.prompt.essays[Status.SCORED]

    @property
    def queued_count(self) -> int:
        return self.prompt.essays[Status.QUEUED]

    @property
    def unscored_count(self) -> int:
        """Essays that are no longer queued, and have no final score."""
        counts = self.prompt.essays
        return counts[Status.NEEDS_REVIEW] + counts[Status.UNSCORABLE] + self.failed_count

    @property
    def failed_count(self) -> int:
        return self.prompt.essays[Status.FAILED]

    @property
    def erased_count(self) -> int:
        return self.prompt.essays[Status.ERASED]

    @property
    def waiting_count(self) -> int:
        """Essays in the raters' queue."""
        return self.queue.waiting

    @property
    def audit_rating_count(self) -> int:
        return self.quality.reads if self.quality else 0

    @property
    def qwk(self) -> float | None:
        return self.quality.agreement.qwk.value if self.quality else None

    @property
    def baseline_qwk(self) -> float | None:
        """The QWK that cross-validation predicts."""
        return self.quality.baseline.qwk if self.quality else None

    @property
    def smd(self) -> float | None:
        return self.quality.agreement.smd.value if self.quality else None


_SORT_KEYS: Mapping[SortColumn, Callable[[PromptRow], Any]] = frozendict(
    {
        SortColumn.URGENCY: lambda row: row.urgency,
        SortColumn.NAME: lambda row: row.name.casefold(),
        SortColumn.ESSAY_COUNT: lambda row: row.essay_count,
        SortColumn.SCORED_COUNT: lambda row: row.scored_count,
        SortColumn.QUEUED_COUNT: lambda row: row.queued_count,
        SortColumn.UNSCORED_COUNT: lambda row: row.unscored_count,
        SortColumn.WAITING_COUNT: lambda row: row.waiting_count,
        SortColumn.AUDIT_RATING_COUNT: lambda row: row.audit_rating_count,
        SortColumn.QWK: lambda row: row.qwk,
        SortColumn.BASELINE_QWK: lambda row: row.baseline_qwk,
        SortColumn.SMD: lambda row: None if row.smd is None else abs(row.smd),
    }
)
_ASCENDING_BY_DEFAULT = (SortColumn.NAME, SortColumn.QWK, SortColumn.BASELINE_QWK)
"""The columns that sort in ascending order by default, which puts the worst QWK first."""


def filter_rows(
    rows: Iterable[PromptRow], search_text: str, *, attention_only: bool
) -> list[PromptRow]:
    """Return the rows that match the overview's filters.

    Args:
        rows: The rows to select from.
        search_text: What a prompt's name must contain, ignoring case and surrounding spaces.
        attention_only: Whether to keep only the prompts that need attention.
    """
    substring = search_text.strip().casefold()
    matching_rows = [row for row in rows if substring in row.name.casefold()]
    return [row for row in matching_rows if row.needs_attention or not attention_only]


def is_descending(column: SortColumn, *, reverse: bool) -> bool:
    """Return whether `column` sorts in descending order, where `reverse` inverts its default."""
    return (column in _ASCENDING_BY_DEFAULT) == reverse


def sort_rows(rows: Sequence[PromptRow], column: SortColumn, *, reverse: bool) -> list[PromptRow]:
    """Sort `rows` by `column`, with `reverse` against its default order. Missing values go last."""
    sort_key = _SORT_KEYS[column]
    rows_with_value = [row for row in rows if sort_key(row) is not None]
    rows_without_value = [row for row in rows if sort_key(row) is None]
    rows_with_value.sort(key=sort_key, reverse=is_descending(column, reverse=reverse))
    return rows_with_value + rows_without_value
