"""The data of the overview: notifications, the service's status, and a row for each prompt."""

import time
from typing import NamedTuple

from corater.schema.referral import Referral
from corater_services.coordinator.auth import permissions
from corater_services.coordinator.dashboard import notifications
from corater_services.coordinator.dashboard.notifications import Notification
from corater_services.coordinator.dashboard.prompt_rows import PromptRow
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.monitoring.service import MonitoringService
from corater_services.coordinator.ratings.service import RatingService
from corater_services.coordinator.ratings.validity_service import ValidityService
from corater_services.coordinator.referrals.repository import OpenReferralStats
from corater_services.coordinator.referrals.service import ReferralService
from corater_services.coordinator.settings import Settings
from corater_services.coordinator.status.service import StatusService
from corater_services.coordinator.web.navigation import get_home_path
from corater_services.coordinator.webhooks.service import WebhookService
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.status import ServiceStatus

_MAX_FLAG_AGE_SECONDS = 30 * 86_400
"""A flagged rater is listed for this long after their last rating on the prompt."""


class Overview(NamedTuple):
    """The overview's content, before its rows are filtered and sorted."""

    notifications: list[Notification]
    """Severity "bad" first. The list's length does not grow with the number of prompts."""
    status: ServiceStatus
    rows: list[PromptRow]


class OverviewService:
    """Assembles the overview from several domains."""

    def __init__(
        self,
        settings: Settings,
        models: ModelRegistry,
        ratings: RatingService,
        monitoring: MonitoringService,
        referrals: ReferralService,
        webhooks: WebhookService,
        status: StatusService,
        validity: ValidityService,
    ) -> None:
        """Create the service.

        Args:
            settings: Decide the advice on how to start a worker.
            models: Supplies the prompts and their essay counts.
            ratings: Supplies the raters' queues.
            monitoring: Supplies agreement and alarms.
            referrals: Supplies the numbers of open referrals.
            webhooks: Supplies the failing webhooks.
            status: Supplies the backlog and the workers.
            validity: Supplies the prompts that lack validity essays.
        """
        self._settings = settings
        self._models = models
        self._ratings = ratings
        self._monitoring = monitoring
        self._referrals = referrals
        self._webhooks = webhooks
        self._status = status
        self._validity = validity

    def build_overview(self, key: ApiKey) -> Overview:
        """Build the overview of what `key` may see. It reads counts, and no essay."""
        rows, status = self._build_rows(key), self._status.get_status()
        open_referrals = self._summarize_referrals(key)
        webhook_failures = (
            self._webhooks.find_failing_webhooks()
            if permissions.can_view_webhook_failures(key)
            else {}
        )
        all_notifications = [
            *notifications.report_open_referrals(open_referrals),
            *notifications.report_service_problems(status, self._settings),
            *notifications.report_webhook_failures(webhook_failures),
            *notifications.report_alarms(rows),
            *notifications.report_rater_problems(rows),
            *notifications.report_rechecks(rows),
            *notifications.report_undecided_essays(rows),
        ]
        all_notifications.sort(key=lambda notification: notification.severity != "bad")
        return Overview(all_notifications, status, rows)

    def choose_landing_path(self, key: ApiKey) -> str:
        """Choose the first page for a `key` that may not see the overview.

        A monitor or admin key that is limited to some sittings starts on `/sittings`, or on
        `/referrals` if it may see an open welfare referral.
        """
        if home_path := get_home_path(key):
            return home_path
        return "/referrals" if Referral.WELFARE in self._summarize_referrals(key) else "/sittings"

    def _summarize_referrals(self, key: ApiKey) -> dict[Referral, OpenReferralStats]:
        if not permissions.can_view_referrals(key):
            return {}
        return self._referrals.summarize_open_referrals(key)

    def _build_rows(self, key: ApiKey) -> list[PromptRow]:
        quality_reports = {
            (quality.prompt, quality.model_version): quality
            for quality in self._monitoring.list_quality_reports()
        }
        prompts, alarms = self._models.list_prompts(), self._monitoring.list_open_alarms(key)
        queues = {queue.prompt: queue for queue in self._ratings.queue.list_queue_stats(key)}
        flagged_raters = [
            rater
            for rater in self._monitoring.list_raters(key, allow_stale=True)
            if rater.is_flagged and time.time() - rater.last_read_at < _MAX_FLAG_AGE_SECONDS
        ]
        shortages = self._validity.find_shortages(key)
        return [
            PromptRow(
                prompt,
                queues[prompt.name],
                quality_reports.get((prompt.name, prompt.active or "")),
                [alarm for alarm in alarms if alarm.prompt == prompt.name],
                [rater for rater in flagged_raters if rater.prompt == prompt.name],
                shortages.get(prompt.name, 0),
            )
            for prompt in prompts
            if key.can_access_prompt(prompt.name)
        ]
