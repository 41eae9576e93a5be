"""How closely the machine's scores and the raters' scores follow the length of the essays."""

from collections.abc import Iterable

import numpy as np

from corater.agreement.scores import PairedScores
from corater.agreement.statistics import compute_pearson_r
from corater.referrals.words import extract_visible_text
from corater.schema.record import Ints, Record


class LengthCorrelations(Record):
    """Pearson's r of each score with the word count; None if either is constant."""

    human: float | None
    machine: float | None


def count_words(texts: Iterable[str]) -> Ints:
    """Count the whitespace-separated words of each of `texts`, without any markup."""
    return np.array([len(extract_visible_text(text).split()) for text in texts])


def compute_length_correlations(scores: PairedScores, word_counts: Ints) -> LengthCorrelations:
    """Correlate the human and the rounded machine `scores` with each essay's `word_counts`."""
    return LengthCorrelations(
        human=compute_pearson_r(scores.human, word_counts),
        machine=compute_pearson_r(scores.machine, word_counts),
    )
