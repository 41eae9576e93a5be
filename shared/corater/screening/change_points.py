"""Scoring of each segment boundary as a change point, where an essay moves to another topic.

A writer who digresses returns to the topic and to their earlier vocabulary. After a change point,
the prompt's words and the essay's recurring words disappear, and new words recur instead.
"""

from typing import NamedTuple

import numpy as np

from corater.numerics.arrays import measure_runs, roll
from corater.numerics.hashing import mark_run_starts, sort_with_indices
from corater.schema.record import Floats, Ints
from corater.screening.parameters import ChangePointParameters

NO_CHANGE_POINT = -50.0
"""The score of a position that cannot be a change point."""
_FIXED_POINT_SCALE = 4096


class TopicalWords(NamedTuple):
    """A batch's topical words, in text order or reversed. Each array has an entry for each word."""

    essay_index: Ints
    """Essay numbers, in ascending order."""
    segment_index: Ints
    lemma_hash: Ints
    evidence: Floats
    """The evidence that the word is off topic."""
    probability: Floats
    """The word's probability among the topical words of essays on the prompt."""


def score_change_points(words: TopicalWords, parameters: ChangePointParameters) -> Floats:
    """Return the log odds of a change point just before each of `words`.

    The score is a sum of these terms, weighted by `parameters`:

    - the off-topic evidence after the point, minus the evidence from words used on both sides, plus
      the evidence from words repeated on one side only, all divided by `sqrt(count_after)`;
    - the two-sample z statistic for a rise in the mean off-topic evidence;
    - minus the logs of `count_before` and `count_after`, the numbers of words on each side.
    """
    essay_index, word_counts = words.essay_index, np.bincount(words.essay_index)
    essay_start = (np.cumsum(word_counts) - word_counts)[essay_index]
    essay_length = word_counts[essay_index]
    essay_end, index = essay_start + essay_length, np.arange(len(essay_index))
    count_before, count_after = np.maximum(index - essay_start, 1), essay_end - index

    first_use, last_use, repeat_counts = _find_lemma_ranges(words)
    reuse_rate = parameters.reuse_rate
    random_reuse_probability = -np.expm1(-words.probability * essay_length / 2)
    reuse_evidence = np.minimum(
        np.log1p(reuse_rate / (1 - reuse_rate) / random_reuse_probability),
        parameters.max_reuse_evidence,
    )
    # A lemma's entries at its first and last use cancel in a suffix sum that includes both.
    shared_evidence = np.zeros(len(essay_index))
    shared_evidence[last_use] = reuse_evidence[first_use] + np.log(1 - reuse_rate)
    shared_evidence[first_use] -= reuse_evidence[first_use]
    repeats_at_first_use = np.zeros(len(essay_index))
    repeats_at_last_use = np.zeros(len(essay_index))
    repeats_at_first_use[first_use] = repeats_at_last_use[last_use] = repeat_counts

    summands = [repeats_at_first_use, repeats_at_last_use, words.evidence, shared_evidence]
    repeats_only_after, repeats_ending_after, off_topic_after, shared_after = _sum_suffixes(
        np.array(summands), essay_end
    )
    repeats_only_before = repeats_ending_after[essay_start] - repeats_ending_after
    off_topic_before = off_topic_after[essay_start] - off_topic_after
    mean_shift = off_topic_after / count_after - off_topic_before / count_before
    one_sided_weight = parameters.one_sided_word_weight
    evidence = (
        parameters.off_topic_weight * off_topic_after
        - parameters.shared_word_weight * shared_after
        + one_sided_weight * repeats_only_after * np.log1p(count_before / count_after)
        + one_sided_weight * repeats_only_before * np.log1p(count_after / count_before)
    )
    scores = (
        evidence / np.sqrt(count_after)
        + parameters.shift_weight * mean_shift * np.sqrt(count_before * count_after / essay_length)
        - parameters.after_penalty * np.log(count_after)
        - parameters.before_penalty * np.log(count_before)
    )
    has_enough_words = count_before >= parameters.min_words_before
    has_enough_words &= count_after >= parameters.min_words_after
    is_boundary = words.segment_index != roll(words.segment_index, 1)
    masked_scores: Floats = np.where(has_enough_words & is_boundary, scores, NO_CHANGE_POINT)
    return masked_scores


def _sum_suffixes(rows: Floats, ends: Ints) -> Floats:
    """Sum each of `rows` from each column up to that column's entry in `ends`."""
    # One cumulative sum serves the batch. In fixed point it is exact, so that no essay's rounding
    # depends on the essays before it.
    prefix_sums = np.zeros((len(rows), len(ends) + 1), np.int64)
    np.rint(rows * _FIXED_POINT_SCALE).astype(np.int64).cumsum(axis=1, out=prefix_sums[:, 1:])
    suffix_sums: Floats = (prefix_sums.take(ends, 1) - prefix_sums[:, :-1]) / _FIXED_POINT_SCALE
    return suffix_sums


def _find_lemma_ranges(words: TopicalWords) -> tuple[Ints, Ints, Ints]:
    """Return the first index, last index and repeat count of each distinct lemma of each essay."""
    sorted_lemmas, indices = sort_with_indices(words.lemma_hash)
    starts_group = mark_run_starts(sorted_lemmas) | mark_run_starts(words.essay_index[indices])
    firsts, use_counts = measure_runs(starts_group)
    return indices[firsts], indices[firsts + use_counts - 1], use_counts - 1
