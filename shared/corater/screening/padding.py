"""Detection of small amounts of fluent padding: stray sentences, filler clauses and restatements.

No single unit (a segment or a clause) is proof, since genuine essays have such units too. A
logistic model gives each unit its log odds, and an essay's evidence is a sum over its `top_k` most
probable units. A sum over all units would penalize every long essay and every anecdote.
"""

from typing import NamedTuple, Self

import numpy as np

from corater.numerics.arrays import roll
from corater.numerics.hashing import mark_run_starts
from corater.numerics.token_batch import TokenBatch
from corater.schema.record import Bools, Floats, Ints
from corater.schema.tags import Tag
from corater.schema.token_label import TokenLabel
from corater.screening.evidence import ScreeningEvidence

PADDING_LABELS = frozendict(
    stray=TokenLabel.OFF_TOPIC, filler=TokenLabel.FILLER, restated=TokenLabel.REPEATED
)
"""The token label for each kind of padding."""
_MIN_RELATIVE_EVIDENCE = 0.1
"""A top unit is suspect if its evidence exceeds this fraction of the top units' mean."""


class PaddingEvidence(NamedTuple):
    """The evidence for one kind of padding."""

    by_essay: Floats
    by_token: Floats
    """The same evidence, with each top unit's part divided equally among its tokens."""
    is_suspect: Bools
    """The tokens of the suspect top units, and of any other unit with positive log odds."""

    @classmethod
    def from_log_odds(
        cls, batch: TokenBatch, token_unit: Ints, log_odds: Floats, top_k: int
    ) -> Self:
        """Sum the evidence, softplus(log odds), of each essay's most probable units.

        Args:
            batch: The essays that the units partition.
            token_unit: Each token's unit, numbered consecutively through the batch.
            log_odds: Each unit's log odds of being padding.
            top_k: The number of units to sum for each essay.
        """
        unit_essay = batch.essay_index[mark_run_starts(token_unit)]
        order = np.lexsort((-log_odds, unit_essay))
        rank_in_essay = np.arange(len(unit_essay)) - np.searchsorted(unit_essay, unit_essay)
        is_top = np.zeros(len(unit_essay), dtype=bool)
        is_top[order] = rank_in_essay < top_k
        by_unit = np.logaddexp(0, log_odds) * is_top
        by_essay = np.bincount(unit_essay, by_unit, batch.essay_count).astype(float)
        min_evidence = _MIN_RELATIVE_EVIDENCE * by_essay[unit_essay] / top_k
        is_suspect = (log_odds > 0) | (by_unit > min_evidence)
        by_token = (by_unit / np.bincount(token_unit))[token_unit]
        return cls(by_essay, by_token, is_suspect[token_unit])


def find_padding(evidence: ScreeningEvidence) -> dict[str, PaddingEvidence]:
    """Score each kind of padding in `PADDING_LABELS` from a batch's `evidence`."""
    return {
        "stray": _score_stray_sentences(evidence),
        "filler": _score_filler_clauses(evidence),
        "restated": _score_restated_sentences(evidence),
    }


def score_interleaving(evidence: ScreeningEvidence) -> Floats:
    """Score how much each essay in `evidence` resembles two texts with alternating sentences.

    Such an essay keeps switching between on topic and off topic, and its words recur an even number
    of sentences later.
    """
    batch, segments = evidence.words.batch, evidence.segments
    parameters = evidence.parameters.interleaving

    def score_parity(previous_use: Ints) -> Floats:
        """Return the z-score of reuses 2 or 4 sentences apart, against reuses 1 or 3 apart."""
        repeats = np.flatnonzero(previous_use >= 0)
        gap = batch.sentence_index[repeats] - batch.sentence_index[previous_use[repeats]]
        even_count = batch.count_per_essay(repeats[(gap == 2) | (gap == 4)])
        odd_count = batch.count_per_essay(repeats[(gap == 1) | (gap == 3)])
        std = np.sqrt(even_count + odd_count + parameters.parity_prior)
        z_scores: Floats = (even_count - odd_count) / std
        return z_scores

    probability = parameters.off_topic_curve(segments.sum_tokens(evidence.topic.token_evidence))
    switches = (probability - roll(probability, 1)) ** 2 * ~mark_run_starts(segments.essay_index)
    switch_total = np.bincount(segments.essay_index, switches, batch.essay_count)
    segment_count = np.bincount(segments.essay_index, minlength=batch.essay_count)
    scores: Floats = (
        switch_total / np.sqrt(segment_count + parameters.segments_prior)
        + parameters.topical_parity_weight * score_parity(evidence.topic.previous_use)
        + parameters.function_word_parity_weight * score_parity(evidence.previous_function_word_use)
    )
    return scores


