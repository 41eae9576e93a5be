"""The Prometheus metrics of a scrape. Most are computed from the ledger, and survive restarts."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from corater.schema.outcome import Advisory, Status
from corater_services.coordinator.db import revision_gaps
from corater_services.coordinator.db.database import Database
from corater_services.coordinator.essays import counters
from corater_services.coordinator.essays.counters import CounterKey, CounterKind
from corater_services.coordinator.jobs.process_metrics import ProcessMetrics
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.monitoring import quality_metrics
from corater_services.coordinator.monitoring.service import MonitoringService
from corater_services.coordinator.ratings.service import RatingService
from corater_services.coordinator.referrals.service import ReferralService
from corater_services.coordinator.status.service import StatusService
from corater_services.coordinator.webhooks.service import WebhookService
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.errors import UnavailableError
from corater_services.schemas.status import ServiceStatus


class _EssayMetric(NamedTuple):
    """A metric that reports one kind of the ledger's counters, for each prompt."""

    metric_class: type[GaugeMetricFamily | CounterMetricFamily]
    name: str
    help_text: str
    counter_kind: CounterKind
    extra_labels: tuple[str, ...] = ()
    """The name of the label that follows `prompt`, if the metric has one."""
    label_values: Iterable[str] = ("",)


_VERDICT_STATUSES = (Status.SCORED, Status.NEEDS_REVIEW, Status.UNSCORABLE, Status.FAILED)
_ESSAY_METRICS = (
    _EssayMetric(
        GaugeMetricFamily,
        "corater_essays",
        "Essays by their status now.",
        CounterKind.STATUS,
        ("status",),
        Status,
    ),
    _EssayMetric(CounterMetricFamily, "corater_accepted", "Essays accepted.", CounterKind.ACCEPTED),
    _EssayMetric(
        CounterMetricFamily,
        "corater_judged",
        "Essays by their first verdict.",
        CounterKind.JUDGED,
        ("status",),
        _VERDICT_STATUSES,
    ),
    _EssayMetric(
        CounterMetricFamily,
        "corater_requeued",
        "Rescores, and retries of failures.",
        CounterKind.REQUEUED,
    ),
    _EssayMetric(
        CounterMetricFamily,
        "corater_advisories",
        "Advisories in first verdicts.",
        CounterKind.ADVISORY,
        ("advisory",),
        Advisory,
    ),
)


class _StaticCollector(NamedTuple):
    """Adapts a list of metrics to the collector interface that `generate_latest` takes."""

    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


class MetricsCollector:
    """Gathers the metrics of every domain."""

    def __init__(
        self,
        database: Database,
        models: ModelRegistry,
        ratings: RatingService,
        monitoring: MonitoringService,
        referrals: ReferralService,
        webhooks: WebhookService,
        status: StatusService,
        process_metrics: ProcessMetrics,
    ) -> None:
        """Create the collector.

        Args:
            database: Supplies the essay counters and the number of rewinds.
            models: Supplies the prompts, and the acceptance of their models.
            ratings: Supplies the lengths of the raters' queues.
            monitoring: Supplies agreement and drift.
            referrals: Supplies the number and age of the open referrals.
            webhooks: Supplies the number of failing webhooks.
            status: Supplies the backlog and the workers.
            process_metrics: The metrics that are kept in memory.
        """
        self._database = database
        self._models = models
        self._ratings = ratings
        self._monitoring = monitoring
        self._referrals = referrals
        self._webhooks = webhooks
        self._status = status
        self._process_metrics = process_metrics

    def export_metrics(self, key: ApiKey) -> bytes:
        """Return the samples of the prompts that `key` may see, in Prometheus's text format.

        While the ledger cannot be read, only the metrics that are kept in memory are exported.
        """
        try:
            ledger_metrics = self._collect_ledger_metrics()
        except UnavailableError:
            ledger_metrics = []
        is_ledger_up = bool(ledger_metrics) and self._database.write_failure is None
        metrics = [
            GaugeMetricFamily(
                "corater_ledger_up", "1 while the ledger takes writes.", is_ledger_up
            ),
            *ledger_metrics,
            *self._process_metrics.collect(),
        ]
        for metric in metrics:
            metric.samples = [
                sample
                for sample in metric.samples
                if "prompt" not in sample.labels or key.can_access_prompt(sample.labels["prompt"])
            ]
        return generate_latest(_StaticCollector(metrics))

    def _collect_ledger_metrics(self) -> list[Metric]:
        quality_reports = self._monitoring.list_quality_reports()
        queues = self._ratings.queue.list_queue_stats(None)
        return [
            *_collect_essay_metrics(self._database, self._models),
            *_collect_model_metrics(self._models),
            *_collect_pipeline_metrics(self._status.get_status()),
            _collect_rewind_metric(self._database),
            *self._referrals.collect_metrics(),
            self._webhooks.collect_metric(),
            *quality_metrics.build_quality_metrics(quality_reports, queues, time.time()),
        ]


