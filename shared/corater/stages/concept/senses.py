"""Word sense disambiguation: each word gets the one concept that a prompt's essays suggest."""

from collections import Counter
from typing import Self

import numpy as np

from corater.numerics.hashing import SortedHashMap, SortedHashSet, hash_words
from corater.numerics.token_batch import TokenBatch
from corater.schema import tags
from corater.schema.record import Bools, Ints, Record
from corater.stages.concept.thesaurus import Thesaurus

_AUXILIARIES = SortedHashSet.from_hashes(hash_words(["be", "have", "do", "not"]))
# A word that the thesaurus lacks becomes a concept if the essays that use it reach both minimums.
_MIN_ESSAY_COUNT = 5
_MIN_ESSAY_FRACTION = 0.02
# Smoothing terms of a sense's score in `_resolve_word_senses`.
_CONCEPT_SIZE_SMOOTHING = 20
_POSITION_SMOOTHING = 3


class WordSenses(Record):
    """A map from words to concepts."""

    concepts: SortedHashMap
    """By word hash, the concept's index in `names`."""
    names: tuple[str, ...]

    @classmethod
    def fit(cls, thesaurus: Thesaurus, essays: TokenBatch, answers: TokenBatch) -> Self:
        """Choose one concept for each word.

        Args:
            thesaurus: The words of each concept. A word may be under several.
            essays: The training essays. A word that is frequent in `essays`, and not in
                `thesaurus`, becomes a new concept.
            answers: The model answers, if any. A content word with no concept gets a new concept.
        """
        is_first_use = essays.mark_first_occurrences(essays.lemma_hash, mask_content_words(essays))
        lemmas, essay_counts = np.unique(essays.lemma_hash[is_first_use], return_counts=True)
        concepts = _resolve_word_senses(thesaurus, SortedHashMap(keys=lemmas, values=essay_counts))
        min_essay_count = max(_MIN_ESSAY_COUNT, _MIN_ESSAY_FRACTION * essays.essay_count)
        frequent_lemmas = SortedHashSet(keys=lemmas[essay_counts >= min_essay_count])
        senses = cls(concepts=concepts, names=tuple(thesaurus))
        senses = senses._with_new_concepts(
            essays, is_first_use & frequent_lemmas.contains(essays.lemma_hash)
        )
        return senses.with_answer_words(answers)

    def with_answer_words(self, answers: TokenBatch) -> Self:
        """Return a copy with a new concept for each content word of `answers` that has none."""
        return self._with_new_concepts(answers, mask_content_words(answers))

    def lookup_concepts(self, batch: TokenBatch, mask: Bools) -> Ints:
        """Return the concept of each token of `batch`, or -1 if it has none or is not in `mask`.

        The lemma is looked up first, and then the word itself, since a thesaurus may list either.
        """
        token_concepts, token_indices = np.full(len(batch), -1), np.flatnonzero(mask)
        token_concepts[token_indices] = self.concepts.get(batch.lemma_hash[token_indices], -1)
        missing_indices = token_indices[token_concepts[token_indices] < 0]
        token_concepts[missing_indices] = self.concepts.get(batch.word_hash[missing_indices], -1)
        return token_concepts

    def _with_new_concepts(self, batch: TokenBatch, mask: Bools) -> Self:
        token_indices = np.flatnonzero(mask & (self.lookup_concepts(batch, mask) < 0))
        new_lemmas, first_indices = np.unique(batch.lemma_hash[token_indices], return_index=True)
        new_concepts = len(self.names) + np.arange(len(new_lemmas), dtype=np.int32)
        concepts = SortedHashMap.from_items(
            np.concatenate([self.concepts.keys, new_lemmas]),
            np.concatenate([self.concepts.values, new_concepts]),
        )
        new_names = batch.get_lemmas(token_indices[first_indices])
        return type(self)(concepts=concepts, names=(*self.names, *new_names))


def mask_content_words(batch: TokenBatch) -> Bools:
    """Return whether each token of `batch` is a noun, verb, adjective or adverb.

    Auxiliaries, conjuncts and anonymization masks (whose "@" sorts before "a") are excluded.
    """
    mask = batch.match_tags(tags.CONTENT) & ~batch.is_conjunct & (batch.first_byte >= ord("a"))
    return mask & ~_AUXILIARIES.contains(batch.lemma_hash)


def _resolve_word_senses(thesaurus: Thesaurus, essay_counts: SortedHashMap) -> SortedHashMap:
    """Map each word's hash to the best of the concepts that list it.

    A concept that is named after the word takes precedence. Otherwise a concept scores higher if it
    lists the word early and often, and if its other words have high `essay_counts`.
    """
    word_counters = [Counter(words) for words in thesaurus.values()]
    concept_sizes = np.array([len(counter) for counter in word_counters])
    # The arrays below have one entry for each pair of a concept and one of its distinct words.
    concepts = np.repeat(np.arange(len(word_counters), dtype=np.int32), concept_sizes)
    word_hashes = hash_words(word for counter in word_counters for word in counter)
    mention_counts = np.array([count for counter in word_counters for count in counter.values()])
    positions = np.arange(len(word_hashes)) - (np.cumsum(concept_sizes) - concept_sizes)[concepts]
    _, word_indices, sense_counts = np.unique(word_hashes, return_inverse=True, return_counts=True)
    # A word's evidence is divided among its senses, and does not support the word itself.
    evidence = np.log1p(essay_counts.get(word_hashes, 0)) / sense_counts[word_indices]
    other_evidence = np.bincount(concepts, evidence, len(concept_sizes))[concepts] - evidence
    smoothed_support = (other_evidence + 1) / (concept_sizes[concepts] + _CONCEPT_SIZE_SMOOTHING)
    name_hashes = hash_words(name.partition(" (")[0].lower() for name in thesaurus)
    is_concept_name = name_hashes[concepts] == word_hashes
    negated_scores = -smoothed_support * mention_counts / np.sqrt(positions + _POSITION_SMOOTHING)
    order = np.lexsort((negated_scores, ~is_concept_name))
    return SortedHashMap.from_items(word_hashes[order], concepts[order])
