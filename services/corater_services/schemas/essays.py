"""Responses of the routes for outcomes, the feed and the audit log."""

from typing import Any

from pydantic import Field

from corater.schema.outcome import Outcome
from corater.schema.record import Record


class FeedPage(Record):
    results: list[Outcome]
    next: int
    """Pass it as `after` to get the next page."""


class LookupResponse(Record):
    results: list[Outcome]
    missing: list[str]


class QueuedResponse(Record):
    queued: int
    """The number of essays, or of changes to replay, that were queued."""


class AuditEntry(Record):
    """One action in the audit log."""

    number: int
    timestamp: float = Field(alias="at")
    actor: str
    action: str
    prompt: str | None
    essay_id: str | None
    sitting: str | None = None
    """Set only for an action on a whole sitting."""
    detail: dict[str, Any]


class AuditLogPage(Record):
    entries: list[AuditEntry]
    next: int


class OutcomeChange(Record):
    """One revision of an outcome, and its time."""

    timestamp: float = Field(alias="at")
    outcome: Outcome


class EssayHistory(Record):
    changes: list[OutcomeChange]
    trail: list[AuditEntry]
