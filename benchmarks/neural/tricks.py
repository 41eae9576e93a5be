"""The gaming and invariance benchmarks, applied to a model that is already trained."""

from benchmarks.accuracy import MetricValues
from benchmarks.datasets import Split
from benchmarks.gaming import GAINED_COLUMN, HELD_COLUMN, measure_tricks
from benchmarks.invariance import compare_forms
from benchmarks.tricks import TRICKS
from corater import Model

_INSERTION_TRICK = "three off-topic sentences woven in"
"""This trick has its own target, so it is applied to every test essay."""


def measure_gaming(
    model: Model, split: Split, off_topic_texts: list[str], essay_count: int
) -> MetricValues:
    """Return for each trick the fraction of essays whose released score it raises.

    `model`, `split`, `off_topic_texts` and `essay_count` are as in `measure_tricks`.
    """
    other_tricks = [name for name in TRICKS if name != _INSERTION_TRICK]
    results = measure_tricks(split, off_topic_texts, essay_count, model, other_tricks)
    results |= measure_tricks(split, off_topic_texts, len(split.test), model, [_INSERTION_TRICK])
    gains = {name: results[name][:, GAINED_COLUMN].mean() for name in TRICKS if name in results}
    return gains | {"woven in: held": results[_INSERTION_TRICK][:, HELD_COLUMN].mean()}


def measure_invariance(model: Model, texts: list[str]) -> MetricValues:
    """Return for each form the fraction of `texts` whose outcome under `model` it changes."""
    return {
        name: sum(outcome_differs for outcome_differs, _ in differences) / len(differences)
        for name, differences in compare_forms(model, texts, seed=0).items()
    }
