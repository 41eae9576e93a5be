"""The result of screening a batch, from which the content stage computes its features."""

from typing import NamedTuple

import numpy as np

from corater.numerics.token_batch import TokenBatch
from corater.schema import tags
from corater.schema.record import Bools, Floats, Ints
from corater.schema.token_label import credit_suspect_tokens
from corater.screening.word_attributes import WordAttributes


class TokenScores(NamedTuple):
    """Arrays with an entry for each token."""

    is_unknown: Bools
    keyness: Floats
    word_order_pmi: Floats
    stray: Floats
    filler: Floats
    restated: Floats
    """`stray`, `filler` and `restated` are the token's evidence for each kind of padding."""
    ending: Floats
    opening: Floats
    """`ending` and `opening` are the score of that end's change point, for tokens beyond it."""


class ScreeningResult(NamedTuple):
    """A batch with its token labels, token scores and essay features."""

    words: WordAttributes
    """`words.batch.token_label` holds each token's label."""
    token_scores: TokenScores
    features: dict[str, Floats]
    """Arrays with an entry for each essay, by feature name."""

    @property
    def batch(self) -> TokenBatch:
        return self.words.batch

    @property
    def is_misspelled(self) -> Bools:
        """The words that are not in the dictionary, not terms of the prompt, and not names."""
        return self.token_scores.is_unknown & ~self.batch.match_tags(tags.PROPER_NOUN)

    def expand_variants(self) -> tuple[ScreeningResult, Ints]:
        """Return a result for all variants, and the indices of the essays with a screened variant.

        Every essay's unscreened variant comes first, then the screened variants. That is the order
        which `merge_variants` expects.
        """
        batch = self.batch
        unscreened_labels = np.frombuffer(
            credit_suspect_tokens(batch.token_label.tobytes()), np.uint8
        )
        suspect_essay_indices = np.flatnonzero(
            batch.count_per_essay(unscreened_labels != batch.token_label)
        )
        if not len(suspect_essay_indices):
            return self, suspect_essay_indices
        essay_indices = np.append(np.arange(batch.essay_count), suspect_essay_indices)
        token_indices = batch.get_token_indices(essay_indices)
        labels = np.append(unscreened_labels, batch.token_label[token_indices[len(batch) :]])
        variants = ScreeningResult(
            self.words.select_essays(essay_indices).with_labels(labels),
            TokenScores._make(values[token_indices] for values in self.token_scores),
            {name: values[essay_indices] for name, values in self.features.items()},
        )
        return variants, suspect_essay_indices
