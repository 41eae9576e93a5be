"""The latency of one live essay over HTTP, with the service idle and behind a backlog."""

import random
import time
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from benchmarks.datasets import DatasetEssay
from benchmarks.speed import processes
from benchmarks.speed.report import Measurement, SummaryRow
from benchmarks.speed.service import Deployment
from benchmarks.speed.workload import Workload, repeat_essays
from corater.stages.registry import CORE_STAGES

_WARM_UP_ESSAY_COUNT = 200
_BACKLOG_SIZE = 10_000
_SAMPLE_SIZE = 60
_MAX_PAUSE_SECONDS = 0.05


def measure_latency(workload: Workload) -> Iterator[Measurement]:
    """Yield the latency for essays of `workload`, with five workers and without Redis."""
    idle_essays = workload.test_essays[:_SAMPLE_SIZE]
    busy_essays = workload.test_essays[_SAMPLE_SIZE : 2 * _SAMPLE_SIZE]
    for layout, worker_stages in (("five workers", CORE_STAGES), ("without Redis", None)):
        with Deployment(workload.model_directory, worker_stages) as deployment:
            deployment.score_in_batches(workload.all_essays[-_WARM_UP_ESSAY_COUNT:])
            deployment.wait_until_idle()
            idle_latency = _measure_percentiles(deployment, idle_essays)
            deployment.submit_batches(repeat_essays(workload.all_essays, _BACKLOG_SIZE))
            busy_latency = _measure_percentiles(deployment, busy_essays)
            if not deployment.fetch_status()["backlog"]:
                raise RuntimeError(
                    f"the backlog of {_BACKLOG_SIZE} essays drained before the last live essay"
                )
        yield SummaryRow(
            f"a live essay, {layout}: median (95th percentile)",
            f"{idle_latency} idle, {busy_latency} behind {_BACKLOG_SIZE:,} essays",
        )


def _measure_percentiles(deployment: Deployment, essays: Sequence[DatasetEssay]) -> str:
    """Score the essays one at a time, and format the median and 95th percentile latency."""
    rng, milliseconds = random.Random(0), []
    for essay in essays:
        time.sleep(rng.uniform(0, _MAX_PAUSE_SECONDS))  # Avoid synchronizing with the batches.
        seconds = processes.measure_wall_seconds(partial(deployment.score_live, essay))
        milliseconds.append(1000 * seconds)
    return f"{np.median(milliseconds):.0f} ms ({np.percentile(milliseconds, 95):.0f})"
