"""The positions of bigrams in a prompt's essays: some are typical of openings, some of endings."""

from typing import Self

import numpy as np

from corater.numerics.hashing import SortedHashSet
from corater.numerics.token_batch import TokenBatch
from corater.schema.record import Floats, Ints, Record
from corater.screening.parameters import CoherenceParameters


class BigramPositions(Record):
    """How strongly each frequent bigram indicates each zone of an essay."""

    bigrams: SortedHashSet
    log_ratios: Floats
    """log(P(zone | bigram) / P(zone)), of shape (bigram_count, zone_count)."""

    @classmethod
    def fit(cls, batch: TokenBatch, parameters: CoherenceParameters) -> Self:
        """Count the bigrams of `batch` in the zones between `parameters.zone_edges`."""
        zones = _assign_zones(batch, parameters)
        zone_count, prior = len(parameters.zone_edges) + 1, parameters.position_prior
        bigrams, rows = np.unique(batch.bigram_hash, return_inverse=True)
        cells = np.bincount(rows * zone_count + zones, minlength=len(bigrams) * zone_count)
        counts = cells.reshape(-1, zone_count)
        marginal = (counts.sum(axis=0) + 1) / (len(batch) + zone_count)
        is_frequent = counts.sum(axis=1) >= parameters.min_ngram_count
        counts = counts[is_frequent]
        conditional = (counts + prior * marginal) / (counts.sum(axis=1, keepdims=True) + prior)
        return cls(
            bigrams=SortedHashSet(keys=bigrams[is_frequent]),
            log_ratios=np.log(conditional / marginal).astype(np.float16),
        )

    def compute_gain(self, batch: TokenBatch, parameters: CoherenceParameters) -> Floats:
        """Sum the log ratios of each essay in `batch`, with the `parameters` used by `fit`."""
        rows = self.bigrams.find_indices(batch.bigram_hash)
        token_indices = np.flatnonzero(rows >= 0)
        zones = _assign_zones(batch, parameters)[token_indices]
        gains = self.log_ratios[rows[token_indices], zones]
        return np.bincount(batch.essay_index[token_indices], gains, batch.essay_count).astype(float)


def _assign_zones(batch: TokenBatch, parameters: CoherenceParameters) -> Ints:
    offsets = np.arange(len(batch)) - batch.essay_starts[batch.essay_index]
    essay_lengths = batch.essay_ends - batch.essay_starts
    relative_positions = (offsets + 0.5) / essay_lengths[batch.essay_index]
    zones: Ints = np.digitize(relative_positions, parameters.zone_edges)
    return zones
