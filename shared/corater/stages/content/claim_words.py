"""Extraction of the words that carry a short answer's claims, with their negations and pairs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from corater.numerics.arrays import roll
from corater.numerics.hashing import SortedHashSet, hash_pair, hash_words, mark_run_starts
from corater.numerics.token_batch import TokenBatch
from corater.schema import tags
from corater.schema.record import Bools, Floats, Ints
from corater.screening.word_attributes import WordAttributes

_NEGATORS = SortedHashSet.from_hashes(
    hash_words(["not", "n't", "nt", "never", "no", "neither", "nor", "none"])
)
_TRUTH_LEMMAS = SortedHashSet.from_hashes(
    hash_words(["true", "correct", "case", "accurate", "fact"])
)
_FALSITY_LEMMAS = SortedHashSet.from_hashes(
    hash_words(["false", "untrue", "incorrect", "wrong", "myth", "lie", "deny"])
)
_THAT = SortedHashSet.from_hashes(hash_words(["that"]))
_STOP_LEMMAS = SortedHashSet.from_hashes(hash_words(["be", "have", "do", "the", "a", "an"]))
_CLAUSE_BREAK_TAGS = tags.Tag.STOP + tags.Tag.COMMA + tags.Tag.COLON + tags.Tag.CC


class ClaimWords(NamedTuple):
    """A batch's claim words: all of its words but negators, auxiliaries and articles.

    The arrays from `essay_index` to `negator_index` have an entry for each claim word.
    """

    essay_index: Ints
    sentence_index: Ints
    """Numbered consecutively among the sentences that have a claim word."""
    prompt_hash: Ints
    """The hash of the prompt's name."""
    stem_hash: Ints
    """Hashed with the prompt, so that one table serves a pooled model."""
    is_topical: Bools
    negator_index: Ints
    """For a content word in the scope of a negation, the token that negates it. Otherwise -1."""
    pair_left: Ints
    pair_right: Ints
    """`pair_left` and `pair_right` index the claim words of each nearby pair in a sentence."""
    pair_weight: Floats
    contexts: Ints
    """Hashes of shape (3, token_count), skipping negators: the previous word with the token; the
    two previous words; and the token with the next."""
    follows_negator: Bools
    """For each token of the batch."""
    denial_count: Floats
    """For each essay: the number of denials, such as "it is false that"."""


def extract_claim_words(
    words: WordAttributes, negation_scope: int, gap_weights: Sequence[float]
) -> ClaimWords:
    """Extract the claim words of a batch.

    Args:
        words: The answers, with their dictionary attributes.
        negation_scope: The number of content words that a negator negates, within its clause.
        gap_weights: The weight of a pair of claim words that are adjacent, one apart, and so on.
    """
    batch = words.batch
    has_previous, is_content = ~batch.is_essay_start, batch.match_tags(tags.CONTENT)
    is_negator = _NEGATORS.contains(batch.word_hash)
    is_denial = _find_denials(batch, is_negator)
    is_negator |= is_denial
    is_claim_word = words.is_word & ~is_negator & ~_STOP_LEMMAS.contains(batch.lemma_hash)
    indices = np.flatnonzero(is_claim_word)

    clause_index = batch.compute_segment_indices(
        np.flatnonzero(batch.match_tags(_CLAUSE_BREAK_TAGS))
    )
    last_negator = np.maximum.accumulate(np.where(is_negator, np.arange(len(batch)), -1))
    content_position = np.cumsum(is_claim_word & is_content)
    negator_distance = content_position - content_position[last_negator]
    in_scope = (clause_index[last_negator] == clause_index) & (negator_distance <= negation_scope)

    sentence_index, gaps = batch.sentence_index[indices], range(1, len(gap_weights) + 1)
    left_by_gap = [np.flatnonzero(sentence_index[gap:] == sentence_index[:-gap]) for gap in gaps]
    right_by_gap = [left + gap for left, gap in zip(left_by_gap, gaps, strict=True)]

    prompt_hash = hash_words(payload.prompt for payload in batch.payloads)[batch.essay_index]
    stem_hash = hash_pair(prompt_hash, batch.stem_hash)
    follows_negator = roll(is_negator, 1) & has_previous
    previous_word = roll(batch.word_hash, 1) * has_previous
    previous_word[follows_negator] = roll(previous_word, 1)[follows_negator]
    second_previous_word = np.where(
        follows_negator, roll(previous_word, 2), roll(previous_word, 1)
    ) * (previous_word > 0)
    next_stem = roll(batch.stem_hash * has_previous, -1)
    return ClaimWords(
        essay_index=batch.essay_index[indices],
        sentence_index=np.cumsum(mark_run_starts(sentence_index)) - 1,
        prompt_hash=prompt_hash[indices],
        stem_hash=stem_hash[indices],
        is_topical=words.is_topical[indices],
        negator_index=np.where(in_scope & is_content, last_negator, -1)[indices],
        pair_left=np.concatenate(left_by_gap),
        pair_right=np.concatenate(right_by_gap),
        pair_weight=np.repeat(gap_weights, [len(left) for left in left_by_gap]),
        contexts=np.stack(
            [
                hash_pair(previous_word, stem_hash),
                hash_pair(hash_pair(prompt_hash, second_previous_word), previous_word),
                hash_pair(stem_hash, next_stem),
            ]
        ),
        follows_negator=follows_negator,
        denial_count=batch.count_per_essay(is_denial),
    )


def _find_denials(batch: TokenBatch, is_negator: Bools) -> Bools:
    """Mask words that negate the next clause, as in "it is false that" or "not true that"."""
    has_previous = ~batch.is_essay_start
    is_negated = roll(is_negator, 1) & has_previous
    is_negated |= roll(is_negated, 1) & has_previous
    means_false = _FALSITY_LEMMAS.contains(batch.lemma_hash) | (
        _TRUTH_LEMMAS.contains(batch.lemma_hash) & is_negated
    )
    is_denial: Bools = means_false & roll(_THAT.contains(batch.word_hash) & has_previous, -1)
    return is_denial
