"""Metrics that the running coordinator keeps in memory: latency, stage times and retries."""

import time
from collections.abc import Iterable, Iterator

from prometheus_client import Counter, Histogram, Metric, ProcessCollector

from corater.schema.stage import Stage
from corater_services.coordinator.jobs.job_queue import Job, QueuePriority
from corater_services.messaging.batch import Batch

_RETRY_CAUSES = (
    "worker_died",
    "lease_expired",
    "redis_wiped",
    "model_missing",
    "model_unusable",
    "strike",  # a failure that is attributed to the essay
)
_LATENCY_BUCKET_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600)


class ProcessMetrics:
    """Counts since this process started. Every label's series exists from the start, at zero."""

    def __init__(self) -> None:
        latency_histogram = Histogram(
            "corater_latency_seconds",
            "From an essay's being queued to the commit of its verdict.",
            ["priority"],
            buckets=_LATENCY_BUCKET_SECONDS,
            registry=None,
        )
        seconds_counter = _create_counter(
            "stage_seconds", "Time that a stage has spent on essays.", "stage"
        )
        essay_counter = _create_counter(
            "stage_essays", "Essays that a stage has run, retries too.", "stage"
        )
        retry_counter = _create_counter("retries", "Essays dispatched again.", "cause")
        self._collectors = (
            latency_histogram,
            seconds_counter,
            essay_counter,
            retry_counter,
            ProcessCollector(registry=None),
        )
        self._latency_by_priority = {
            priority: latency_histogram.labels(priority.name.lower())
            for priority in (QueuePriority.LIVE, QueuePriority.BULK)
        }
        self._counters_by_stage = {
            stage: (seconds_counter.labels(stage), essay_counter.labels(stage)) for stage in Stage
        }
        self._retries_by_cause = {cause: retry_counter.labels(cause) for cause in _RETRY_CAUSES}

    def observe_latency(self, jobs: Iterable[Job]) -> None:
        """Record the time since each of the completed `jobs` was queued, except shadow jobs."""
        now = time.time()
        for job in jobs:
            if job.priority != QueuePriority.SHADOW:
                self._latency_by_priority[QueuePriority(job.priority)].observe(
                    max(0, now - job.queued_at)
                )

    def observe_stages(self, report: Batch) -> None:
        """Record each stage's time and essay count from `report`, a returned batch."""
        for stage, elapsed_seconds in report.stage_seconds.items():
            seconds_counter, essay_counter = self._counters_by_stage[stage]
            seconds_counter.inc(elapsed_seconds)
            essay_counter.inc(len(report.payloads) + len(report.failures))

    def record_retries(self, cause: str, essay_count: int) -> None:
        """Count `essay_count` essays as dispatched again because of `cause`."""
        self._retries_by_cause[cause].inc(essay_count)

    def collect(self) -> Iterator[Metric]:
        """Yield the metrics, without the `_created` samples that the client library adds."""
        for collector in self._collectors:
            for metric in collector.collect():
                metric.samples = [
                    sample for sample in metric.samples if not sample.name.endswith("_created")
                ]
                yield metric


def _create_counter(name: str, description: str, label: str) -> Counter:
    return Counter(f"corater_{name}", description, [label], registry=None)
