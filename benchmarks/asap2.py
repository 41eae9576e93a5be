"""Agreement and fairness on ASAP 2.0's public test part, with one model for each prompt.

The headline QWK is over all the test essays together, as in the Kaggle competition. A group's SMD
is standardized by the means and standard deviations of all the essays.
"""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import chain

import numpy as np

from benchmarks import datasets
from benchmarks.accuracy import compute_test_qwk, predict_from_length, print_table
from benchmarks.datasets import DatasetEssay, Split
from benchmarks.training import (
    build_with_and_without_base,
    fit_trainer,
    get_machine_scores,
    score_with_each,
)
from corater.agreement import statistics
from corater.schema.outcome import Verdict

_MIN_GROUP_SIZE = 100
_LABELS = ("default", "--no-base")


def score_test_essays(split: Split) -> list[list[Verdict]]:
    """Train on `split`, and return the test essays' verdicts for each of `_LABELS`."""
    return score_with_each(build_with_and_without_base(fit_trainer(split)), split.test)


def print_groups(essays: Sequence[DatasetEssay], verdicts: Sequence[Verdict]) -> None:
    """Print the QWK, the SMD and the held fraction of `verdicts` for each group of `essays`."""
    human = np.array([essay.score for essay in essays])
    machine = np.array(get_machine_scores(verdicts, datasets.PERSUADE_SCALE))
    is_held = np.array([verdict.final_score is None for verdict in verdicts])
    population = statistics.compute_moments(human, machine)
    rows_by_group = defaultdict(list, {"all": list(range(len(essays)))})
    for row, essay in enumerate(essays):
        for grouping, group in essay.groups.items():
            rows_by_group[f"{grouping}: {group}"].append(row)
    print(f"{'':62} essays    QWK    SMD   held")
    for group, rows in sorted(rows_by_group.items()):
        if len(rows) >= _MIN_GROUP_SIZE:
            qwk = statistics.compute_qwk(human[rows], machine[rows])
            smd = statistics.compute_smd(human[rows], machine[rows], population=population)
            print(f"{group:62}{len(rows):7}{qwk:7.3f}{smd:7.3f}{is_held[rows].mean():7.1%}")


def main() -> None:
    parser = datasets.create_argument_parser(__doc__)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    splits = datasets.load_asap2(options.data)
    with ProcessPoolExecutor(options.jobs) as pool:
        results = list(pool.map(score_test_essays, splits))
    prompt_metrics = (
        {
            label: compute_test_qwk(split, verdicts)
            for label, verdicts in zip(_LABELS, result, strict=True)
        }
        for split, result in zip(splits, results, strict=True)
    )
    print_table("QWK by prompt", splits, prompt_metrics)
    essays = [essay for split in splits for essay in split.test]
    length_scores = np.concatenate([predict_from_length(split, split.scale) for split in splits])
    length_qwk = statistics.compute_qwk([essay.score for essay in essays], length_scores)
    print(f"\nLength alone: QWK {length_qwk:.3f}")
    for label, split_verdicts in zip(_LABELS, zip(*results, strict=True), strict=True):
        print(f"\n{label}")
        print_groups(essays, list(chain.from_iterable(split_verdicts)))


if __name__ == "__main__":
    main()
