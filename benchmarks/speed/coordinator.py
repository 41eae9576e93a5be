"""The coordinator alone: accepting, dispatching and recording essays, and returning outcomes."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from benchmarks.speed.report import MarkdownTable, Measurement, SummaryRow
from benchmarks.speed.service import DATABASES, Deployment
from benchmarks.speed.standin import StandInWorker
from benchmarks.speed.workload import Workload, repeat_essays

_DISTINCT_ESSAY_COUNT = 500
_SINGLE_REQUEST_COUNT = 1500
_BULK_ESSAY_COUNT = 5000


def measure_coordinator(workload: Workload) -> Iterator[Measurement]:
    """Yield the throughput, CPU time and storage for essays of `workload` on each database."""
    essays = workload.test_essays[:_DISTINCT_ESSAY_COUNT]
    baseline_seconds = workload.estimate_baseline_seconds(essays) / len(essays)
    cells_by_method: dict[str, list[str]] = defaultdict(list)
    speedups, sizes = [], []
    for database in DATABASES:
        with Deployment(workload.model_directory, (), database) as deployment:
            worker = StandInWorker(deployment.redis.url, workload.model_directory, essays)
            deployment.start_server("stand-in", worker)
            deployment.score_in_batches(essays)
            initial_bytes = deployment.query_ledger_bytes()
            score_16_at_once = partial(deployment.score_individually, concurrency=16)
            score_128_at_once = partial(deployment.score_individually, concurrency=128)
            # Single requests go last, because they shrink the batches for the next minute.
            methods = (
                ("HTTP batches", deployment.score_in_batches, _BULK_ESSAY_COUNT),
                ("the stream", deployment.score_by_stream, _BULK_ESSAY_COUNT),
                ("single requests, 16 at a time", score_16_at_once, _SINGLE_REQUEST_COUNT),
                ("the same, 128 at a time", score_128_at_once, _SINGLE_REQUEST_COUNT),
            )
            seconds_per_essay = {}
            for method, score_essays, essay_count in methods:
                deployment.wait_until_idle()
                wall_seconds, cpu_seconds = deployment.measure_wall_and_cpu_seconds(
                    partial(score_essays, repeat_essays(essays, essay_count))
                )
                server_seconds = cpu_seconds["coordinator"] + cpu_seconds["PostgreSQL"]
                seconds_per_essay[method] = server_seconds / essay_count
                cells_by_method[method].append(
                    f"{essay_count / wall_seconds:,.0f} ({1000 * seconds_per_essay[method]:.2f})"
                )
            added_bytes = deployment.query_ledger_bytes() - initial_bytes
        bytes_per_essay = added_bytes / sum(essay_count for _, _, essay_count in methods)
        sizes.append(f"{bytes_per_essay / 1000:.1f} KB in {database}")
        speedup = baseline_seconds / seconds_per_essay["HTTP batches"]
        speedups.append(f"{speedup:.0f} times with {database}")
    yield SummaryRow("the coordinator's batches against the baseline", ", ".join(speedups))
    yield SummaryRow("an essay in the ledger", ", ".join(sizes))
    rows = [(method, *cells) for method, cells in cells_by_method.items()]
    yield MarkdownTable(("essays a second (CPU ms each)", *DATABASES), rows)
