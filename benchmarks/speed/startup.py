"""The command's start-up time, with its files in the operating system's page cache."""

import statistics
from collections.abc import Iterator

from benchmarks.speed import processes
from benchmarks.speed.report import Measurement, SummaryRow
from benchmarks.speed.workload import Workload

_RUN_COUNT = 5


def measure_startup(_workload: Workload) -> Iterator[Measurement]:
    """Yield the median wall time of `corater --help`. It does not use `_workload`."""
    durations = [processes.run_command("--help").wall_seconds for _ in range(_RUN_COUNT)]
    yield SummaryRow("`corater --help`", f"{1000 * statistics.median(durations):.3g} ms")
