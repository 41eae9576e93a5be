"""Features of padding whose evidence is below the thresholds of screening.

The regression stage learns their effect on the score from augmented copies of the training essays.
"""

import numpy as np

from corater.numerics.arrays import roll
from corater.numerics.token_batch import divide_or_zero
from corater.schema.record import Bools, Floats
from corater.schema.tags import Tag
from corater.schema.token_label import TokenLabel
from corater.screening.result import ScreeningResult

_CHANGE_POINT_BOUND = 12.0
_MIN_COMMA_PMI = -1.5
"""A comma is misplaced if its word-order PMI with both neighbours sums to less than this value."""
_COMMA_RATE_PRIOR = 30
"""The pseudo-count of words in the denominator of `odd_commas`."""


def compute_padding_features(result: ScreeningResult) -> dict[str, Floats]:
    """Return each essay's evidence for each kind of padding in the credited text of `result`."""
    batch, token_scores = result.batch, result.token_scores
    is_counted_word: Bools = batch.is_counted & result.words.is_word
    is_credited: Bools = batch.token_label == TokenLabel.EARNED

    def aggregate_evidence(token_evidence: Floats) -> Floats:
        return np.sqrt(
            np.bincount(batch.essay_index, token_evidence * is_credited, batch.essay_count) + 1
        )

    def clip_change_point(scores: Floats) -> Floats:
        """Return the clipped score if a word beyond the point counts, else the lower bound."""
        essay_scores: Floats = np.full(batch.essay_count, -_CHANGE_POINT_BOUND)
        mask: Bools = is_counted_word & (scores > -_CHANGE_POINT_BOUND)
        essay_scores[batch.essay_index[mask]] = np.minimum(scores[mask], _CHANGE_POINT_BOUND)
        return essay_scores

    two_sided_pmi = token_scores.word_order_pmi + roll(token_scores.word_order_pmi, -1)
    is_misplaced_comma = (
        batch.is_counted & batch.match_tags(Tag.COMMA) & (two_sided_pmi < _MIN_COMMA_PMI)
    )
    misplaced_comma_rate = divide_or_zero(
        batch.count_per_essay(is_misplaced_comma),
        batch.count_per_essay(is_counted_word) + _COMMA_RATE_PRIOR,
    )
    return {
        "stray_sentences": aggregate_evidence(token_scores.stray),
        "empty_clauses": aggregate_evidence(token_scores.filler),
        "restated_sentences": aggregate_evidence(token_scores.restated),
        "added_ending": clip_change_point(token_scores.ending),
        "added_opening": clip_change_point(token_scores.opening),
        "odd_commas": np.sqrt(misplaced_comma_rate),
    }
