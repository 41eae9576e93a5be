"""The speed of `corater score` on two cores, and of scoring long essays."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import batched, repeat
from pathlib import Path

from benchmarks import baseline
from benchmarks.datasets import DatasetEssay
from benchmarks.speed import processes
from benchmarks.speed.report import Measurement, SummaryRow
from benchmarks.speed.workload import ESSAY_COUNT, Workload, concatenate_essays
from corater.model import load_models_by_prompt
from corater.schema.payload import build_payloads
from corater.scoring import score_stream

_LENGTH_FACTOR = 10
_LONG_ESSAY_COUNT = 10

_load_cached_models = cache(load_models_by_prompt)


def measure_scoring(workload: Workload) -> Iterator[Measurement]:
    """Yield the rows on `--jobs 2` and on long essays, for `workload`."""
    essays = workload.all_essays[:ESSAY_COUNT]
    one_job, two_jobs = (
        workload.run_score_command(workload.model_directory, essays, "--jobs", job_count)
        for job_count in (1, 2)
    )
    speedup = one_job.wall_seconds / two_jobs.wall_seconds
    yield SummaryRow("`corater score --jobs 2`", f"{speedup:.2f} times as fast")
    yield _measure_long_essays(workload)


def measure_in_process_seconds(model_directory: Path, essays: Sequence[DatasetEssay]) -> float:
    """Return the CPU time to score `essays` with the models in `model_directory`.

    This is the work of `corater score` without its start-up and file I/O.
    """
    models = _load_cached_models(model_directory)
    texts, prompts = [essay.text for essay in essays], [essay.prompt for essay in essays]
    payloads = build_payloads(texts, None, prompts)
    return baseline.measure_cpu_seconds(lambda: list(score_stream(models, payloads)))


def _measure_long_essays(workload: Workload) -> SummaryRow:
    """Compare essays concatenated in tens with the same essays scored separately."""
    essays = workload.persuade[0].test[: _LENGTH_FACTOR * _LONG_ESSAY_COUNT]
    long_essays = list(map(concatenate_essays, batched(essays, _LENGTH_FACTOR, strict=False)))
    with processes.create_spawn_pool() as pool:
        _warm_up_seconds, separate_seconds, concatenated_seconds = pool.map(
            measure_in_process_seconds,
            repeat(workload.model_directory),
            [essays, essays, long_essays],
        )
    ratio = _LENGTH_FACTOR * concatenated_seconds / separate_seconds
    return SummaryRow("an essay of ten times the length", f"{ratio:.1f} times as long")
