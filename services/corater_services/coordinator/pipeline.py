"""The scoring pipeline that the leading coordinator runs: the dispatcher and the Redis streams."""

from collections.abc import Collection

from corater.schema.referral import Checks
from corater_services.coordinator.db.database import Database, Transaction
from corater_services.coordinator.jobs.dispatcher import Dispatcher
from corater_services.coordinator.jobs.process_metrics import ProcessMetrics
from corater_services.coordinator.jobs.transport import Transport, TransportState
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.ratings.score_service import ScoreService
from corater_services.coordinator.settings import Settings
from corater_services.coordinator.submission.service import SubmissionService
from corater_services.messaging.redis_url import RedisAddress
from corater_services.schemas.errors import ConflictError
lazy from corater_services.coordinator.jobs.celery_transport import CeleryTransport
lazy from corater_services.coordinator.jobs.embedded_transport import EmbeddedTransport
lazy from corater_services.coordinator.submission.redis_streams import RedisStreams


class ScoringPipeline:
    """Owns the dispatcher and the Redis streams, which exist only while the coordinator leads.

    Attributes:
        dispatcher: The running dispatcher, or None on a standby.
        metrics: The latencies, stage times and retries that this process has observed.
    """

    def __init__(
        self,
        settings: Settings,
        redis_address: RedisAddress | None,
        database: Database,
        models: ModelRegistry,
        score_service: ScoreService,
        submissions: SubmissionService,
        referral_checks: Checks,
    ) -> None:
        """Create a stopped pipeline.

        Args:
            settings: Gives the lease time, the batch size and the result stream's length.
            redis_address: The Redis of the workers and streams, or None to run the stages in child
                processes.
            database: Holds the job queue.
            models: Supplies the model files for the workers.
            score_service: Applies each prompt's policy to the verdicts.
            submissions: Accepts the essays that arrive on the Redis stream.
            referral_checks: The referral checks that the workers run.
        """
        self._settings = settings
        self._redis_address = redis_address
        self._database = database
        self._models = models
        self._score_service = score_service
        self._submissions = submissions
        self._referral_checks = referral_checks
        self._streams: RedisStreams | None = None
        self.dispatcher: Dispatcher | None = None
        self.metrics = ProcessMetrics()

    @property
    def uses_redis(self) -> bool:
        return self._redis_address is not None

    @property
    def transport_state(self) -> TransportState | None:
        """The latest state of the queues and workers, or None while they cannot be reached."""
        dispatcher = self.dispatcher
        return dispatcher.transport_state if dispatcher else None

    def start(self) -> None:
        """Start dispatching jobs and, with Redis, serving the submission and result streams."""
        self.dispatcher = Dispatcher(
            self._database,
            self._create_transport(),
            self._models,
            self._score_service,
            self.metrics,
            self._settings,
            self._referral_checks,
        )
        if self._redis_address:
            max_length = self._settings.result_stream_length
            self._streams = RedisStreams(
                self._redis_address, self._database, self._submissions, max_length
            )

    def stop(self, drain_timeout_seconds: float) -> None:
        """Wait up to `drain_timeout_seconds` for the batches in progress, and then stop."""
        if self.dispatcher:
            self.dispatcher.drain(drain_timeout_seconds)
        if self._streams:
            self._streams.stop()
        if self.dispatcher:
            self.dispatcher.stop()
        self._streams = self.dispatcher = None

    def on_commit(self, tx: Transaction) -> None:
        """Wake the dispatcher if `tx` added jobs, and the result stream if it changed outcomes."""
        if tx.has_new_jobs and (dispatcher := self.dispatcher):
            dispatcher.notify_new_jobs()
        if tx.changed_essay_prompts and (streams := self._streams):
            streams.notify_changes()

    def withdraw_jobs(self, job_ids: Collection[int]) -> None:
        """Remove the essay texts of the closed jobs `job_ids` from the workers' queues."""
        if dispatcher := self.dispatcher:
            dispatcher.withdraw_jobs(job_ids)

    def replay_results(self, after: int) -> int:
        """Publish every change after the revision `after` again, and return how many there are."""
        if (streams := self._streams) is None:
            raise ConflictError("There is no result stream without Redis. Read the feed instead.")
        return streams.replay_changes(after)

    def _create_transport(self) -> Transport:
        if self._redis_address:
            return CeleryTransport(
                self._redis_address, self._database.ledger_id, self._models.get_model_bytes
            )
        return EmbeddedTransport(self._models.get_model_bytes)
