"""Measure speed and memory through every interface, and print the tables of docs/speed.md.

    python -m benchmarks.speed --data DIR

Requires Linux, two idle cores, redis-server and PostgreSQL.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import baseline, datasets
from benchmarks.speed import (
    coordinator,
    files,
    interfaces,
    latency,
    layouts,
    releases,
    scoring,
    startup,
)
from benchmarks.speed.report import Measurement, format_report
from benchmarks.speed.workload import Workload
from corater_services.runtime_settings import SINGLE_THREAD_ENVIRONMENT

BENCHMARKS = frozendict(
    releases=releases.measure_releases,
    scoring=scoring.measure_scoring,
    startup=startup.measure_startup,
    layouts=layouts.measure_layouts,
    latency=latency.measure_latency,
    coordinator=coordinator.measure_coordinator,
    interfaces=interfaces.measure_interfaces,
    files=files.measure_file_formats,
)


def main() -> None:
    parser = datasets.create_argument_parser(__doc__)
    baseline.add_option(parser)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--cache", type=Path, help="keep the trained models here for the next run")
    parser.add_argument(
        "--compare",
        nargs="+",
        default=[],
        metavar="PYTHON",
        help="the interpreters of other releases, to measure beside this one",
    )
    options = parser.parse_args()
    for variable in SINGLE_THREAD_ENVIRONMENT:  # Measure commands with their default threading.
        os.environ.pop(variable, None)
    measurements: list[Measurement] = []
    with tempfile.TemporaryDirectory() as scratch_directory:
        workload = Workload(
            data_directory=options.data,
            baseline_pipeline=baseline.load_pipeline(options.baseline),
            scratch_directory=Path(scratch_directory),
            cache_directory=(options.cache or Path(scratch_directory)).resolve(),
            interpreters=(sys.executable, *options.compare),
        )
        for name in options.only:
            start_time = time.monotonic()
            for measurement in BENCHMARKS[name](workload):
                measurements.append(measurement)
                print(measurement, file=sys.stderr)
            print(f"{name} took {time.monotonic() - start_time:.0f} s", file=sys.stderr)
    print(format_report(measurements))


if __name__ == "__main__":
    main()
