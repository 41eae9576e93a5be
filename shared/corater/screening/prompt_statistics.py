"""Statistics of a prompt's training essays: their topic words, word order and shared n-grams."""

from typing import Self

import numpy as np
from pydantic import Field

from corater.numerics.hashing import SortedHashMap, SortedHashSet, hash_ngrams, sort_with_indices
from corater.numerics.token_batch import build_count_matrix, compute_group_means
from corater.schema.record import Bools, Floats, Ints, Record
from corater.screening.bigrams import BigramModels
from corater.screening.coherence import FourGramModel
from corater.screening.core_words import CoreWords
from corater.screening.parameters import (
    CopyingParameters,
    GibberishParameters,
    OffTopicParameters,
    ScreeningParameters,
)
from corater.screening.positions import BigramPositions
from corater.screening.word_attributes import WordAttributes, to_topical_probability

_TAG_CLASS_COUNT = 128
_MAX_FUNCTION_WORDS = 128
_CLASS_COUNT = _TAG_CLASS_COUNT + _MAX_FUNCTION_WORDS
"""A word class is an ASCII tag character, or one of the most frequent function words."""


class PromptStatistics(Record):
    """What screening learns from the training essays, apart from its thresholds."""

    lemma_keyness: SortedHashMap = Field(alias="topic")
    """Each lemma's keyness: log(frequency in the essays / frequency in English)."""
    default_keyness: float = Field(alias="unseen_topic")
    """The keyness of a lemma that is not in `lemma_keyness`."""
    core_words: CoreWords
    terms: SortedHashSet
    """Names and jargon: words that the higher-scoring essays use and the dictionary lacks."""
    function_words: SortedHashSet
    class_pmi: Floats
    """The pointwise mutual information (PMI) of adjacent word classes, indexed [first, second]."""
    bigrams: BigramModels = Field(default_factory=BigramModels.create_empty)
    four_grams: FourGramModel
    positions: BigramPositions
    shared_ngrams: SortedHashSet
    """Long n-grams that several essays share, which are mostly from the source passage."""

    @classmethod
    def fit(
        cls, words: WordAttributes, ranks: Ints, groups: Ints, parameters: ScreeningParameters
    ) -> Self:
        """Compute the statistics of a set of training essays.

        Args:
            words: The essays, with their dictionary attributes.
            ranks: The rank of each essay's score on the scale.
            groups: Each essay's cross-validation group: its distinct text, or its pooled prompt.
            parameters: The minimum counts and the priors.
        """
        batch, gibberish = words.batch, parameters.gibberish
        function_words = _select_most_frequent(
            batch.word_hash[words.is_word & ~words.is_topical], gibberish.min_class_count
        )
        keyness, default_keyness = _fit_keyness(words, groups, parameters.off_topic)
        return cls(
            lemma_keyness=keyness,
            default_keyness=default_keyness,
            core_words=CoreWords.fit(words, parameters.off_topic),
            terms=_find_terms(words, ranks, gibberish),
            function_words=function_words,
            class_pmi=_fit_class_pmi(_classify_tokens(words, function_words), batch.tag, gibberish),
            bigrams=BigramModels.fit(batch.word_hash, parameters.smoothing),
            four_grams=FourGramModel.fit(batch.word_hash, parameters.coherence),
            positions=BigramPositions.fit(batch, parameters.coherence),
            shared_ngrams=_find_shared_ngrams(words, parameters.copying),
        )

    def has_short_answers(self, parameters: ScreeningParameters) -> bool:
        """Return whether the median essay has at most `parameters.short_answer_words` words."""
        return self.core_words.median_word_count <= parameters.short_answer_words

    def get_keyness(self, words: WordAttributes) -> Floats:
        """Return the keyness of each token of `words`, or 0 if the token is not topical."""
        keyness = np.zeros(len(words.batch))
        indices = np.flatnonzero(words.is_topical)
        keyness[indices] = self.lemma_keyness.get(
            words.batch.lemma_hash[indices], self.default_keyness
        )
        return keyness

    def compute_word_order_pmi(self, words: WordAttributes) -> Floats:
        """Return the PMI, in nats, of each token's class in `words` with the previous token's."""
        classes = _classify_tokens(words, self.function_words)
        pmi = np.zeros(len(classes))
        pmi[1:] = self.class_pmi[classes[:-1], classes[1:]] * ~words.batch.is_essay_start[1:]
        return pmi

    def find_unknown_words(self, words: WordAttributes) -> Bools:
        """Return a mask of the `words` that are neither in the dictionary nor in `terms`."""
        is_unknown: Bools = words.is_alphabetic & (words.zipf == 0)
        is_unknown[is_unknown] = ~self.terms.contains(words.batch.word_hash[is_unknown])
        return is_unknown


