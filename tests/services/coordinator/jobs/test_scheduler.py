"""`Scheduler`: how jobs are batched, leased and requeued."""

from hypothesis import given
from hypothesis import strategies as st

from corater_services.coordinator.jobs.job_queue import Job, QueuePriority
from corater_services.coordinator.jobs.scheduler import MAX_BATCH_BYTES, Scheduler

JOB_LISTS = st.lists(
    st.tuples(
        st.sampled_from(QueuePriority),
        st.sampled_from("xy"),
        st.sampled_from([10, 30_000, 400_000]),
        st.sampled_from([0, 0, 0, 1]),
    ),
    max_size=30,
).map(
    lambda rows: [
        Job(index, index, priority, model_version, text_bytes, 0, failure_count)
        for index, (priority, model_version, text_bytes, failure_count) in enumerate(rows)
    ]
)
ACTION_LISTS = st.lists(
    st.sampled_from(["lease", "lease", "expire", "isolate", "suspect", "probe", "complete"])
)


@given(JOB_LISTS, ACTION_LISTS)
def test_no_job_is_lost_or_duplicated_and_batches_respect_their_limits(jobs, actions):
    scheduler, completed_jobs = Scheduler(lease_seconds=1, batch_size=4), []
    scheduler.add_jobs(jobs)

    def create_checked_lease():
        leases = (scheduler.create_lease(priority, 0) for priority in QueuePriority)
        lease = next(filter(None, leases), None)
        if lease and len(lease.jobs) > 1:
            assert len(lease.jobs) <= 4 and not lease.is_isolated
            assert sum(job.text_bytes for job in lease.jobs) <= MAX_BATCH_BYTES
            job_kinds = {(job.priority, job.model_version, job.failure_count) for job in lease.jobs}
            assert job_kinds == {(lease.priority, lease.model_version, 0)}
        return lease

    for action in actions:
        if action == "lease":
            create_checked_lease()
        elif action == "probe":
            scheduler.create_probe_lease(0)
        elif scheduler.leases:
            oldest_lease = scheduler.leases.pop(next(iter(scheduler.leases)))
            if action == "complete":
                completed_jobs += [*oldest_lease.jobs, *oldest_lease.suspects]
            elif action == "suspect" and oldest_lease.jobs:
                for job in oldest_lease.jobs:
                    scheduler.add_suspect(job, "a cause")
            else:
                scheduler.requeue_lease(oldest_lease, isolated=action == "isolate")
    while create_checked_lease() or scheduler.create_probe_lease(0):
        pass
    leased_jobs = [
        job for lease in scheduler.leases.values() for job in (*lease.jobs, *lease.suspects)
    ]
    assert sorted(completed_jobs + leased_jobs) == jobs


def test_interleaved_models_get_full_batches_and_a_paused_model_blocks_no_other():
    scheduler = Scheduler(lease_seconds=1, batch_size=3)
    scheduler.add_jobs(Job(n, n, QueuePriority.BULK, "xy"[n % 2], 10, 0, 0) for n in range(8))

    def take_job_ids(now):
        return [job.job_id for job in scheduler.create_lease(QueuePriority.BULK, now).jobs]

    assert take_job_ids(now=0) == [0, 2, 4]
    scheduler.pause_model("y", until=5)
    assert take_job_ids(now=0) == [6]
    assert scheduler.create_lease(QueuePriority.BULK, 0) is None
    assert take_job_ids(now=5) == [1, 3, 5]
