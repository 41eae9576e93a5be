"""The interface between the dispatcher and the processes that run the stages."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from corater.schema.stage import Stage
from corater_services.messaging.batch import Batch
from corater_services.schemas.status import StageStatus


@dataclass(frozen=True)
class WorkerDeath:
    """The death of a worker that held a batch, or had just forwarded the batch."""

    batch_id: str
    stage: Stage | None
    """The stage that was running at the time. It is known only for an isolated batch."""


@dataclass(frozen=True)
class TransportState:
    """The workers and queues at the time of one `Transport.poll_state`."""

    stages: dict[Stage, StageStatus]
    running_batch_ids: frozenset[str] = frozenset()
    """The batches that a live worker is processing."""
    deaths: list[WorkerDeath] = field(default_factory=list)
    other_releases: dict[str, int] = field(default_factory=dict)
    """The number of live workers of each other release. They are given no work."""
    was_wiped: bool = False
    """Whether all previously sent batches have been lost."""


class Transport(ABC):
    """Carries batches to the stages and back. Any method may raise while it is down."""

    @abstractmethod
    def start(self, on_report: Callable[[Batch], None]) -> None:
        """Start calling `on_report`, from another thread, with each returned batch."""

    @abstractmethod
    def stop(self) -> None:
        """Stop reporting, and release the transport's threads, processes and connections."""

    @abstractmethod
    def poll_state(self) -> TransportState:
        """Return the current state. Each worker's death is reported once."""

    @abstractmethod
    def get_free_slots(self, *, live: bool) -> dict[Stage, int]:
        """Return how many more `live` (or else bulk) batches each stage can take.

        The limit keeps the queues short.
        """

    @abstractmethod
    def send(self, batch: Batch) -> None:
        """Queue `batch` for its first stage."""

    @abstractmethod
    def list_queued_batch_ids(self) -> set[str]:
        """Return the ids of the batches that the transport still holds."""

    @abstractmethod
    def withdraw_batches(self, batch_ids: Collection[str]) -> set[str]:
        """Remove `batch_ids` from the queues, and return the ids that were removed."""

    def invalidate_model(self, version: str) -> None:  # noqa: B027
        """Upload the model `version` again with its next batch, as a worker could not get it."""

    def schedule_scrub(self) -> None:  # noqa: B027
        """Drop any stored copies of past messages soon, because an essay may have been erased."""
