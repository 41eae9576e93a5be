"""The thread that sends jobs to the stages in leased batches, and records the results.

A report is a batch that the stages have returned, with its verdicts or errors.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Collection

from corater.schema.payload import Payload
from corater.schema.referral import Checks
from corater.schema.stage import Stage
from corater.stages.registry import CORE_STAGES
from corater_services.coordinator.db.database import Database
from corater_services.coordinator.jobs import job_queue, result_recorder
from corater_services.coordinator.jobs.job_prefetcher import JobPrefetcher
from corater_services.coordinator.jobs.job_queue import Job, QueuePriority
from corater_services.coordinator.jobs.process_metrics import ProcessMetrics
from corater_services.coordinator.jobs.result_recorder import WorkerResult
from corater_services.coordinator.jobs.scheduler import (
    MAX_BATCH_BYTES,
    Lease,
    Scheduler,
    VersionFilter,
)
from corater_services.coordinator.jobs.transport import Transport, TransportState
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.periodic_thread import PeriodicThread
from corater_services.coordinator.ratings.score_service import ScoreService
from corater_services.coordinator.settings import Settings
from corater_services.logs import log_event
from corater_services.messaging.batch import Batch
from corater_services.schemas.errors import UnavailableError

_MAX_OPTIONAL_STAGE_BATCH_BYTES = 15_000
"""The limit on the text in a batch for an optional stage, which may be a hundred times slower."""
_MODEL_MISSING_DELAY_SECONDS = 0.25
_COALESCE_SECONDS, _COALESCE_ESSAYS = 0.5, 150
"""Bulk reports wait for this long, or for this many essays, to share one transaction."""
_MAX_REPORTS_PER_TRANSACTION = 64
_DRAIN_POLL_SECONDS = 0.02
_PROBE_TEXT = (
    "Some people think that school should start later in the day. I agree, for two reasons.\n\n"
    "First, students who sleep well remember more of what they are taught. Second, the roads are "
    "safer when it is light. However, a later start would leave less time for sport, so schools "
    "should ask families before they decide."
)

logger = logging.getLogger(__name__)


class Dispatcher:
    """Dispatches jobs in a dedicated thread. Other threads may call the public methods."""

    def __init__(
        self,
        database: Database,
        transport: Transport,
        models: ModelRegistry,
        score_service: ScoreService,
        process_metrics: ProcessMetrics,
        settings: Settings,
        checks: Checks,
    ) -> None:
        """Start the transport and the thread.

        Args:
            database: Holds the jobs, and receives the verdicts.
            transport: Carries batches to the stages and back.
            models: Gives each model's stages.
            score_service: Applies the scoring policies to verdicts.
            process_metrics: Receives latencies, stage times and retries.
            settings: Gives `lease_seconds` and `batch_size`.
            checks: The referral checks that the workers run.
        """
        self._database, self._transport, self._models = database, transport, models
        self._score_service, self._metrics = score_service, process_metrics
        self._lease_seconds, self._checks = settings.lease_seconds, checks
        self._scheduler = Scheduler(
            settings.lease_seconds, settings.batch_size, self._get_max_batch_bytes
        )
        self._prefetcher = JobPrefetcher(database, models)
        self._reports: deque[Batch] = deque()
        self._coalesce_deadline: float | None = None
        self._cancellations: deque[Collection[int]] = deque()
        self._in_flight_cancelled_ids: set[int] = set()
        """Ids of cancelled jobs whose batch a worker held, and may still forward to a queue."""
        self._wakeup = threading.Event()
        self._last_check_time = -float("inf")
        self._is_draining = False
        self.transport_state: TransportState | None = None
        """The latest state of the transport, or None while it is down."""
        transport.start(self._on_report)
        self._wakeup.set()
        self._thread = PeriodicThread("dispatch", self._run_once, wake=self._wakeup.set)

    def notify_new_jobs(self) -> None:
        """Wake the thread, because jobs have been committed."""
        self._prefetcher.notify_new_jobs()
        self._wakeup.set()

    def withdraw_jobs(self, job_ids: Collection[int]) -> None:
        """Schedule the removal of the cancelled `job_ids` from the transport's queues."""
        self._cancellations.append(set(job_ids))
        self._wakeup.set()

    def drain(self, timeout_seconds: float) -> None:
        """Stop sending, and wait up to `timeout_seconds` for the batches in flight."""
        self._is_draining = True
        deadline = time.monotonic() + timeout_seconds
        while self._is_report_expected() and time.monotonic() < deadline:
            time.sleep(_DRAIN_POLL_SECONDS)

    def stop(self) -> None:
        """Stop the thread, and then the transport. The jobs in flight stay open in the ledger."""
        self._thread.stop()
        self._transport.stop()

    def _is_report_expected(self) -> bool:
        """Return whether a batch is in flight whose stages all have workers."""
        state = self.transport_state
        return state is not None and any(
            all(state.stages[stage].workers for stage in self._get_stages(lease.model_version))
            for lease in [*self._scheduler.leases.values()]
        )

    def _on_report(self, report: Batch) -> None:
        if self._scheduler.has_issued(report.id):
            self._reports.append(report)
            self._wakeup.set()

    def _run_once(self) -> None:
        # Leases are checked every second, or twice per lease if that is more often.
        next_check_time = self._last_check_time + min(1, self._lease_seconds / 2)
        wake_time = min(next_check_time, self._coalesce_deadline or float("inf"))
        self._wakeup.wait(max(0, wake_time - time.monotonic()))
        self._wakeup.clear()
        self._process_reports()
        try:
            if self.transport_state is None or time.monotonic() >= next_check_time:
                self._check_leases()
            self._withdraw_cancelled_jobs()
            if not self._is_draining:
                self._send_probes()
                for priority in QueuePriority:
                    self._send_ready_jobs(priority)
        except UnavailableError:
            raise  # the database is down, not the transport
        except Exception:
            self.transport_state = None
            for lease in self._scheduler.leases.values():
                lease.was_in_outage = True
            raise

    # Sending batches

    def _send_ready_jobs(self, priority: QueuePriority) -> None:
        self._prefetch_jobs(priority)
        if self._scheduler.count_ready_jobs(priority, time.monotonic()):
            free_slots = self._transport.get_free_slots(live=priority is QueuePriority.LIVE)
            has_capacity = self._build_capacity_filter(free_slots)
            while lease := self._scheduler.create_lease(priority, time.monotonic(), has_capacity):
                self._send_batch(lease, free_slots)
                self._prefetch_jobs(priority)

    def _prefetch_jobs(self, priority: QueuePriority) -> None:
        # Jobs of a model that is paused briefly for a new upload count as ready. Jobs of a model
        # that is paused as unusable do not, so prefetching continues past them.
        ready_by_time = time.monotonic() + _MODEL_MISSING_DELAY_SECONDS

        def count_ready_jobs(versions: Collection[str]) -> int:
            return self._scheduler.count_ready_jobs(priority, ready_by_time, versions.__contains__)

        for jobs in self._prefetcher.iter_windows(priority, count_ready_jobs):
            self._scheduler.add_jobs(jobs)

    def _send_probes(self) -> None:
        if self._scheduler.has_suspects():
            free_slots = self._transport.get_free_slots(live=True)
            has_capacity = self._build_capacity_filter(free_slots)
            while lease := self._scheduler.create_probe_lease(time.monotonic(), has_capacity):
                self._send_batch(lease, free_slots)

    def _build_capacity_filter(self, free_slots: dict[Stage, int]) -> VersionFilter:
        """Build a filter that accepts a model version if all its stages have `free_slots`."""
        return lambda version: all(free_slots[stage] > 0 for stage in self._get_stages(version))

    def _get_max_batch_bytes(self, version: str) -> int:
        has_only_core_stages = set(self._get_stages(version)) <= set(CORE_STAGES)
        return MAX_BATCH_BYTES if has_only_core_stages else _MAX_OPTIONAL_STAGE_BATCH_BYTES

    def _get_stages(self, version: str) -> tuple[Stage, ...]:
        return self._models.get_model_info(version).stages

    def _send_batch(self, lease: Lease, free_slots: dict[Stage, int]) -> None:
        """Send the batch of `lease` and decrement `free_slots`, unless all its jobs have closed."""
        try:
            payloads, fingerprints = self._load_payloads(lease)
            if payloads:
                batch = Batch(
                    id=lease.batch_id,
                    model_version=lease.model_version,
                    stages=self._get_stages(lease.model_version),
                    is_live=lease.priority is QueuePriority.LIVE,
                    is_isolated=lease.is_isolated,
                    checks=self._checks,
                    payloads=payloads,
                    fingerprints=fingerprints,
                )
                self._transport.send(batch)
                for stage in batch.stages:
                    free_slots[stage] -= 1
            else:
                del self._scheduler.leases[lease.batch_id]
        except Exception:
            self._scheduler.requeue_lease(lease)
            raise

    def _load_payloads(self, lease: Lease) -> tuple[list[Payload], dict[str, str]]:
        """Return the payloads and fingerprints of `lease`, and remove its closed jobs."""
        if lease.suspects:
            prompt = self._models.get_model_info(lease.model_version).prompts[0]
            return [Payload(id="0", prompt=prompt, text=_PROBE_TEXT)], {}
        with self._database.read() as connection:
            contents = job_queue.fetch_contents(connection, [job.job_id for job in lease.jobs])
        lease.jobs = [job for job in lease.jobs if job.job_id in contents]
        payloads = [
            Payload(
                id=str(job_id),
                prompt=content.prompt,
                text=content.text,
                excluded_spans=content.text.excluded_spans,
            )
            for job_id, content in contents.items()
        ]
        fingerprints = {
            str(job_id): result_recorder.compute_fingerprint(content.digest, lease.model_version)
            for job_id, content in contents.items()
        }
        return payloads, fingerprints

    def _withdraw_cancelled_jobs(self) -> None:
        while self._cancellations:
            job_ids = self._cancellations[0]  # removed last, so that an error causes a retry
            if leases := self._scheduler.find_leases(job_ids):
                batch_ids = {lease.batch_id for lease in leases}
                for batch_id in self._transport.withdraw_batches(batch_ids):
                    self._scheduler.requeue_lease(self._scheduler.leases[batch_id])
                if self._scheduler.find_leases(job_ids):
                    self._in_flight_cancelled_ids.update(job_ids)
            self._transport.schedule_scrub()
            self._cancellations.popleft()

    # Handling reports and lost batches

    def _process_reports(self) -> None:
        if not self._reports or self._should_wait_for_reports():
            return
        self._coalesce_deadline = None
        report_count = min(len(self._reports), _MAX_REPORTS_PER_TRANSACTION)
        reports = [self._reports.popleft() for _ in range(report_count)]
        if self._reports:
            self._wakeup.set()
        try:
            completed_jobs, retryable_jobs = self._record_reports(reports)
        except UnavailableError:
            self._reports.extendleft(reversed(reports))
            raise
        # On any other error the leases expire, and the jobs are sent again in isolated batches.
        self._scheduler.add_jobs(retryable_jobs, isolated=True, at_front=True)
        self._metrics.observe_latency(completed_jobs)
        completed_job_ids = {job.job_id for job in completed_jobs}
        for report in reports:
            self._metrics.observe_stages(report)
            if lease := self._scheduler.leases.pop(report.id, None):
                self._finish_lease(lease, report, completed_job_ids)

    def _should_wait_for_reports(self) -> bool:
        """Return whether to delay the pending bulk reports, so that more share a transaction."""
        reports, now = [*self._reports], time.monotonic()
        self._coalesce_deadline = self._coalesce_deadline or now + _COALESCE_SECONDS
        return (
            now < self._coalesce_deadline
            and len(reports) < len(self._scheduler.leases)
            and sum(len(report.payloads) for report in reports) < _COALESCE_ESSAYS
            and not any(report.is_live or report.model_error for report in reports)
        )

    def _record_reports(self, reports: list[Batch]) -> tuple[list[Job], list[Job]]:
        """Commit verdicts and failures. Return the completed jobs and the jobs to retry.

        A job's first verdict counts, even if its lease has expired.
        """
        results: dict[int, WorkerResult] = {}
        causes: dict[int, str] = {}
        for report in reports:
            for payload in report.payloads:
                if payload.verdict and (fingerprint := report.fingerprints.get(payload.id)):
                    result = WorkerResult(
                        payload.verdict, payload.indicators, fingerprint, payload.referrals
                    )
                    results.setdefault(int(payload.id), result)
            # A probe that succeeded shows that its suspects caused their own errors.
            if report.payloads and (lease := self._scheduler.leases.get(report.id)):
                causes |= {job.job_id: cause for job, cause in lease.suspects.items()}
        with self._database.write() as tx:
            completed_jobs = result_recorder.record_results(tx, results, self._score_service)
            retryable_jobs = (
                result_recorder.record_failures(tx, causes, self._score_service) if causes else []
            )
        self._metrics.record_retries("strike", len(retryable_jobs))
        return completed_jobs, retryable_jobs

    def _finish_lease(self, lease: Lease, report: Batch, completed_job_ids: set[int]) -> None:
        """Reschedule the jobs of a reported lease that were not completed."""
        if report.model_error == "model_missing":
            self._transport.invalidate_model(lease.model_version)
            delay_seconds = min(_MODEL_MISSING_DELAY_SECONDS, self._lease_seconds)
            self._retry_after_delay(lease, report.model_error, delay_seconds)
        elif report.model_error or (lease.suspects and report.failures):
            self._retry_after_delay(lease, "model_unusable", self._lease_seconds)
        else:
            jobs = {str(job.job_id): job for job in lease.jobs}
            for failure in report.failures:
                cause = f"the {failure.stage} stage raised {failure.error}"
                self._scheduler.add_suspect(jobs.pop(failure.id), cause)
            # These verdicts were not recorded. Jobs that have closed are dropped when sending.
            self._scheduler.add_jobs(
                job for job in jobs.values() if job.job_id not in completed_job_ids
            )

    def _check_leases(self) -> None:
        """Poll the transport, and retry the batches that it has lost."""
        self._last_check_time = now = time.monotonic()
        self._prefetcher.notify_new_jobs()  # a commit can succeed without being acknowledged
        if self._in_flight_cancelled_ids:
            self._cancellations.append(self._in_flight_cancelled_ids)
            self._in_flight_cancelled_ids = set()
        self.transport_state = state = self._transport.poll_state()
        leases = self._scheduler.leases
        if state.was_wiped:
            for lease in reversed([*leases.values()]):
                self._retry_lease(lease, "redis_wiped")
        expired_leases = self._scheduler.list_expired_leases(now)
        if not expired_leases and not state.deaths:
            return
        intact_batch_ids = self._transport.list_queued_batch_ids() | {
            report.id for report in [*self._reports]
        }
        for lease in expired_leases:
            if lease.batch_id in intact_batch_ids or lease.batch_id in state.running_batch_ids:
                self._scheduler.renew_lease(lease, now)
            elif all(death.batch_id != lease.batch_id for death in state.deaths):
                self._retry_lease(lease, "lease_expired", isolated=not lease.was_in_outage)
        for death in state.deaths:
            if death.batch_id in leases and death.batch_id not in intact_batch_ids:
                self._on_worker_death(leases.pop(death.batch_id), death.stage)

    def _on_worker_death(self, lease: Lease, stage: Stage | None) -> None:
        if stage is None:
            self._retry_lease(lease, "worker_died", isolated=True)
        elif lease.suspects:
            self._retry_after_delay(lease, "model_unusable", self._lease_seconds)
        else:
            self._scheduler.add_suspect(lease.jobs[0], f"it killed or stalled its {stage} worker")

    def _retry_after_delay(self, lease: Lease, cause: str, delay_seconds: float) -> None:
        self._scheduler.pause_model(lease.model_version, time.monotonic() + delay_seconds)
        self._retry_lease(lease, cause)

    def _retry_lease(self, lease: Lease, cause: str, *, isolated: bool = False) -> None:
        self._scheduler.requeue_lease(lease, isolated=isolated)
        job_count = len(lease.jobs) + len(lease.suspects)
        self._metrics.record_retries(cause, job_count)
        log_event(
            logger,
            "batch.retried",
            logging.WARNING,
            cause=cause,
            essays=job_count,
            model=lease.model_version,
        )
