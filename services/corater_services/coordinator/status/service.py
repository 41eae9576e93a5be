"""The state of the service as a whole: its readiness, its backlog and its workers."""

import time

from corater.schema.stage import Stage
from corater.stages.registry import CORE_STAGES
from corater_services.coordinator.db.database import Database
from corater_services.coordinator.db.leadership import Leadership
from corater_services.coordinator.jobs import job_queue
from corater_services.coordinator.jobs.transport import TransportState
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.pipeline import ScoringPipeline
from corater_services.schemas.errors import StandbyError, UnavailableError
from corater_services.schemas.status import ServiceStatus, StageStatus


class StatusService:
    """Answers the readiness check and the status route."""

    def __init__(
        self,
        database: Database,
        leadership: Leadership,
        models: ModelRegistry,
        pipeline: ScoringPipeline,
    ) -> None:
        """Create the service.

        Args:
            database: Holds the backlog, and knows whether it takes writes.
            leadership: Only the leader is ready.
            models: The models in use decide which stages need workers.
            pipeline: Knows the workers and the depths of their queues.
        """
        self._database = database
        self._leadership = leadership
        self._models = models
        self._pipeline = pipeline

    def require_ready(self) -> None:
        """Raise a 503 error unless essays can be accepted. This makes no query."""
        if failure := self._database.write_failure:
            raise UnavailableError(failure)
        if not self._leadership.is_leader:
            raise StandbyError

    def get_status(self) -> ServiceStatus:
        """Return the backlog's size and age, and the state of the workers."""
        with self._database.read() as connection:
            oldest_queued_at = job_queue.get_oldest_queued_time(connection)
        transport_state = self._pipeline.transport_state
        return ServiceStatus(
            mode="redis" if self._pipeline.uses_redis else "embedded",
            connected=transport_state is not None,
            ledger_up=self._database.write_failure is None,
            other_releases=transport_state.other_releases if transport_state else {},
            backlog=self._database.queued_count,
            oldest_seconds=max(0, time.time() - oldest_queued_at) if oldest_queued_at else 0,
            revision=self._database.read_revision(),
            stages=self._select_stages(transport_state),
        )

    def _select_stages(self, transport_state: TransportState | None) -> dict[Stage, StageStatus]:
        """Keep the stages that a model in use needs, and any other with a worker or a batch."""
        idle_status = StageStatus()
        statuses = transport_state.stages if transport_state else dict.fromkeys(Stage, idle_status)
        required_stages = self._models.get_stages_in_use() or set(CORE_STAGES)
        # Without Redis an optional stage always reports a worker, though it starts only on demand.
        reported_stages = tuple(Stage) if self._pipeline.uses_redis else CORE_STAGES
        return {
            stage: status
            for stage, status in statuses.items()
            if stage in required_stages or (stage in reported_stages and status != idle_status)
        }
