"""Track which jobs are ready, which are leased to workers, and which are suspected of being poison.

A job is always in exactly one state:

    ready -> leased -> completed                   its verdict arrived
               |-> ready                           the lease expired, or the model was missing
               '-> suspected -> ready, or failed   the probe essay succeeded: one failure is counted
                        '-> ready                  the probe essay failed too: none is counted

This state is in memory. The ledger holds the jobs, so a new coordinator simply sends them again.
"""

import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from itertools import count

from corater_services.coordinator.jobs.job_queue import Job, QueuePriority

MAX_BATCH_BYTES = 256_000
_SMALL_BATCH_SECONDS, _SMALL_BATCH_DIVISOR = 60, 4
"""For `_SMALL_BATCH_SECONDS` after a live lease, batch limits are divided by
`_SMALL_BATCH_DIVISOR`, because a live essay must wait for the running batch. At other times
batches are full, which costs least per essay."""

type VersionFilter = Callable[[str], bool]
"""Returns whether to consider the jobs for a model version."""
type _QueueKey = tuple[str, bool]
"""A model version, and whether each job must run in a batch of its own."""


@dataclass
class Lease:
    """A batch that has been handed to the transport, and has not been reported yet."""

    batch_id: str
    priority: QueuePriority
    model_version: str
    jobs: list[Job]
    is_isolated: bool
    """Whether the batch is limited to one essay, to which a crash can then be attributed."""
    expires_at: float
    was_in_outage: bool = False
    """Whether the batch was in flight during an outage. If so, expiry does not isolate its jobs."""
    suspects: dict[Job, str] = field(default_factory=dict)
    """For a probe, which has no jobs: the suspected jobs, with their errors. If the probe
    succeeds, one failure is counted for each job."""


