"""Agreement on prompts that the base model never saw, from no marks to hundreds.

Each figure is a QWK on a prompt's test essays, averaged over random draws from its training essays.
The scale is declared. ELLIPSE's prompts are small, so all its essays count as one prompt's.
"""

import random
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import corater
from benchmarks import datasets
from benchmarks.accuracy import MetricValues, compute_held_fraction, compute_test_qwk, print_table
from benchmarks.datasets import Split
from benchmarks.training import build_with_and_without_base, fit_trainer, score_with_each
from corater.schema.prompt import Prompt
from corater.training.selection import select_essays

_ESSAY_COUNTS = frozendict(persuade=(0, 10, 20, 800), asap=(20,), ellipse=(20,))
_ELLIPSE_REPEATS = 4
"""ELLIPSE is one split, so it gets this many times the draws of a data set with several."""


def measure_draws(
    split: Split, essay_counts: tuple[int, ...], draw_count: int, select: bool = False
) -> MetricValues:
    """Measure `split` with each of `essay_counts` marks, with and without the base model.

    There are `draw_count` draws of each size, or one if the size is all the training essays. With
    `select`, they are drawn as `corater select` draws them.
    """
    metrics = {}
    if 0 in essay_counts:
        texts = [essay.text for essay in split.test]
        outcomes = corater.load_base_model().score(texts, force=True)
        metrics["0 marks"] = compute_test_qwk(split, outcomes)
        metrics["0 marks, held"] = compute_held_fraction(outcomes)
    for essay_count in filter(None, essay_counts):
        results = []
        for draw in range(draw_count if essay_count < len(split.train) else 1):
            rng = random.Random(f"{split.name} {essay_count} {draw}")
            essays = rng.sample(split.train, essay_count)
            if select:
                indices = select_essays([essay.text for essay in split.train], essay_count, draw)
                essays = [split.train[index] for index in indices]
            trainer = fit_trainer(replace(split, train=essays))
            models = build_with_and_without_base(trainer)
            verdicts, plain_verdicts = score_with_each(models, split.test)
            qwks = [compute_test_qwk(split, verdicts), compute_test_qwk(split, plain_verdicts)]
            results.append([*qwks, compute_held_fraction(verdicts)])
        labels = (f"{essay_count} marks{suffix}" for suffix in ("", ", --no-base", ", held"))
        metrics |= dict(zip(labels, np.mean(results, axis=0), strict=True))
    return metrics


def load_splits(name: str, data_directory: Path) -> list[Split]:
    """Load the splits of the data set `name` from `data_directory`."""
    if name == "persuade":
        splits = datasets.load_persuade(data_directory)
        return [split for split in splits if split.may_use_base]
    if name == "asap":
        return datasets.load_asap(data_directory)
    pool = datasets.load_ellipse(data_directory)
    train, test = (
        [replace(essay, prompt=pool.name) for essay in essays] for essays in (pool.train, pool.test)
    )
    return [Split(pool.name, {pool.name: Prompt(scale=pool.scale)}, train, test)]


def main() -> None:
    parser = datasets.create_argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=_ESSAY_COUNTS, default=list(_ESSAY_COUNTS))
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--select", action="store_true", help="draw as `corater select` does")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.jobs) as pool:
        for name in options.only:
            splits = load_splits(name, options.data)
            draw_count = options.draws * (1 if len(splits) > 1 else _ELLIPSE_REPEATS)
            measure = partial(
                measure_draws,
                essay_counts=_ESSAY_COUNTS[name],
                draw_count=draw_count,
                select=options.select,
            )
            print_table(f"{name}, {draw_count} draws", splits, pool.map(measure, splits))


if __name__ == "__main__":
    main()
