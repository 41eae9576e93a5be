"""Features of argument structure, from the discourse stage's cues and arguments.

Only text that earns credit counts, so these features are computed after screening.
"""

import numpy as np

from corater.features.counts import CreditedCounts
from corater.numerics.arrays import measure_runs
from corater.numerics.hashing import mark_run_starts
from corater.numerics.token_batch import divide_or_zero
from corater.schema.cues import CueRole, Relation, decode_cue
from corater.schema.record import Floats, Ints

_MIN_DEVELOPED_WORDS = 35
_MIN_DEVELOPED_SENTENCES = 2
_MAX_DEVELOPED_PARAGRAPHS = 6
_SMOOTHING_SENTENCES = 2
"""Added to the denominator of `linked_share`, to damp that feature for a very short essay."""


def compute_discourse_features(counts: CreditedCounts) -> dict[str, Floats]:
    """Return each feature by name, with one value for each essay in `counts`."""
    batch = counts.batch
    kinds, starts, _ = batch.concatenate_spans([payload.cue_spans for payload in batch.payloads])
    relations, roles = decode_cue(kinds)
    relation_counts = counts.count_spans_by_kind(relations, starts, max(Relation))
    role_counts = counts.count_spans_by_kind(roles, starts, max(CueRole))
    initial_counts = role_counts[CueRole.INITIAL]
    development_counts = role_counts[CueRole.DEVELOPMENT]
    reasoning_counts = relation_counts[Relation.TIME :]
    argument_counts = counts.count_by_essay(counts.measure_segments(batch.argument_index)[0])
    sentence_has_conjunct = np.logical_or.reduceat(batch.is_conjunct, batch.sentence_starts)
    sentence_essay_indices = batch.essay_index[batch.sentence_starts]
    return {
        **{f"{relation.name.lower()}_terms": relation_counts[relation] for relation in Relation},
        "initial_terms": initial_counts,
        "development_terms": development_counts,
        "initial_terms_per_sentence": divide_or_zero(initial_counts, counts.sentence_counts),
        "development_terms_per_sentence": divide_or_zero(
            development_counts, counts.sentence_counts
        ),
        "development_terms_per_argument": divide_or_zero(development_counts, argument_counts),
        "relation_types": (relation_counts > 0).sum(axis=0).astype(float),
        "arguments": argument_counts,
        "reasoning_types": (reasoning_counts > 0).sum(axis=0).astype(float),
        "reasoning_terms_per_word": divide_or_zero(
            reasoning_counts.sum(axis=0), counts.word_counts
        ),
        "developed_paragraphs": _count_developed_paragraphs(counts),
        "linked_share": divide_or_zero(
            np.bincount(sentence_essay_indices, sentence_has_conjunct, batch.essay_count),
            counts.count_by_essay(sentence_essay_indices) + _SMOOTHING_SENTENCES,
        ),
    }


def _count_developed_paragraphs(counts: CreditedCounts) -> Floats:
    """Count each essay's paragraphs that have enough words and sentences, up to a cap.

    The count is at least 1, so that an essay whose paragraph breaks were lost is no outlier.
    """
    paragraph_indices = counts.batch.paragraph_index
    essay_indices, word_counts = counts.measure_segments(paragraph_indices)
    sentence_ends: Ints = np.cumsum(counts.sentence_lengths)
    sentence_starts: Ints = sentence_ends - counts.sentence_lengths
    first_word_paragraphs: Ints = paragraph_indices[counts.word_indices[sentence_starts]]
    _, sentence_counts = measure_runs(mark_run_starts(first_word_paragraphs))
    is_developed = (word_counts >= _MIN_DEVELOPED_WORDS) & (
        sentence_counts >= _MIN_DEVELOPED_SENTENCES
    )
    return np.clip(counts.count_by_essay(essay_indices[is_developed]), 1, _MAX_DEVELOPED_PARAGRAPHS)
