"""The coordinator's wiring: it constructs every service, and starts and stops the threads."""

import logging
from collections.abc import Callable, Sequence
from typing import Self

from corater.schema.referral import HighlightedText, Referral
from corater_services.coordinator.auth.key_service import ApiKeyService
from corater_services.coordinator.auth.session_service import SessionService
from corater_services.coordinator.dashboard.essay_view import EssayViewService
from corater_services.coordinator.dashboard.overview import OverviewService
from corater_services.coordinator.dashboard.prompt_view import PromptViewService
from corater_services.coordinator.db.database import Database, Transaction
from corater_services.coordinator.db.leadership import Leadership
from corater_services.coordinator.erasure.service import ErasureService
from corater_services.coordinator.essays.long_polling import LongPollRegistry
from corater_services.coordinator.essays.repository import Essay
from corater_services.coordinator.essays.service import EssayService
from corater_services.coordinator.explanations.service import ExplanationService
from corater_services.coordinator.models import startup
from corater_services.coordinator.models.file_service import ModelFileService
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.monitoring.service import MonitoringService
from corater_services.coordinator.periodic_thread import PeriodicThread
from corater_services.coordinator.pipeline import ScoringPipeline
from corater_services.coordinator.prompts.service import PromptService
from corater_services.coordinator.ratings import queue_repository
from corater_services.coordinator.ratings.review_requests import send_to_raters
from corater_services.coordinator.ratings.service import RatingService
from corater_services.coordinator.ratings.validity_service import ValidityService
from corater_services.coordinator.referrals.service import ReferralService
from corater_services.coordinator.settings import Settings
from corater_services.coordinator.sittings.candidate_service import CandidateService
from corater_services.coordinator.sittings.closing import SittingCloser
from corater_services.coordinator.sittings.report_service import SittingReportService
from corater_services.coordinator.sittings.service import SittingService
from corater_services.coordinator.status.metrics import MetricsCollector
from corater_services.coordinator.status.service import StatusService
from corater_services.coordinator.submission.rescoring import RescoringService
from corater_services.coordinator.submission.service import SubmissionService
from corater_services.coordinator.webhooks.service import WebhookService
from corater_services.logs import log_event
from corater_services.messaging.redis_url import RedisAddress
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.errors import UnavailableError
from corater_services.schemas.ratings import ReviewCause

_DRAIN_TIMEOUT_SECONDS = 5

logger = logging.getLogger(__name__)


