"""The features that advisory rules test, computed on the whole essay whether credited or not."""

from collections import defaultdict

import numpy as np

from corater.numerics.token_batch import divide_or_zero
from corater.schema.record import Floats, Ints
from corater.schema.tags import PROPER_NOUN
from corater.schema.token_label import PROVEN_LABELS, TokenLabel
from corater.screening.coherence import compute_cache_gain
from corater.screening.evidence import ScreeningEvidence
from corater.screening.word_attributes import STOP_WORD_ZIPF

_FUNCTION_WORD_FRACTION = 0.5
"""The approximate fraction of an essay's tokens that are function words."""


def compute_advisory_features(evidence: ScreeningEvidence, labels: Ints) -> dict[str, Floats]:
    """Compute each essay's features from `evidence` and `labels`, each token's `TokenLabel`."""
    words, batch, parameters = evidence.words, evidence.words.batch, evidence.parameters
    word_count = batch.count_per_essay(words.is_word)
    prompts = [evidence.prompt_hashes[payload.prompt] for payload in batch.payloads]
    min_prompt_words = parameters.off_topic.min_prompt_words
    has_prompt_text, has_model_answer = np.array(
        [(prompt.stem_count >= min_prompt_words, prompt.answer_words > 0) for prompt in prompts]
    ).T
    is_unrelated = batch.count_per_essay(evidence.is_prompt_word) == 0
    label_counts: dict[TokenLabel, Floats] = defaultdict(lambda: np.zeros(batch.essay_count))
    for label in evidence.label_masks:
        label_counts[PROVEN_LABELS.get(label, label)] += batch.count_per_essay(
            (labels == label) & words.is_word
        )
    weighted_word_count = evidence.topic.count_weighted_words()
    core_word_use = evidence.statistics.core_words.measure_use(words, parameters.off_topic)
    return {
        "words": word_count,
        **{f"{kind.label}_words": count for kind, count in label_counts.items()},
        **{
            f"{kind.label}_share": divide_or_zero(count, word_count)
            for kind, count in label_counts.items()
        },
        "borrowed_share": batch.compute_essay_means(
            evidence.is_reworded, evidence.is_non_conjunct_word
        ),
        "longest_borrowing": evidence.segments.find_max_subarray(evidence.borrowing_evidence),
        # Both `unrelated_` features are 0 for an essay that uses a topical word of its prompt.
        "unrelated_words": word_count * has_prompt_text * is_unrelated,
        "unrelated_topical_words": weighted_word_count * has_model_answer * is_unrelated,
        "off_topic_score": evidence.topic.compute_mean_evidence() + core_word_use.shortfall,
        "core_word_use": core_word_use.log_count,
        "subject_keyness": _compute_subject_keyness(evidence),
        "foreign_share": batch.compute_essay_means(words.is_foreign, words.is_alphabetic),
        "unknown_words": batch.count_per_essay(evidence.is_unknown),
        "unknown_share": batch.compute_essay_means(evidence.is_unknown, words.is_alphabetic),
        "rare_share": divide_or_zero(
            batch.count_per_essay(evidence.is_rare),
            batch.count_per_essay(words.is_alphabetic) + parameters.stuffing.rare_fraction_prior,
        ),
        "incoherence": _score_incoherence(evidence),
    }


def _compute_subject_keyness(evidence: ScreeningEvidence) -> Floats:
    """Return the mean keyness of the words that each essay repeats, which name its subject.

    Rarer words have more weight. Names have none, since a genuine example repeats them.
    """
    words, batch, parameters = evidence.words, evidence.words.batch, evidence.parameters.off_topic
    (indices,) = ((evidence.topic.previous_use >= 0) & ~batch.match_tags(PROPER_NOUN)).nonzero()
    weights = np.minimum(STOP_WORD_ZIPF - words.zipf[indices], parameters.max_subject_rarity)
    keyness = np.minimum(evidence.keyness[indices], parameters.max_subject_keyness)
    essay_index = batch.essay_index[indices]
    means: Floats = np.bincount(essay_index, weights * keyness, batch.essay_count) / (
        np.bincount(essay_index, weights, batch.essay_count) + parameters.subject_prior
    )
    return means


def _score_incoherence(evidence: ScreeningEvidence) -> Floats:
    """Return the negated log-likelihood gain of four context models, divided by sqrt(length)."""
    words, batch, parameters = evidence.words, evidence.words.batch, evidence.parameters.coherence
    topical_indices = np.flatnonzero(evidence.is_topical & (words.zipf > 0))
    topical_gain = compute_cache_gain(
        batch,
        topical_indices,
        batch.find_previous_occurrences(batch.lemma_hash, topical_indices),
        evidence.topical_probability[topical_indices],
        parameters,
    )
    function_indices = np.flatnonzero(evidence.is_function_word)
    function_word_gain = compute_cache_gain(
        batch,
        function_indices,
        evidence.previous_function_word_use,
        np.exp(evidence.likelihoods.unigram.prompt[function_indices]) / _FUNCTION_WORD_FRACTION,
        parameters,
    )
    gain = (
        topical_gain
        + function_word_gain * parameters.function_word_weight
        + evidence.statistics.four_grams.compute_gain(batch)
        + evidence.statistics.positions.compute_gain(batch, parameters) * parameters.position_weight
    )
    word_count = batch.count_per_essay(words.is_word)
    incoherence = -gain / np.sqrt(word_count + parameters.length_prior)
    return np.where(word_count < parameters.min_words, 0, incoherence)
