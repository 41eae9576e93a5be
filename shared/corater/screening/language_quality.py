"""The quality of an essay's language, regardless of its length, and how it varies in the essay.

Each token adds evidence of strong or weak writing. The weights were fitted to students' essays and
their raters' scores, so the measure says nothing about who or what wrote a text.
"""

from functools import cache

import numpy as np

from corater.schema import tags
from corater.schema.record import Floats, Ints
from corater.schema.syntax import GRAMMAR, WORD_USE
from corater.screening.evidence import ScreeningEvidence
from corater.screening.parameters import LanguageQualityParameters
from corater.screening.word_attributes import STOP_WORD_ZIPF

_BLOCK_COUNT = 12
"""An essay is divided into this many blocks of tokens, so that the search takes linear time."""
_SPAN_STARTS, _SPAN_ENDS = np.triu_indices(_BLOCK_COUNT + 1, 1)
"""The block boundaries of every span of consecutive blocks."""


def compute_language_features(evidence: ScreeningEvidence) -> dict[str, Floats]:
    """Compute three features of each essay in `evidence`, ignoring borrowed words.

    - `language_quality` is the mean evidence per word.
    - `unevenness` is the largest z statistic by which a span is weaker than the rest of the essay.
    - `stronger_part_quality` is the mean evidence per word outside that span.
    """
    batch, parameters = evidence.words.batch, evidence.parameters.language_quality
    is_original = evidence.borrowing_evidence <= 0
    essay_index, token_counts = batch.essay_index, batch.essay_ends - batch.essay_starts
    offsets = np.arange(len(batch)) - batch.essay_starts.repeat(token_counts)
    # Each essay's row starts with an empty cell, so that its cumulative sums start at 0.
    shape = batch.essay_count, _BLOCK_COUNT + 1
    cells = essay_index * shape[1] + 1 + offsets * _BLOCK_COUNT // token_counts.repeat(token_counts)
    sums, counts = (
        np.bincount(cells, values * is_original, shape[0] * shape[1]).reshape(shape).cumsum(axis=1)
        for values in (_score_tokens(evidence, parameters), evidence.words.is_word)
    )
    total, word_count = sums[:, -1:], np.maximum(counts[:, -1:], 1)
    span_sums = sums[:, _SPAN_ENDS] - sums[:, _SPAN_STARTS]
    span_counts = counts[:, _SPAN_ENDS] - counts[:, _SPAN_STARTS]
    other_counts = np.maximum(word_count - span_counts, 1)
    z_scores = (span_counts * total / word_count - span_sums) / np.sqrt(
        np.maximum(span_counts, 1) * other_counts / word_count
    )
    z_scores *= np.minimum(span_counts, other_counts) >= parameters.min_part_words
    weakest_span = np.arange(batch.essay_count), z_scores.argmax(axis=1)
    return {
        "language_quality": (total / (word_count + parameters.words_prior))[:, 0],
        "unevenness": z_scores[weakest_span],
        "stronger_part_quality": ((total - span_sums) / other_counts)[weakest_span],
    }


def _score_tokens(evidence: ScreeningEvidence, parameters: LanguageQualityParameters) -> Floats:
    """Return each token's evidence of strong writing."""
    words, batch = evidence.words, evidence.words.batch
    is_not_name = ~batch.match_tags(tags.PROPER_NOUN)
    is_dictionary_word = words.is_alphabetic & (words.zipf > 0) & is_not_name
    # Every essay on a prompt uses its key words, however rare they are in English.
    rarity = np.minimum(STOP_WORD_ZIPF - words.zipf, parameters.max_rarity) * (
        evidence.keyness < parameters.key_word_keyness
    )
    vocabulary_scores = parameters.length_weight * (
        np.minimum(batch.byte_length, parameters.max_word_length) - parameters.typical_word_length
    ) + words.is_topical * (
        parameters.rarity_weight * rarity + parameters.novelty_weight * (evidence.keyness < 0)
    )
    scores: Floats = (
        _build_tag_table(tuple(parameters.tag_weights.items())).take(batch.tag)
        + vocabulary_scores * is_dictionary_word
        + parameters.misspelling_weight * (evidence.is_unknown & is_not_name)
        + parameters.pmi_weight * words.pmi
        + parameters.word_weight * words.is_word
    )
    kinds, starts, _ = batch.concatenate_spans([payload.error_spans for payload in batch.payloads])
    scores[starts] += np.array(parameters.error_weights).take(_group_errors(kinds))
    return scores


def _group_errors(kinds: Ints) -> Ints:
    """Map each `Usage` in `kinds` to 0 for grammar, 1 for word use and 2 for mechanics."""
    return np.searchsorted([max(GRAMMAR), max(WORD_USE)], kinds)


@cache
def _build_tag_table(tag_weights: tuple[tuple[str, float], ...]) -> Floats:
    """Return the weight of each byte value, given pairs of tag characters and their weight."""
    table = np.zeros(256)
    for characters, weight in tag_weights:
        table[list(characters.encode())] = weight
    return table