class Coordinator:
    """The container of the services. Only `app` and `server` use it: routes get injected services.

    Entering the context starts the coordinator, which is a standby until it acquires leadership of
    the ledger.
    """

    def __init__(self, settings: Settings) -> None:
        """Construct the services that `settings` configure, without starting any."""
        # Validate the settings first, so that an error leaves no state directory or database.
        redis_url, model_directory = settings.redis_url, settings.models
        self._redis_address = RedisAddress.from_url(redis_url) if redis_url else None
        self._startup_models = (
            startup.load_model_directory(model_directory) if model_directory else {}
        )
        referral_checks = settings.load_referral_checks()
        settings.state_dir.mkdir(0o700, parents=True, exist_ok=True)
        self._threads: list[PeriodicThread] = []

        self.settings = settings
        self.database = database = Database(settings.ledger_url)
        database.commit_listeners.append(self._on_commit)
        self.leadership = Leadership(database, self._start_leading, self._stop_leading)
        self.keys = ApiKeyService(database, queue_repository.release_claims)
        self.sessions = SessionService(database, self.keys, queue_repository.release_claims)
        self.long_polls = LongPollRegistry()
        self.essays = EssayService(database, self.long_polls)
        self.models = models = ModelRegistry(database)
        self.model_files = ModelFileService(models)
        self.monitoring = MonitoringService(database, models)
        self.ratings = RatingService(
            database,
            models,
            self.monitoring.monitors,
            settings.audit_rate,
            self._highlight_shared_text,
        )
        self.referrals = ReferralService(database, models, referral_checks, self._request_reviews)

        score_service, referral_checker = self.ratings.scores, self.referrals.checker
        self.submissions = SubmissionService(database, score_service, settings.max_backlog)
        self.pipeline = ScoringPipeline(
            settings,
            self._redis_address,
            database,
            models,
            score_service,
            self.submissions,
            referral_checks,
        )
        withdraw_jobs = self.pipeline.withdraw_jobs
        self.rescoring = RescoringService(
            database, models, score_service, withdraw_jobs, settings.max_backlog
        )
        self.erasure = ErasureService(
            database,
            score_service,
            withdraw_jobs,
            referral_checker.remove_fingerprints,
            settings.retention_days,
        )
        self.validity = ValidityService(database, models, self.erasure.scrub_database)
        self.sittings = SittingService(database, models)
        self.candidates = CandidateService(database, models, score_service)
        self.sitting_closer = SittingCloser(
            database,
            score_service,
            withdraw_jobs,
            referral_checker.finish_pending_checks,
            self.candidates.apply_margin,
        )
        self.sitting_reports = SittingReportService(
            database, models, self.candidates, self.monitoring.raters
        )
        self.webhooks = WebhookService(database)
        self.explanations = ExplanationService(self.essays, models)
        self.prompts = PromptService(database, models, self.ratings, self.rescoring, self.sittings)

        self.status = StatusService(database, self.leadership, models, self.pipeline)
        self.metrics = MetricsCollector(
            database,
            models,
            self.ratings,
            self.monitoring,
            self.referrals,
            self.webhooks,
            self.status,
            self.pipeline.metrics,
        )
        self.overview = OverviewService(
            settings,
            models,
            self.ratings,
            self.monitoring,
            self.referrals,
            self.webhooks,
            self.status,
            self.validity,
        )
        self.prompt_view = PromptViewService(
            database, models, self.model_files, self.prompts, self.ratings, self.monitoring
        )
        self.essay_view = EssayViewService(
            database, self.essays, self.explanations, models, self.ratings, self.referrals
        )

    def __enter__(self) -> Self:
        try:
            self._poll_leadership()
        except UnavailableError as error:  # the database may still be starting
            log_event(logger, "ledger.awaited", logging.WARNING, error=error)
        except BaseException:
            self.__exit__()
            raise
        if not self.leadership.is_leader:
            log_event(logger, "coordinator.standby")
        self._threads = [
            PeriodicThread("ledger", self._poll_leadership, interval_seconds=1),
            PeriodicThread(
                "housekeeping",
                self._wrap_leader_task(self.erasure.run_housekeeping),
                interval_seconds=1,
            ),
            PeriodicThread(
                "referrals",
                self._wrap_leader_task(self.referrals.checker.run_pending_checks),
                interval_seconds=0.25,
            ),
            PeriodicThread(
                "margins", self._wrap_leader_task(self.candidates.apply_margins), interval_seconds=1
            ),
            PeriodicThread(
                "closings",
                self._wrap_leader_task(self.sitting_closer.resume_closings),
                interval_seconds=5,
            ),
            PeriodicThread("webhooks", self.webhooks.ensure_senders, interval_seconds=0.5),
            PeriodicThread(
                "hand-over",
                self._wrap_leader_task(self.rescoring.backfill_unscored_essays),
                interval_seconds=5,
            ),
        ]
        return self

    def __exit__(self, *_: object) -> None:
        for thread in self._threads:
            thread.stop()
        self.leadership.resign(_DRAIN_TIMEOUT_SECONDS)
        self.database.close()

    @property
    def services(self) -> dict[type, object]:
        """The public attributes, keyed by class for dependency injection into routes."""
        return {type(value): value for name, value in vars(self).items() if name[0] != "_"}

    def _highlight_shared_text(self, key: ApiKey, essay: Essay) -> HighlightedText | None:
        for referral in self.referrals.list_for_essay(key, essay):
            if referral.kind is Referral.SIMILAR:
                return self.referrals.get_referral_detail(key, referral.id).essay
        return None

    def _request_reviews(self, tx: Transaction, essays: Sequence[Essay], actor: str) -> None:
        send_to_raters(tx, self.ratings.scores, essays, ReviewCause.SHARED_TEXT, actor=actor)

    def _poll_leadership(self) -> None:
        if self.leadership.poll():
            self.long_polls.notify_all()
            backlog = self.database.queued_count
            log_event(logger, "coordinator.leading", backlog=backlog, redis=self._redis_address)

    def _start_leading(self) -> None:
        """Clear the caches, since another leader may have changed the ledger, and start work."""
        settings = self.settings
        self.models.clear_cache()
        self.keys.install_startup_keys(
            settings.admin_key, settings.monitor_key, settings.admin_key_file
        )
        force_reason = settings.reason if settings.force else None
        startup.install_models(self.models, self._startup_models, force_reason)
        self._startup_models = {}
        self.monitoring.clear_cache()
        self.referrals.checker.clear_cache()
        self.pipeline.start()
        self.webhooks.start()

    def _stop_leading(self, drain_timeout_seconds: float) -> None:
        self.pipeline.stop(drain_timeout_seconds)
        self.webhooks.stop()

    def _wrap_leader_task(self, task: Callable[[], None]) -> Callable[[], None]:
        def run_if_leader() -> None:
            if self.leadership.is_leader:
                task()

        return run_if_leader

    def _on_commit(self, tx: Transaction) -> None:
        self.pipeline.on_commit(tx)
        if tx.changed_essay_prompts:
            self.long_polls.notify(tx.changed_essay_prompts)
