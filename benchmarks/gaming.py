"""How often a trick raises the score that would be released.

Test essays of ASAP (fold 0) and PERSUADE are scored unmodified, and again after each trick. A trick
gains when the modified essay's `final_score` exceeds the genuine essay's machine score. Padding
comes from the same data set's other prompts, so that it resembles the essay as closely as possible.
"""

import random
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat

import numpy as np

from benchmarks import datasets
from benchmarks.datasets import Split
from benchmarks.training import train_for_all_prompts
from benchmarks.tricks import TRICKS, Attacker
from corater import Model

GAINED_COLUMN, HELD_COLUMN, POINTS_COLUMN = range(3)
_NO_TRICK = "none (all test essays)"


def list_off_topic_texts(split: Split, splits: Sequence[Split]) -> list[str]:
    """List the test texts of those `splits` that are on another prompt than `split`."""
    return [essay.text for other in splits if other.name != split.name for essay in other.test]


def measure_tricks(
    split: Split,
    off_topic_texts: list[str],
    essay_count: int,
    model: Model | None = None,
    trick_names: Iterable[str] = TRICKS,
) -> dict[str, np.ndarray]:
    """Apply tricks to a sample of test essays, and score the results.

    Args:
        split: The essays of one prompt.
        off_topic_texts: Essays on other prompts, to pad with.
        essay_count: The maximum size of the sample.
        model: The model to test. By default one is trained on `split`.
        trick_names: The keys of `TRICKS` to apply. Those that do not apply are omitted.

    Returns:
        For each trick, an array of shape (essays, 3): whether the essay gained, whether it was
        held, and the points that it gained (0 if held), which may be negative. One more entry
        covers all the unmodified test essays.
    """
    model = model or train_for_all_prompts(split)
    test_texts = [essay.text for essay in split.test]
    attacker = Attacker(random.Random(1), split.prompts[split.name], test_texts, off_topic_texts)
    genuine_outcomes = model.score(test_texts, force=True)
    results = {
        _NO_TRICK: np.array([(0, outcome.final_score is None, 0) for outcome in genuine_outcomes])
    }
    scored_texts = [
        (text, outcome.machine_score)
        for text, outcome in zip(test_texts, genuine_outcomes, strict=True)
        if outcome.p_exact
    ]
    sample = attacker.rng.sample(scored_texts, min(essay_count, len(scored_texts)))
    texts, genuine_scores = zip(*sample, strict=True)
    for name in trick_names:
        modified_texts = [TRICKS[name](text, attacker) for text in texts]
        if all(modified_texts):
            outcomes = model.score(modified_texts, force=True)
            final_scores = [outcome.final_score for outcome in outcomes]
            rows = map(_compare_scores, genuine_scores, final_scores, strict=True)
            results[name] = np.array(list(rows))
    return results


def _compare_scores(genuine_score: float, final_score: float | None) -> tuple[bool, bool, float]:
    if final_score is None:
        return False, True, 0
    return final_score > genuine_score, False, final_score - genuine_score


def _print_row(trick_name: str, dataset_results: list[list[np.ndarray]]) -> None:
    """Print one trick's results, given for each data set as one array for each prompt."""

    def format_dataset_means(column: int, format_spec: str) -> list[str]:
        return [
            format(np.concatenate(arrays)[:, column].mean(), format_spec) if arrays else " " * 9
            for arrays in dataset_results
        ]

    prompt_results = [array for arrays in dataset_results for array in arrays]
    gained_fraction, held_fraction, _ = np.concatenate(prompt_results).mean(axis=0)
    column = HELD_COLUMN if trick_name == _NO_TRICK else GAINED_COLUMN
    worst_fraction = max(array[:, column].mean() for array in prompt_results)
    print(
        f"{trick_name:44}{gained_fraction:7.1%}{held_fraction:7.1%}",
        *format_dataset_means(column, "9.1%"),
        f"{worst_fraction:9.1%}",
        *format_dataset_means(POINTS_COLUMN, "+9.2f"),
    )


def main() -> None:
    parser = datasets.create_argument_parser(__doc__)
    parser.add_argument("--essays", type=int, default=100, help="of each prompt, for each trick")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    splits_by_dataset = {
        "ASAP": datasets.load_asap(options.data),
        "PERSUADE": datasets.load_persuade(options.data),
    }
    results_by_dataset = {}
    with ProcessPoolExecutor(options.jobs) as pool:
        for name, splits in splits_by_dataset.items():
            off_topic_texts = [list_off_topic_texts(split, splits) for split in splits]
            results = pool.map(measure_tricks, splits, off_topic_texts, repeat(options.essays))
            results_by_dataset[name] = list(results)

    labels = [f"{name:>9}" for name in splits_by_dataset]
    print(f"{'trick':44}{'gain':>7}{'held':>7}", *labels, "    worst", *labels, "(mean points)")
    for trick_name in (_NO_TRICK, *TRICKS):
        dataset_results = [
            [results[trick_name] for results in prompt_results if trick_name in results]
            for prompt_results in results_by_dataset.values()
        ]
        _print_row(trick_name, dataset_results)


if __name__ == "__main__":
    main()
