"""A short run of benchmarks/faults.py: the real stages on five workers, under faults."""

from benchmarks import faults

FAULT_NAMES = [
    "kill -9 the content worker",
    "kill -9 the regression worker's child",
    "Redis flushed",
    "kill -9 the coordinator",
    "Redis restarted empty",
    "Redis frozen",
    "PostgreSQL restarted",
    "Redis full",
    "PostgreSQL fails over to an older copy",
    "Redis fails over",
    "Redis filled by refusals and submissions",
    "a stage absent for ten leases",
]


def test_no_essay_is_lost_or_scored_twice(sample_model, sample_models, sample_essays):
    (prompt,) = sample_model.manifest.prompts
    essays = [
        {"id": str(index), "prompt": prompt, "text": essay.text}
        for index, essay in enumerate(sample_essays * 8)
    ]
    report = faults.run_with_faults(
        sample_models, essays, FAULT_NAMES, lease_seconds=0.5, outage_seconds=3
    )
    assert [name for name, _ in report.recovery_times] == FAULT_NAMES
    assert report.problems == []
