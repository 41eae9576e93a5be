"""The CPU time and memory of each process in each worker layout, against in-process scoring."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import batched

from benchmarks.speed import processes
from benchmarks.speed.report import MarkdownTable, Measurement, SummaryRow
from benchmarks.speed.scoring import measure_in_process_seconds
from benchmarks.speed.service import Deployment
from benchmarks.speed.workload import Workload
from corater.stages.registry import CORE_STAGES

_FIVE_WORKERS = "five workers"
_ONE_WORKER = "`worker all`"
_EMBEDDED = "`serve` without Redis"
_WORKER_STAGES = frozendict({_FIVE_WORKERS: CORE_STAGES, _ONE_WORKER: ("all",), _EMBEDDED: None})
_WARM_UP_ESSAY_COUNT = 300
_ESSAYS_PER_ROUND = 1000
_ROUND_COUNT = 2
_LIVE_ESSAY_COUNT = 60


def measure_layouts(workload: Workload) -> Iterator[Measurement]:
    """Yield each layout's efficiency on essays of `workload`, and the table of processes."""
    model_directory = workload.model_directory
    warm_up_essays = workload.all_essays[-_WARM_UP_ESSAY_COUNT:]
    bulk_essays = workload.all_essays[: _ESSAYS_PER_ROUND * _ROUND_COUNT]
    live_essays = workload.all_essays[len(bulk_essays) :][:_LIVE_ESSAY_COUNT]
    in_process_seconds = 0.0
    bulk_seconds = {layout: Counter[str]() for layout in _WORKER_STAGES}
    comparison_seconds = dict.fromkeys(_WORKER_STAGES, 0.0)
    with ExitStack() as stack:
        pool = stack.enter_context(processes.create_spawn_pool())
        pool.submit(measure_in_process_seconds, model_directory, warm_up_essays)
        deployments = {
            layout: stack.enter_context(Deployment(model_directory, worker_stages))
            for layout, worker_stages in _WORKER_STAGES.items()
        }
        for deployment in deployments.values():
            deployment.score_in_batches(warm_up_essays)
            deployment.wait_until_idle()
        # Alternate between the layouts, because a machine's speed varies over time.
        for essays in batched(bulk_essays, _ESSAYS_PER_ROUND, strict=False):
            future = pool.submit(measure_in_process_seconds, model_directory, essays)
            in_process_seconds += future.result()
            for layout, deployment in deployments.items():
                score_essays = partial(deployment.score_in_batches, essays)
                bulk_seconds[layout] += deployment.measure_cpu_seconds(score_essays)
                trailing_seconds = deployment.measure_cpu_seconds(deployment.wait_until_idle)
                comparison_seconds[layout] += trailing_seconds["coordinator"]
        # Live essays go last, because they shrink the batches for the next minute.
        live_seconds = {
            layout: deployment.measure_cpu_seconds(
                partial(deployment.score_individually, live_essays, concurrency=1)
            )
            for layout, deployment in deployments.items()
        }
        peak_megabytes = {
            layout: deployment.read_peak_megabytes() for layout, deployment in deployments.items()
        }

    def format_row(label: str, layout: str, process_name: str) -> tuple[str, ...]:
        return (
            label,
            f"{1000 * bulk_seconds[layout][process_name] / len(bulk_essays):.2f}",
            f"{1000 * live_seconds[layout][process_name] / len(live_essays):.2f}",
            f"{peak_megabytes[layout][process_name]:.0f}",
        )

    efficiency = ", ".join(
        f"{in_process_seconds / cpu_seconds.total():.0%} with {layout}"
        for layout, cpu_seconds in bulk_seconds.items()
    )
    yield SummaryRow("the service's speed against one process's, by CPU time", efficiency)
    yield SummaryRow(
        "comparing for `similar`, once all are scored",
        f"{1000 * comparison_seconds[_FIVE_WORKERS] / len(bulk_essays):.2f} ms an essay more",
    )
    yield MarkdownTable(
        ("process", "CPU ms an essay, in batches", "one at a time", "MB"),
        [
            *(format_row(f"`{stage}`", _FIVE_WORKERS, stage) for stage in CORE_STAGES),
            format_row("`all`, in their place", _ONE_WORKER, "all"),
            *(format_row(name, _FIVE_WORKERS, name) for name in ("coordinator", "Redis")),
            format_row(_EMBEDDED, _EMBEDDED, "coordinator"),
        ],
    )
