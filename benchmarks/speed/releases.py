"""The speed of scoring against the baseline, for this release and for any other beside it."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks import datasets
from benchmarks.datasets import DatasetEssay
from benchmarks.speed import processes
from benchmarks.speed.report import MarkdownTable, Measurement
from benchmarks.speed.workload import ESSAY_COUNT, TRAINING_ESSAY_COUNT, Workload

_STARTUP_RUN_COUNT = 3
_WARM_UP_ESSAY_COUNT, _LONE_ESSAY_COUNT = 300, 400

type _ModelDirectories = dict[str, Path]
"""By interpreter: the models that its release trained."""


def measure_releases(workload: Workload) -> Iterator[Measurement]:
    """Yield a table with a column for each of the interpreters of `workload`."""
    interpreters = workload.interpreters
    directories = {python: workload.ensure_mixed_models(python) for python in interpreters}
    essays = workload.all_essays[:ESSAY_COUNT]
    row, _ = _measure_command(workload, "PERSUADE and ELLIPSE", directories, essays)
    rows = [row]
    for name, split in (
        ("ASAP-SAS", datasets.load_asap_sas(workload.data_directory)[0]),
        ("ASAP set 1", datasets.load_asap(workload.data_directory)[0]),
    ):
        splits = [replace(split, train=split.train[:TRAINING_ESSAY_COUNT])]
        directories = {
            python: workload.ensure_models(name, splits, python) for python in interpreters
        }
        essays = [*split.test, *split.train]
        row, startup_seconds = _measure_command(workload, name, directories, essays)
        rows.append(row)
    # These two rows use the last data set, whose essays are of typical length.
    rows.append(["`corater score`, one essay", *(f"{value:.2f} s" for value in startup_seconds)])
    rows.append(_measure_lone_essays(directories, essays))
    yield MarkdownTable(["CPU time", "this release", *interpreters[1:]], rows)


def _measure_command(
    workload: Workload, name: str, directories: _ModelDirectories, essays: Sequence[DatasetEssay]
) -> tuple[list[str], list[float]]:
    """Return the table's row for `essays`, and each release's start-up time."""
    # Time the baseline before and after the commands, on different samples.
    baseline_before = workload.estimate_baseline_seconds(essays)
    usages = [
        workload.run_score_command(directory, essays, python=python)
        for python, directory in directories.items()
    ]
    baseline_seconds = (baseline_before + workload.estimate_baseline_seconds(essays[1:])) / 2
    startups = _measure_startup(workload, directories, essays)
    row = [
        f"`corater score`, {len(essays):,} of {name}",
        *(
            f"{len(essays) / usage.cpu_seconds:.0f} a second, "
            f"{baseline_seconds / usage.cpu_seconds:.1f} times the baseline "
            f"({baseline_seconds / (usage.cpu_seconds - startup_seconds):.1f} after start-up), "
            f"{usage.peak_megabytes:.0f} MB"
            for usage, startup_seconds in zip(usages, startups, strict=True)
        ),
    ]
    return row, startups


def _measure_startup(
    workload: Workload, directories: _ModelDirectories, essays: Sequence[DatasetEssay]
) -> list[float]:
    """Return each release's median CPU time to score one essay, from interleaved runs."""
    runs = [
        [
            workload.run_score_command(directory, [essay], python=python).cpu_seconds
            for python, directory in directories.items()
        ]
        for essay in essays[:_STARTUP_RUN_COUNT]
    ]
    return list(map(statistics.median, zip(*runs, strict=True)))


def _measure_lone_essays(
    directories: _ModelDirectories, essays: Sequence[DatasetEssay]
) -> list[str]:
    texts = [essay.text for essay in essays]
    row = ["an essay alone, against one in a batch"]
    for python, directory in directories.items():
        batched, alone = processes.call_probe(
            python,
            "measure_lone_essays",
            model_path=str(directory),
            warm_up_texts=texts[-_WARM_UP_ESSAY_COUNT:],
            texts=texts[:_LONE_ESSAY_COUNT],
        )
        row.append(
            f"{1000 * alone:.1f} ms against {1000 * batched:.1f}: {alone / batched:.1f} times"
        )
    return row
