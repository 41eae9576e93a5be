"""Compare the outcomes of five separate workers with `corater score`, on ASAP's test essays.

python -m benchmarks.five_workers --data DIR [--models DIR]
"""

import csv
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks import datasets
from benchmarks.training import train_model
from corater.stages.registry import CORE_STAGES
from tests.support.servers import RedisServer
from tests.support.service import ADMIN_KEY, CoordinatorProcess, WorkerSubprocess


def collect_outcomes(command, essay_path, *options):
    """Run the corater `command` on `essay_path` with `options`, and return its output rows."""
    output_path = essay_path.with_name(f"{command}.csv")
    arguments = [command, essay_path, "--out", output_path, *options]
    subprocess.run([sys.executable, "-m", "corater_services", *arguments], check=True)
    with output_path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def main():
    parser = datasets.create_argument_parser(__doc__)
    parser.add_argument("--models", type=Path, help="ASAP models to use instead of training")
    options = parser.parse_args()
    splits = datasets.load_asap(options.data)
    rows = [(essay.id, essay.prompt, essay.text) for split in splits for essay in split.test]
    with ExitStack() as stack:
        scratch_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model_directory = options.models or scratch_directory / "models"
        if not options.models:
            for split in splits:
                train_model(split).save(model_directory)
        essay_path = scratch_directory / "essays.csv"
        with essay_path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("id", "prompt", "text"), *rows])
        redis_url = stack.enter_context(RedisServer()).url
        for stage in CORE_STAGES:
            stack.enter_context(WorkerSubprocess(stage, redis_url))
        coordinator = CoordinatorProcess(
            models=model_directory.resolve(), force=True, reason="A benchmark.", redis_url=redis_url
        )
        stack.enter_context(coordinator)
        service_options = "--url", coordinator.url, "--key", ADMIN_KEY
        service_outcomes = collect_outcomes("submit", essay_path, *service_options)
        offline_outcomes = collect_outcomes("score", essay_path, "--models", model_directory)
    match_count = sum(
        expected.items() <= actual.items()
        for expected, actual in zip(offline_outcomes, service_outcomes, strict=True)
    )
    print(f"{match_count:,} of {len(rows):,} outcomes are the same in every field.")
    sys.exit(match_count != len(rows))


if __name__ == "__main__":
    main()
