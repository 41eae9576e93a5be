"""The response of the status route."""

from typing import Literal

from pydantic import Field

from corater.schema.record import Record
from corater.schema.stage import Stage


class StageStatus(Record):
    workers: int = 0
    depth: int = 0
    """The number of batches in the stage's queues."""


class ServiceStatus(Record):
    mode: Literal["embedded", "redis"]
    connected: bool
    """Whether the dispatcher can reach the workers' queues."""
    ledger_up: bool = True
    """False while the ledger does not accept writes."""
    other_releases: dict[str, int] = Field(default_factory=dict)
    """The number of live worker processes of each other release. They are given no work."""
    backlog: int
    oldest_seconds: float
    """How long the oldest queued essay has waited."""
    revision: int
    stages: dict[Stage, StageStatus]
    """The stages that a model in use lists, and any other that has a worker or a batch."""