class Scheduler:
    """Forms batches from ready jobs. Every `now` is a value of `time.monotonic`."""

    def __init__(
        self,
        lease_seconds: float,
        batch_size: int,
        get_max_batch_bytes: Callable[[str], int] = lambda version: MAX_BATCH_BYTES,
    ) -> None:
        """Create an empty scheduler.

        Args:
            lease_seconds: How long a lease lasts unless it is renewed.
            batch_size: The maximum number of jobs in a batch.
            get_max_batch_bytes: Returns the limit on a batch's text for a model version.
        """
        self._get_max_batch_bytes = get_max_batch_bytes
        self._lease_seconds, self._batch_size = lease_seconds, batch_size
        self._batch_id_prefix, self._batch_numbers = uuid.uuid4().hex[:12], count(1)
        self._ready_queues: dict[QueuePriority, dict[_QueueKey, deque[Job]]] = {
            priority: defaultdict(deque) for priority in QueuePriority
        }
        self._small_batches_until = -float("inf")
        self._paused_until: dict[str, float] = {}
        self._suspects: dict[str, dict[Job, str]] = defaultdict(dict)
        self.leases: dict[str, Lease] = {}
        """The open leases, by batch id."""

    def has_issued(self, batch_id: str) -> bool:
        """Return whether this scheduler issued `batch_id`. Other ids may be from another ledger."""
        return batch_id.startswith(self._batch_id_prefix)

    def add_jobs(
        self, jobs: Iterable[Job], *, isolated: bool = False, at_front: bool = False
    ) -> None:
        """Make `jobs` ready, at the front of their queues if `at_front`.

        A job gets a batch of its own if `isolated`, or if it has failed before.
        """
        for job in reversed([*jobs]) if at_front else jobs:
            key = job.model_version, isolated or job.failure_count > 0
            queue = self._ready_queues[QueuePriority(job.priority)][key]
            (queue.appendleft if at_front else queue.append)(job)

    def count_ready_jobs(
        self, priority: QueuePriority, now: float, version_filter: VersionFilter = bool
    ) -> int:
        """Count the jobs of `priority` that pass `version_filter` and can be leased at `now`."""
        keys = self._list_eligible_queues(priority, now, version_filter)
        return sum(len(self._ready_queues[priority][key]) for key in keys)

    def create_lease(
        self, priority: QueuePriority, now: float, version_filter: VersionFilter = bool
    ) -> Lease | None:
        """Lease, from `now`, the oldest ready job of `priority` that passes `version_filter`.

        The batch is filled with other jobs for the same model. Return None if no job is ready.
        """
        queues = self._ready_queues[priority]
        keys = self._list_eligible_queues(priority, now, version_filter)
        key = min(keys, key=lambda key: queues[key][0], default=None)
        if key is None:
            return None
        (version, isolated), queue = key, queues[key]
        jobs = [queue.popleft()]
        if priority is QueuePriority.LIVE:
            self._small_batches_until = now + _SMALL_BATCH_SECONDS
        divisor = _SMALL_BATCH_DIVISOR if now < self._small_batches_until else 1
        max_jobs = 1 if isolated else self._batch_size / divisor
        free_bytes = self._get_max_batch_bytes(version) // divisor - jobs[0].text_bytes
        while queue and len(jobs) < max_jobs and queue[0].text_bytes <= free_bytes:
            free_bytes -= queue[0].text_bytes
            jobs.append(queue.popleft())
        if not queue:
            del queues[key]
        return self._register_lease(priority, version, jobs, isolated, now)

    def create_probe_lease(self, now: float, version_filter: VersionFilter = bool) -> Lease | None:
        """Lease, from `now`, a probe for a model that has suspects and passes `version_filter`.

        A probe is a known-good essay, which shows whether the stages work for other essays.
        """
        for version in filter(version_filter, self._suspects):
            lease = self._register_lease(QueuePriority.LIVE, version, [], True, now)
            lease.suspects = self._suspects.pop(version)
            return lease
        return None

    def has_suspects(self) -> bool:
        return bool(self._suspects)

    def add_suspect(self, job: Job, cause: str) -> None:
        """Hold `job` until a probe shows whether its essay caused the error `cause`."""
        self._suspects[job.model_version][job] = cause

    def list_expired_leases(self, now: float) -> list[Lease]:
        """Return the leases that have expired by `now`."""
        return [lease for lease in self.leases.values() if lease.expires_at <= now]

    def renew_lease(self, lease: Lease, now: float) -> None:
        """Extend `lease` to `lease_seconds` after `now`."""
        lease.expires_at = now + self._lease_seconds

    def requeue_lease(self, lease: Lease, *, isolated: bool = False) -> None:
        """End `lease` without a verdict, and requeue its jobs and suspects at the front.

        No failure is counted. With `isolated`, each job gets a batch of its own.
        """
        self.leases.pop(lease.batch_id, None)
        self.add_jobs(lease.jobs, isolated=isolated or lease.is_isolated, at_front=True)
        self.add_jobs(lease.suspects, isolated=True, at_front=True)

    def pause_model(self, version: str, until: float) -> None:
        """Lease no job for the model `version` before the time `until`."""
        self._paused_until[version] = until

    def find_leases(self, job_ids: Collection[int]) -> list[Lease]:
        """Return the leases that contain any of `job_ids`."""
        leases = self.leases.values()
        return [lease for lease in leases if any(job.job_id in job_ids for job in lease.jobs)]

    def _list_eligible_queues(
        self, priority: QueuePriority, now: float, version_filter: VersionFilter
    ) -> list[_QueueKey]:
        return [
            (version, isolated)
            for version, isolated in self._ready_queues[priority]
            if self._paused_until.get(version, now) <= now and version_filter(version)
        ]

    def _register_lease(
        self, priority: QueuePriority, version: str, jobs: list[Job], isolated: bool, now: float
    ) -> Lease:
        batch_id = f"{self._batch_id_prefix}-{next(self._batch_numbers)}"
        lease = Lease(batch_id, priority, version, jobs, isolated, now + self._lease_seconds)
        self.leases[batch_id] = lease
        return lease
