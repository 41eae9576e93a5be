"""The data of a prompt's page: agreement, drift, alarms and models."""

from dataclasses import dataclass

from corater.drift.causes import DriftCause
from corater_services.coordinator.auth import permissions
from corater_services.coordinator.dashboard.charts import MAX_POINTS, Chart, build_drift_charts
from corater_services.coordinator.dashboard.confusion_matrix import (
    BinnedConfusionMatrix,
    bin_confusion_matrix,
)
from corater_services.coordinator.db.database import Database
from corater_services.coordinator.essays.repository import Essay
from corater_services.coordinator.models.file_service import ModelFileService
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.monitoring.agreement import MIN_AUDIT_RATINGS
from corater_services.coordinator.monitoring.service import MonitoringService
from corater_services.coordinator.prompts.service import PromptService
from corater_services.coordinator.ratings import waiting_essays
from corater_services.coordinator.ratings.service import RatingService
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.models import Activation, ModelInfo, PromptInfo, ShadowComparison
from corater_services.schemas.monitoring import Alarm, DriftHistory, QualityReport
from corater_services.schemas.raters import RaterStatistics
from corater_services.schemas.ratings import ScoringPolicy, normalize_rater_name

_MAX_UNDECIDED_ESSAYS = 10


@dataclass(frozen=True)
class UnmodelledPromptView:
    """The variables of `prompt_unmodelled.html`, for a prompt that has no model."""

    prompt: PromptInfo
    policy: ScoringPolicy
    waiting_count: int
    """The number of essays in the raters' queue."""
    raters: list[RaterStatistics]


@dataclass(frozen=True)
class PromptView:
    """The variables of `prompt.html`, for a prompt under one model version."""

    prompt: PromptInfo
    policy: ScoringPolicy
    quality: QualityReport
    history: DriftHistory
    charts: list[Chart]
    matrix: BinnedConfusionMatrix
    alarms: list[Alarm]
    """The open alarms: of every version on the active model's page, and otherwise of this one."""
    raters: list[RaterStatistics]
    alarm_labels: dict[str, str]
    """What the open alarms' diagnoses say of each rater that they concern, by name."""
    shadow_comparison: ShadowComparison | None
    models: list[ModelInfo]
    activations: list[Activation]
    undecided_essays: list[Essay]
    """The oldest essays that wait for raters. Empty for a key that may not see outcomes."""
    min_audit_ratings: int = MIN_AUDIT_RATINGS


class PromptViewService:
    """Assembles a prompt's page from several domains."""

    def __init__(
        self,
        database: Database,
        models: ModelRegistry,
        model_files: ModelFileService,
        prompts: PromptService,
        ratings: RatingService,
        monitoring: MonitoringService,
    ) -> None:
        """Create the service.

        Args:
            database: Supplies the undecided essays.
            models: Supplies the prompt and its activations.
            model_files: Lists the prompt's models.
            prompts: Compares a shadow model with the active one.
            ratings: Supplies the policy and the raters' queue.
            monitoring: Supplies agreement, drift and alarms.
        """
        self._database = database
        self._models = models
        self._model_files = model_files
        self._prompts = prompts
        self._ratings = ratings
        self._monitoring = monitoring

    def build_view(
        self, key: ApiKey, prompt_name: str, version: str | None, before: int | None
    ) -> PromptView | UnmodelledPromptView:
        """Build a prompt's page.

        Args:
            key: Must have access to the prompt.
            prompt_name: The prompt to show.
            version: The model whose statistics to show, or None for the active one.
            before: The cursor at which the drift charts end, or None for the present.
        """
        key.require_prompt_access(prompt_name)
        prompt = self._models.get_prompt(prompt_name)
        policy = self._ratings.get_policy(key, prompt_name)
        raters = self._monitoring.list_raters(key, prompt_name, allow_stale=True)
        if not (version or prompt.active):
            queues = self._ratings.queue.list_queue_stats(key)
            waiting_count = next(queue.waiting for queue in queues if queue.prompt == prompt_name)
            return UnmodelledPromptView(prompt, policy, waiting_count, raters)

        quality = self._monitoring.get_quality_report(key, prompt_name, version)
        version = quality.model_version
        history = self._monitoring.get_drift_history(key, prompt_name, version, before, MAX_POINTS)
        if version == prompt.active:
            open_alarms = self._monitoring.list_open_alarms(key)
            alarms = [alarm for alarm in open_alarms if alarm.prompt == prompt_name]
        else:
            alarms = quality.alarms
        return PromptView(
            prompt=prompt,
            policy=policy,
            quality=quality,
            history=history,
            charts=build_drift_charts(history, quality.baseline),
            matrix=bin_confusion_matrix(quality.confusion, quality.scale),
            alarms=alarms,
            raters=raters,
            alarm_labels=_label_drifted_raters(quality, raters),
            shadow_comparison=self._find_shadow_comparison(prompt, version),
            models=self._model_files.list_models(key, prompt_name),
            activations=self._models.list_activations(prompt_name),
            undecided_essays=self._list_undecided_essays(key, prompt_name),
        )

    def _find_shadow_comparison(self, prompt: PromptInfo, version: str) -> ShadowComparison | None:
        """Return the comparison for `version`, if it is in shadow or shares essays with a model."""
        comparison = self._prompts.compare_shadow_model(prompt.name, version)
        if version == prompt.active and comparison.against == prompt.shadow:
            return None  # the page links to the shadow model's own page
        return comparison if comparison.essays or comparison.shadow == prompt.shadow else None

    def _list_undecided_essays(self, key: ApiKey, prompt_name: str) -> list[Essay]:
        if not permissions.can_view_outcomes(key):
            return []
        with self._database.read() as connection:
            return waiting_essays.list_held_essays(connection, prompt_name, _MAX_UNDECIDED_ESSAYS)


def _label_drifted_raters(quality: QualityReport, raters: list[RaterStatistics]) -> dict[str, str]:
    diagnoses, labels = quality.diagnoses.values(), {}
    if any(diagnosis.cause is DriftCause.ALL_RATERS for diagnosis in diagnoses):
        labels = {row.rater: "Moved with the rest" for row in raters if row.finding == "in_line"}
    drifted_ids = {
        normalize_rater_name(name)
        for diagnosis in diagnoses
        if diagnosis.cause is DriftCause.SOME_RATERS
        for name in diagnosis.raters
    }
    return labels | {
        row.rater: "Moved" for row in raters if normalize_rater_name(row.rater) in drifted_ids
    }
