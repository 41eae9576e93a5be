"""Core words: the topical lemmas that many of a prompt's essays use.

An essay on a related topic has many of the prompt's other words, but lacks the core words.
"""

from typing import NamedTuple, Self

import numpy as np
from pydantic import Field

from corater.numerics.hashing import SortedHashMap
from corater.schema.record import Floats, Record
from corater.screening.parameters import OffTopicParameters
from corater.screening.word_attributes import WordAttributes


class CoreWordUse(NamedTuple):
    """Arrays with an entry for each essay. Both are 0 if the prompt has no core words."""

    shortfall: Floats
    """log(expected / observed weight of core words): about 0 for an essay with all core words, and
    2 for an essay with none. The expected weight is lower for a short essay."""
    log_count: Floats
    """The weighted mean over the core words of log(1 + uses)."""


class CoreWords(Record):
    """A prompt's core words, with the weight of each."""

    lemma_weights: SortedHashMap = Field(alias="lemmas")
    """Proportional to -log P(an essay lacks the lemma), and summing to 1."""
    median_word_count: float = Field(alias="typical_words")
    """The median length of the training essays."""

    @classmethod
    def fit(cls, words: WordAttributes, parameters: OffTopicParameters) -> Self:
        """Select the lemmas of `words` that exceed `parameters.core_word_fraction` of essays."""
        batch = words.batch
        is_first_use = batch.mark_first_occurrences(batch.lemma_hash, words.is_topical)
        lemmas, essay_counts = np.unique(batch.lemma_hash[is_first_use], return_counts=True)
        essay_fraction = essay_counts / (batch.essay_count + 2)
        # A pooled model has no single topic, and so no core words.
        has_one_prompt = len({payload.prompt for payload in batch.payloads}) == 1
        is_core = (essay_fraction > parameters.core_word_fraction) & has_one_prompt
        surprisal = -np.log1p(-essay_fraction[is_core])
        weights = (surprisal / surprisal.sum()).astype(np.float32)
        return cls(
            lemma_weights=SortedHashMap(keys=lemmas[is_core], values=weights),
            median_word_count=max(float(np.median(batch.count_per_essay(words.is_word))), 1),
        )

    def measure_use(self, words: WordAttributes, parameters: OffTopicParameters) -> CoreWordUse:
        """Measure the core words of each essay in `words`, with the priors in `parameters`."""
        batch, core_count = words.batch, len(self.lemma_weights)
        if not core_count:
            return CoreWordUse(*np.zeros((2, batch.essay_count)))
        columns = self.lemma_weights.find_indices(batch.lemma_hash[words.is_topical])
        cells = batch.essay_index[words.is_topical] * core_count + columns
        cells, counts = np.unique(cells[columns >= 0], return_counts=True)
        essay_index, columns = np.divmod(cells, core_count)
        weights = self.lemma_weights.values[columns]
        coverage = np.bincount(essay_index, weights, batch.essay_count)
        relative_length = np.minimum(
            batch.count_per_essay(words.is_word) / self.median_word_count, 1
        )
        expected = np.sqrt(relative_length + parameters.core_length_prior)
        return CoreWordUse(
            shortfall=np.log(expected / (coverage + parameters.core_coverage_prior)),
            log_count=np.bincount(essay_index, weights * np.log1p(counts), batch.essay_count),
        )
