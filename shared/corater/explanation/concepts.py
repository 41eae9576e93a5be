"""Selects a few specific concepts of the best answers, and checks whether an essay covers each."""

import numpy as np

from corater.explanation.records import ConceptCoverage
from corater.numerics.hashing import hash_pair, hash_words
from corater.numerics.token_batch import TokenBatch, hash_stems
from corater.proofreading import ProofreadResult
from corater.schema.payload import Payload
from corater.schema.record import Bools, Floats, Ints
from corater.schema.stage import Stage
from corater.screening.word_frequencies import WordFrequencies
from corater.serialization.model_file import ModelFile
from corater.stages import concept, content
from corater.stages.concept.senses import mask_content_words
from corater.stages.content.similarity import SimilarityModel
from corater.text.lexicon import get_zipf_by_hash, is_ordinary_word

_MAX_COVERED_CONCEPTS = 8
_MAX_MISSED_CONCEPTS = 4
_MAX_ZIPF = 4.8
"""A word with a higher Zipf frequency in English is too general to name a concept."""
_MAX_MODEL_ANSWER_ZIPF = 5.2
"""Replaces `_MAX_ZIPF` for a model answer. Higher, since a person chose the words."""
_MIN_KEYNESS = 2.3
"""A log ratio: the training essays must use the word ten times as often as English does."""
_TOP_ESSAY_FRACTION = 0.2
_MIN_TOP_USAGE = 0.4
"""The minimum fraction of the top training essays that use a concept's word."""
_MIN_USAGE_GAP = 0.2
"""The minimum difference between that fraction in the top essays and in the other essays."""
_UNLISTED_BIGRAM_PMI = -50
"""The pointwise mutual information assumed for a bigram that the frequency table lacks."""


def find_key_concepts(
    model_file: ModelFile, payload: Payload, proofreading: ProofreadResult
) -> tuple[ConceptCoverage, ...]:
    """Return the key concepts that an essay covers, then those that it misses.

    The concepts come from the prompt's model answer, or else from the best training essays.

    Args:
        model_file: The model that scored the essay.
        payload: The essay after the model's stages.
        proofreading: The essay's errors, whose corrections also count as covering a concept.
    """
    if Stage.CONCEPT not in model_file.manifest.stages:
        return ()
    concept_model = model_file.load_part(Stage.CONCEPT, concept.ConceptModel)
    content_model = model_file.load_part(Stage.CONTENT, content.ContentModel)
    answer, screening = concept_model.get_answer(payload.prompt), content_model.screening
    has_model_answer = payload.prompt in concept_model.supplied_answers
    if not answer.words or not payload.tokens.tags:
        return ()
    if model_file.manifest.pooled and not has_model_answer:
        return ()

    word_hashes = hash_words(answer.words)
    stem_hashes = hash_stems(" ".join(answer.words).encode())
    zipf = get_zipf_by_hash(word_hashes)
    usage_gaps = _compute_usage_gaps(word_hashes, content_model.similarity)
    max_zipf = _MAX_MODEL_ANSWER_ZIPF if has_model_answer else _MAX_ZIPF
    is_specific = (zipf < max_zipf) & _is_noun(word_hashes, screening.word_frequencies)
    if not has_model_answer:
        is_specific &= list(map(is_ordinary_word, answer.words))  # excludes names
        is_specific &= screening.statistics.lemma_keyness.get(word_hashes, 0) >= _MIN_KEYNESS
        is_specific &= usage_gaps >= _MIN_USAGE_GAP

    # Any form covers a concept: a synonym, a misspelling, or a use in text that earns no credit.
    batch = TokenBatch([payload])
    corrections = " ".join(error.correction or "" for error in proofreading.errors).lower().encode()
    essay_stems = np.append(batch.stem_hash, hash_stems(corrections) if corrections.strip() else [])
    is_covered = np.isin(
        answer.concepts, concept_model.senses.lookup_concepts(batch, mask_content_words(batch))
    )
    is_covered |= np.isin(stem_hashes, essay_stems)
    is_covered |= [word in proofreading.text.document.text.lower() for word in answer.words]
    is_missed = ~is_covered & ~screening.prompt_hashes[payload.prompt].question.contains(
        stem_hashes
    )

    order = np.lexsort((zipf, -answer.counts if has_model_answer else -usage_gaps))
    selected_indices = [
        *order[(is_specific & is_covered)[order]][:_MAX_COVERED_CONCEPTS],
        *order[(is_specific & is_missed)[order]][:_MAX_MISSED_CONCEPTS],
    ]
    return tuple(
        ConceptCoverage(
            word=answer.words[index],
            name=concept_model.senses.names[answer.concepts[index]],
            covered=is_covered[index],
        )
        for index in selected_indices
    )


def _compute_usage_gaps(word_hashes: Ints, similarity: SimilarityModel) -> Floats:
    """Return the fraction of the top essays that use each word, minus that of the other essays.

    The result is 0 for a word that less than `_MIN_TOP_USAGE` of the top essays use.
    """
    vector_space, columns = similarity.vector_space, similarity.vocabulary.find_indices(word_hashes)
    is_top = vector_space.ranks >= np.quantile(vector_space.ranks, 1 - _TOP_ESSAY_FRACTION)
    if is_top.all():
        return np.zeros(len(word_hashes))
    uses_word = (vector_space.essay_matrix[:, columns].toarray() > 0) & (columns >= 0)
    top_usage = uses_word[is_top].mean(axis=0)
    gaps: Floats = (top_usage - uses_word[~is_top].mean(axis=0)) * (top_usage >= _MIN_TOP_USAGE)
    return gaps


def _is_noun(word_hashes: Ints, frequencies: WordFrequencies) -> Bools:
    """Guess whether each word is a noun from the words that precede it in English.

    A model stores no part-of-speech tags for these words. A word too rare to have a listed
    bigram counts as a noun.
    """

    def compute_max_pmi(*preceding_words: str) -> Floats:
        bigram_hashes = (
            hash_pair(hash_words([word]).repeat(len(word_hashes)), word_hashes)
            for word in preceding_words
        )
        pmis = [
            frequencies.bigram_pmi.get(hashes, _UNLISTED_BIGRAM_PMI) for hashes in bigram_hashes
        ]
        max_pmi: Floats = np.max(pmis, axis=0)
        return max_pmi

    noun_pmi = compute_max_pmi("the", "of")
    verb_pmi = compute_max_pmi("to", "can")
    modifier_pmi = compute_max_pmi("very", "is", "be", "more")
    is_noun: Bools = noun_pmi >= np.maximum(verb_pmi, modifier_pmi)
    return is_noun
