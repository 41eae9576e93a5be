"""Chooses the essays to have marked: a random sample that is spread evenly over their quality."""

from collections.abc import Sequence

import numpy as np

from corater.errors import InputError
from corater.model import load_base_model
from corater.schema.record import Ints
from corater.schema.referral import Checks


def select_essays(texts: Sequence[str], count: int, seed: int = 0) -> list[int]:
    """Return the ascending indices of `count` of `texts`, drawn at random with `seed`.

    Essays are ranked by the base model's score. Those that get none come first, by length.

    Raises:
        InputError: If `count` is not between 1 and the number of `texts`.
    """
    if not 1 <= count <= len(texts):
        raise InputError(f"The count must be from 1 to the {len(texts):,} essays, got {count:,}.")
    outcomes = load_base_model().score(texts, checks=Checks(welfare=False, similar=False))
    scores = [outcome.unrounded_score or 0 for outcome in outcomes]
    ranking = np.lexsort(([len(text) for text in texts], scores))
    return sorted(ranking[draw_systematic_sample(len(texts), count, seed)].tolist())


def draw_systematic_sample(population_size: int, count: int, seed: int) -> Ints:
    """Return `count` evenly spaced indices below `population_size`, from a start set by `seed`.

    Every index is equally likely, so the sample's scores estimate the population's without bias.
    """
    start = np.random.default_rng(seed).integers(population_size)
    indices: Ints = (start + np.arange(count) * population_size) // count
    return indices