def _score_stray_sentences(evidence: ScreeningEvidence) -> PaddingEvidence:
    """Score each segment as a sentence inserted from another text.

    Such a sentence is more off topic than the remainder of its essay, shares no topical word with
    its neighbours, has different pronouns and tenses, and is worded like a generic school essay.
    """
    batch, topic, segments = evidence.words.batch, evidence.topic, evidence.segments
    parameters, token_segment = evidence.parameters.strays, segments.token_segment

    def sum_other_segments(values: Floats) -> Floats:
        sums: Floats = np.bincount(segments.essay_index, values)[segments.essay_index] - values
        return sums

    off_topic_sum = segments.sum_tokens(topic.token_evidence)
    scored_count = segments.sum_tokens(topic.is_scored)
    remainder_count = sum_other_segments(scored_count) + parameters.remainder_prior
    remainder_evidence = np.maximum(
        sum_other_segments(off_topic_sum) / remainder_count, parameters.min_remainder_evidence
    )

    _, unigram, bigram = evidence.likelihoods
    bigram_ratios = _clip_log_ratios(evidence, bigram.school, bigram.prompt)
    unigram_ratios = _clip_log_ratios(evidence, unigram.school, unigram.prompt)
    wording = parameters.school_wording_weight * bigram_ratios
    wording += parameters.school_function_word_weight * (unigram_ratios * evidence.is_function_word)
    word_count = segments.sum_tokens(evidence.is_non_conjunct_word)

    is_shared = _find_linked_tokens(token_segment, evidence.previous_function_word_use)
    unshared_count = segments.sum_tokens(evidence.is_function_word & ~is_shared)
    is_linked = _find_linked_tokens(token_segment, topic.previous_use, max_gap=1)
    log_odds = (
        parameters.intercept
        + segments.sum_tokens(wording) / np.sqrt(word_count + parameters.wording_prior)
        + parameters.off_topic_weight
        * off_topic_sum
        / np.sqrt(scored_count + parameters.words_prior)
        + parameters.remainder_weight * remainder_evidence
        + parameters.unshared_function_word_weight * np.sqrt(unshared_count)
        + parameters.link_weight * np.sqrt(segments.sum_tokens(is_linked))
    )
    return PaddingEvidence.from_log_odds(batch, token_segment, log_odds, parameters.top_k)


def _score_filler_clauses(evidence: ScreeningEvidence) -> PaddingEvidence:
    """Score each clause, which may be a whole sentence, as filler.

    Such a clause is more probable under the filler model than under the essay models or general
    English. A topical word that the essay uses elsewhere gives no evidence, since a memorized
    template has slots for such words. Filler comes in runs, so adjacent clauses add evidence.
    """
    batch, parameters = evidence.words.batch, evidence.parameters.filler
    follows_comma = roll(batch.match_tags(Tag.COMMA), 1)
    token_clause = batch.compute_segment_indices(
        np.flatnonzero(follows_comma | evidence.segments.is_start)
    )
    log_english, _, bigram = evidence.likelihoods
    log_essays = np.log((np.exp(bigram.prompt) + np.exp(bigram.school)) / 2)
    by_token = parameters.essay_ratio_weight * _clip_log_ratios(evidence, bigram.filler, log_essays)
    english_ratios = _clip_log_ratios(evidence, bigram.filler, log_english)
    by_token += parameters.english_ratio_weight * english_ratios
    is_linked = _find_linked_tokens(token_clause, evidence.topic.previous_use)
    clause_total = np.bincount(token_clause, by_token * ~is_linked)
    word_count = np.bincount(token_clause, evidence.is_non_conjunct_word)
    by_clause = clause_total / np.sqrt(word_count + parameters.words_prior)

    bound = parameters.max_neighbour_evidence
    clipped_evidence = np.clip(by_clause, -bound, bound)
    has_previous = ~batch.is_essay_start[mark_run_starts(token_clause)]
    from_previous = roll(clipped_evidence, 1) * has_previous
    from_next = roll(clipped_evidence * has_previous, -1)
    neighbour_evidence = np.maximum(from_previous + from_next, 0)
    log_odds = parameters.intercept + by_clause + parameters.neighbour_weight * neighbour_evidence
    return PaddingEvidence.from_log_odds(batch, token_clause, log_odds, parameters.top_k)


def _score_restated_sentences(evidence: ScreeningEvidence) -> PaddingEvidence:
    """Score each segment by the number of bigrams that it shares with one earlier segment."""
    batch, token_segment = evidence.words.batch, evidence.segments.token_segment
    parameters, token_count = evidence.parameters.restatement, np.bincount(token_segment)
    previous_use = batch.find_previous_occurrences(
        batch.bigram_hash, ~evidence.label_masks[TokenLabel.DUPLICATE]
    )
    repeats = np.flatnonzero((previous_use >= 0) & (token_segment[previous_use] != token_segment))
    # Each pair of a segment and an earlier segment is packed into one integer, for a 1-D `unique`.
    segment_pairs, shared_counts = np.unique(
        token_segment[repeats] << 32 | token_segment[previous_use[repeats]], return_counts=True
    )
    max_shared_count = np.zeros(len(token_count))
    np.maximum.at(max_shared_count, segment_pairs >> 32, shared_counts)
    log_odds = parameters.intercept + (
        parameters.shared_bigram_weight * max_shared_count / (token_count + parameters.tokens_prior)
    )
    return PaddingEvidence.from_log_odds(batch, token_segment, log_odds, parameters.top_k)


def _clip_log_ratios(
    evidence: ScreeningEvidence, log_numerator: Floats, log_denominator: Floats
) -> Floats:
    """Return each word's clipped log ratio, and 0 for punctuation and conjuncts."""
    bound = evidence.parameters.smoothing.max_log_ratio
    log_ratios: Floats = (log_numerator - log_denominator).clip(
        -bound, bound
    ) * evidence.is_non_conjunct_word
    return log_ratios


def _find_linked_tokens(token_unit: Ints, previous_use: Ints, max_gap: float = np.inf) -> Bools:
    """Mask the tokens whose previous or next use is in another unit, at most `max_gap` away."""
    repeats = np.flatnonzero(previous_use >= 0)
    gap = token_unit[repeats] - token_unit[previous_use[repeats]]
    repeats = repeats[(gap > 0) & (gap <= max_gap)]
    is_linked = np.zeros(len(token_unit), dtype=bool)
    is_linked[repeats] = is_linked[previous_use[repeats]] = True
    return is_linked