def _fit_keyness(
    words: WordAttributes, groups: Ints, parameters: OffTopicParameters
) -> tuple[SortedHashMap, float]:
    """Return the keyness of each lemma that several groups use, and the default keyness."""
    batch, is_topical = words.batch, words.is_topical
    lemmas, lemma_ids = np.unique(batch.lemma_hash[is_topical], return_inverse=True)
    counts_by_group = build_count_matrix(
        lemma_ids, groups[batch.essay_index[is_topical]], (len(lemmas), groups.max() + 1)
    )
    # A lemma that only one essay, or one pooled prompt, uses predicts nothing about the others. So
    # each lemma's largest count is dropped, and that probability mass goes to general English.
    counts = (
        counts_by_group.sum(axis=1) - counts_by_group.max(axis=1).toarray()
        if len(lemmas)
        else np.zeros(0)
    )
    probabilities = counts.astype(float) / max(len(lemma_ids), 1)
    background_weight = max(1 - probabilities.sum(), parameters.min_background_weight)
    token_zipf = np.where(words.zipf > 0, words.zipf, parameters.unknown_word_zipf)[is_topical]
    english_probabilities = to_topical_probability(
        compute_group_means(token_zipf, lemma_ids, len(lemmas))
    )
    keyness = np.log(probabilities / english_probabilities + background_weight).astype(np.float32)
    table = SortedHashMap(keys=lemmas[counts > 0], values=keyness[counts > 0])
    return table, float(np.log(background_weight))


def _find_terms(
    words: WordAttributes, ranks: Ints, parameters: GibberishParameters
) -> SortedHashSet:
    """Return the non-dictionary words that enough essays at or above the median score use."""
    batch, is_high_scoring = words.batch, ranks >= np.median(ranks)
    is_candidate = batch.mark_first_occurrences(
        batch.word_hash, words.is_alphabetic & (words.zipf == 0)
    )
    candidates, essay_counts = np.unique(
        batch.word_hash[is_candidate & is_high_scoring[batch.essay_index]], return_counts=True
    )
    min_essays = max(
        parameters.min_term_essays, parameters.min_term_fraction * is_high_scoring.sum()
    )
    return SortedHashSet.from_hashes(candidates[essay_counts >= min_essays])


def _find_shared_ngrams(words: WordAttributes, parameters: CopyingParameters) -> SortedHashSet:
    batch, word_indices = words.batch, np.flatnonzero(words.is_word)
    sorted_ngrams, starts = sort_with_indices(
        hash_ngrams(batch.word_hash[word_indices], parameters.shared_ngram_length)
    )
    is_new_ngram = np.diff(sorted_ngrams, prepend=0) != 0
    is_new_essay = np.diff(batch.essay_index[word_indices[starts]], prepend=-1) != 0
    ngrams, essay_counts = np.unique(sorted_ngrams[is_new_ngram | is_new_essay], return_counts=True)
    min_essays = max(
        parameters.min_sharing_essays, parameters.min_sharing_fraction * batch.essay_count
    )
    return SortedHashSet.from_hashes(ngrams[essay_counts >= min_essays])


def _select_most_frequent(word_hashes: Ints, min_count: int) -> SortedHashSet:
    distinct_hashes, counts = np.unique(word_hashes, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:_MAX_FUNCTION_WORDS]
    return SortedHashSet.from_hashes(distinct_hashes[order[counts[order] >= min_count]])


def _classify_tokens(words: WordAttributes, function_words: SortedHashSet) -> Ints:
    indices = function_words.find_indices(words.batch.word_hash)
    return np.where(indices >= 0, _TAG_CLASS_COUNT + indices, words.batch.tag)


def _fit_class_pmi(classes: Ints, tags: Ints, parameters: GibberishParameters) -> Floats:
    def count_pairs(rows: Ints, columns: Ints) -> Floats:
        cells = np.bincount(rows.astype(int) * _CLASS_COUNT + columns, minlength=_CLASS_COUNT**2)
        return cells.reshape(_CLASS_COUNT, _CLASS_COUNT).astype(float)

    def estimate_lift(observed: Floats, prior_lift: Floats | float) -> Floats:
        """Return the ratio of observed to expected counts, shrunk towards `prior_lift`."""
        expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / max(observed.sum(), 1)
        prior = parameters.class_prior
        lift: Floats = (observed + prior * prior_lift) / (expected + prior)
        return lift

    # A rare pair of classes is shrunk towards the lift of their most frequent tags.
    modal_tags = count_pairs(classes, tags).argmax(axis=1)
    tag_lift = estimate_lift(count_pairs(tags[:-1], tags[1:]), 1.0)[np.ix_(modal_tags, modal_tags)]
    pmi: Floats = np.log(estimate_lift(count_pairs(classes[:-1], classes[1:]), tag_lift))
    return np.clip(pmi, *parameters.class_pmi_range).astype(np.float16)