def _collect_essay_metrics(database: Database, models: ModelRegistry) -> Iterator[Metric]:
    with database.read() as connection:
        totals = Counter(counters.read_counters(connection))
    versions_by_prompt, prompts = models.get_versions_in_use(), models.list_prompt_names()
    for metric_class, name, help_text, counter_kind, extra_labels, label_values in _ESSAY_METRICS:
        metric = metric_class(name, help_text, labels=["prompt", *extra_labels])
        for prompt in prompts:
            for value in map(str, label_values):
                metric.add_metric(
                    [prompt, value], totals[CounterKey(counter_kind, prompt, label=value)]
                )
        yield metric
    score_metric = CounterMetricFamily(
        "corater_scores", "Machine scores given.", labels=["prompt", "model_version", "score"]
    )
    for prompt, versions in versions_by_prompt.items():
        for version in versions:
            for score in models.get_model_info(version).scale.points:
                labels = prompt, version, f"{score:g}"
                score_metric.add_metric(labels, totals[CounterKey(CounterKind.SCORE, *labels)])
    yield score_metric


def _collect_model_metrics(models: ModelRegistry) -> Iterator[Metric]:
    accepted_metric = GaugeMetricFamily(
        "corater_model_accepted",
        "Each prompt's active model: 1 if it passes acceptance, 0 if not.",
        labels=["prompt", "model_version"],
    )
    held_metric = GaugeMetricFamily(
        "corater_model_held",
        "1 if it fails and has not been forced, so that all its scores wait for readers.",
        labels=["prompt", "model_version"],
    )
    held_prompts = models.find_held_prompts()
    for prompt, (active_version, *_) in models.get_versions_in_use().items():
        accepted_metric.add_metric(
            [prompt, active_version], models.get_model_info(active_version).accepted
        )
        held_metric.add_metric([prompt, active_version], prompt in held_prompts)
    yield from (accepted_metric, held_metric)


def _collect_pipeline_metrics(status: ServiceStatus) -> Iterator[Metric]:
    for name, help_text, value in (
        ("backlog", "Essays accepted and not yet judged.", status.backlog),
        ("backlog_age_seconds", "How long the oldest of them has waited.", status.oldest_seconds),
        ("transport_up", "1 while the queues can be reached and written.", status.connected),
    ):
        yield GaugeMetricFamily(f"corater_{name}", help_text, value)
    depth_metric = GaugeMetricFamily(
        "corater_stage_depth", "Batches in its queue.", labels=["stage"]
    )
    worker_metric = GaugeMetricFamily(
        "corater_stage_workers", "Living processes.", labels=["stage"]
    )
    for stage, stage_status in status.stages.items():
        depth_metric.add_metric([stage], stage_status.depth)
        worker_metric.add_metric([stage], stage_status.workers)
    other_release_metric = GaugeMetricFamily(
        "corater_other_release_workers",
        "Living processes of another release, which take no work.",
        labels=["release"],
    )
    for release, worker_count in status.other_releases.items():
        other_release_metric.add_metric([release], worker_count)
    yield from (depth_metric, worker_metric, other_release_metric)


def _collect_rewind_metric(database: Database) -> Metric:
    with database.read() as connection:
        rewind_count = len(revision_gaps.list_rewinds(connection))
    help_text = "Times that the ledger was found to have gone back, or to be a copy."
    return CounterMetricFamily("corater_ledger_rewinds", help_text, rewind_count)
