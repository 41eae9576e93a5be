"""Per-essay counts of the words, sentences and spans that earn credit."""

import numpy as np

from corater.numerics.arrays import measure_runs
from corater.numerics.hashing import mark_run_starts
from corater.numerics.token_batch import TokenBatch
from corater.schema import tags
from corater.schema.record import Floats, Ints
from corater.schema.token_label import TokenLabel


class CreditedCounts:
    """Counts over the text of `batch` that earns credit, which several feature families share.

    Attributes:
        is_earned: Whether each token earns credit.
        word_indices: Token indices of the credited words, without conjuncts and punctuation.
        word_counts: The number of credited words in each essay.
        sentence_essay_indices: The essay index of each sentence that has a credited word.
        sentence_lengths: The number of credited words in each of those sentences.
        sentence_counts: The number of sentences with a credited word in each essay.
    """

    def __init__(self, batch: TokenBatch) -> None:
        self.batch = batch
        self.is_earned = batch.token_label == TokenLabel.EARNED
        is_credited_word = batch.is_counted & batch.match_tags(tags.WORD)
        self.word_indices = np.flatnonzero(is_credited_word)
        self.word_counts = batch.count_per_essay(is_credited_word)
        self.sentence_essay_indices, self.sentence_lengths = self.measure_segments(
            batch.sentence_index
        )
        self.sentence_counts = self.count_by_essay(self.sentence_essay_indices)

    def measure_segments(self, segment_indices: Ints) -> tuple[Ints, Ints]:
        """Return the essay index and the word count of each segment that has a credited word.

        `segment_indices` gives each token's sentence, paragraph or argument.
        """
        first_words, word_counts = measure_runs(mark_run_starts(segment_indices[self.word_indices]))
        return self.batch.essay_index[self.word_indices[first_words]], word_counts

    def count_by_essay(self, essay_indices: Ints) -> Floats:
        """Count how often each essay of the batch occurs in `essay_indices`."""
        return np.bincount(essay_indices, minlength=self.batch.essay_count).astype(float)

    def count_spans_by_kind(self, kinds: Ints, starts: Ints, max_kind: int) -> Floats:
        """Count the spans that start in credited text.

        Args:
            kinds: Each span's kind.
            starts: The index of each span's first token in the batch.
            max_kind: The largest possible kind.

        Returns:
            An array of shape (`max_kind` + 1, essays).
        """
        essay_count, is_credited = self.batch.essay_count, self.is_earned[starts]
        cells = kinds[is_credited] * essay_count + self.batch.essay_index[starts[is_credited]]
        counts = np.bincount(cells, minlength=(max_kind + 1) * essay_count)
        return counts.reshape(-1, essay_count).astype(float)
