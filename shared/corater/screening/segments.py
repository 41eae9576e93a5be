"""Division of essays into segments, and Viterbi labelling of those segments."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from corater.numerics.arrays import compute_run_indices, measure_runs
from corater.numerics.hashing import mark_run_starts
from corater.numerics.token_batch import TokenBatch
from corater.schema.record import Bools, Floats, Ints
from corater.screening.parameters import SegmentationParameters

_FIXED_POINT_SCALE = 1000
_ESSAY_OFFSET = 2**36
"""Larger than any essay's total evidence in fixed point."""


class SpanExtents(NamedTuple):
    """For each token, properties of the span that contains it."""

    word_count: Floats
    starts_essay: Bools
    ends_essay: Bools


class Segments:
    """A batch's sentences, with long sentences split so that run-on text is still segmented."""

    def __init__(self, batch: TokenBatch, parameters: SegmentationParameters) -> None:
        """Segment `batch` by the length limits in `parameters`."""
        self.batch, self._switch_cost = batch, parameters.switch_cost
        self.is_start = np.zeros(len(batch), bool)
        """For each token: whether it starts a segment."""
        self.is_start[batch.sentence_starts] = True
        lengths = np.bincount(batch.sentence_index)
        for sentence in np.flatnonzero(lengths > parameters.max_sentence_tokens).tolist():
            start, length = batch.sentence_starts[sentence], lengths[sentence]
            piece_index = np.arange(length) * (length // parameters.segment_tokens) // length
            self.is_start[start : start + length] = mark_run_starts(piece_index)
        self.token_segment = compute_run_indices(self.is_start)
        """Each token's segment, numbered through the batch."""
        self.essay_index = batch.essay_index[self.is_start]
        """Each segment's essay."""
        _, self._lengths = measure_runs(self.is_start)

    def sum_tokens(self, values: Floats | Ints | Bools) -> Floats:
        """Return, for each segment, the sum of its tokens' `values`."""
        sums = np.bincount(self.token_segment, values, len(self.essay_index))
        return sums.astype(float, copy=False)

    def broadcast_sums(self, values: Floats | Bools) -> Floats:
        """Return, for each token, the sum of `values` over its segment."""
        return self.sum_tokens(values).repeat(self._lengths)

    def flag_tokens(self, evidence: Floats, switch_cost: float | None = None) -> Bools:
        """Mask the segments that the Viterbi path flags, given each token's `evidence`.

        `switch_cost` overrides the default cost of entering or leaving a flagged span.
        """
        switch_cost = switch_cost or self._switch_cost
        path = decode_viterbi(self.sum_tokens(evidence), self.essay_index, switch_cost)
        return path.repeat(self._lengths)

    def find_max_subarray(self, evidence: Floats) -> Floats:
        """Return each essay's largest sum of token `evidence` over consecutive segments, or 0."""
        # One running sum serves the batch. Fixed point keeps it exact, and subtracting a large
        # offset at each essay resets its running minimum.
        steps = np.round(self.sum_tokens(evidence) * _FIXED_POINT_SCALE).astype(np.int64)
        prefix_sums = np.cumsum(steps) - self.essay_index * _ESSAY_OFFSET
        sums_ending_here = prefix_sums - np.minimum.accumulate(prefix_sums - steps)
        max_sums = np.zeros(self.batch.essay_count, np.int64)
        np.maximum.at(max_sums, self.essay_index, sums_ending_here)
        return max_sums / _FIXED_POINT_SCALE

    def find_duplicates(self, hashes: Ints) -> Bools:
        """Mask each segment with the same token `hashes` as an earlier segment of its essay.

        Segments are compared by the sum of their hashes, which ignores order and hashes of 0.
        """
        checksums = self.sum_tokens(hashes).astype(np.uint64).astype(np.uint32)
        previous_use = self.batch.find_previous_occurrences(
            checksums[self.token_segment], self.is_start
        )
        is_repeat = previous_use[self.is_start] >= 0
        is_duplicate: Bools = (is_repeat & (checksums > 0))[self.token_segment]
        return is_duplicate

    def measure_spans(self, token_mask: Bools, is_word: Bools) -> SpanExtents:
        """Measure each essay's runs of equal values in `token_mask`, counting only `is_word`."""
        is_essay_boundary = np.append(self.batch.is_essay_start, True)
        starts, lengths = measure_runs(self.batch.is_essay_start | mark_run_starts(token_mask))
        word_counts = np.add.reduceat(is_word, starts, dtype=float)
        columns = word_counts, is_essay_boundary[starts], is_essay_boundary[starts + lengths]
        return SpanExtents._make(column.repeat(lengths) for column in columns)


def decode_viterbi(evidence: Floats, essay_index: Ints, switch_cost: float) -> Bools:
    """Flag the segments that maximize each essay's flagged evidence minus its switch costs.

    Args:
        evidence: The evidence of each segment.
        essay_index: The essay of each segment, in ascending order.
        switch_cost: The cost of each entry to or exit from the flagged state.

    >>> evidence = np.array([-9, 5, -9, 4, -1, 4, -9])
    >>> decode_viterbi(evidence, np.zeros(7, int), 3).astype(int).tolist()
    [0, 0, 0, 1, 1, 1, 0]
    """

    # With two states, a pass needs only the flagged state's margin over the other. That margin is
    # clipped to the switch cost, at which either state can be reached from the other.
    def advance_margin(margin: float, segment_evidence: float) -> float:
        total = margin + segment_evidence
        return switch_cost if total > switch_cost else max(total, -switch_cost)

    is_flagged = np.zeros(len(evidence), dtype=bool)
    # A flagged span costs two switches, so essays with less positive evidence skip the Python loop.
    (candidates,) = (np.bincount(essay_index, np.maximum(evidence, 0)) > 2 * switch_cost).nonzero()
    if not len(candidates):
        return is_flagged
    starts, ends = np.searchsorted(essay_index, [candidates, candidates + 1]).tolist()
    for start, end in zip(starts, ends, strict=True):
        values = evidence[start:end].tolist()
        forward = accumulate(values, advance_margin, initial=-switch_cost)
        backward = list(accumulate(values[:0:-1], advance_margin, initial=-switch_cost))[::-1]
        is_flagged[start:end] = [
            left + value + right > 0
            for left, value, right in zip(forward, values, backward, strict=False)
        ]
    return is_flagged
