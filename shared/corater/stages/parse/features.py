"""Features of syntax, errors and sentence style, from the parse stage's spans.

Only text that earns credit counts, so these features are computed after screening.
"""

from functools import cache

import numpy as np

from corater.features.counts import CreditedCounts
from corater.numerics.hashing import hash_pair, mark_run_starts
from corater.numerics.token_batch import compute_group_means, divide_or_zero
from corater.schema import tags
from corater.schema.record import Floats
from corater.schema.syntax import CLAUSES, GRAMMAR, MECHANICS, WORD_USE, Syntax, Usage

type _KindGroups = frozendict[str, tuple[int, ...]]
"""By name, the kinds of span or the tag codes that a feature counts."""

_TAG_CLASSES = frozendict(
    noun=tags.COMMON_NOUN,
    adjective=tags.ADJECTIVE,
    adverb=tags.ADVERB,
    pronoun=tags.PRONOUN,
    determiner=tags.DETERMINER,
    preposition=tags.Tag.IN,
    conjunction=tags.Tag.CC,
    past_tense=tags.Tag.VBD,
    participle=tags.Tag.VBG + tags.Tag.VBN,
    quotation_mark=tags.Tag.QUOTE,
)
_TAG_GROUPS = frozendict({name: tuple(codes.encode()) for name, codes in _TAG_CLASSES.items()})
_MAX_TAG_CODE = ord(max(tags.Tag))
_SYNTAX_NAMES = frozendict({kind: f"{kind.name.lower()}s".replace("ys", "ies") for kind in Syntax})
_COMMON_ERRORS = (Usage.AGREEMENT, Usage.FRAGMENT, Usage.RUN_ON, Usage.CAPITAL, Usage.APOSTROPHE)
_ERROR_GROUPS = frozendict(
    {"grammar": GRAMMAR, "usage": WORD_USE, "mechanics": MECHANICS}
    | {kind.name.lower(): (kind,) for kind in _COMMON_ERRORS}
)
# Exclusive thresholds for the features `long_sentences` and `short_sentences`.
_LONG_SENTENCE_WORDS = 40
_SHORT_SENTENCE_WORDS = 8


def compute_parse_features(counts: CreditedCounts) -> dict[str, Floats]:
    """Return each feature by name, with one value for each essay in `counts`."""
    return (
        _compute_syntax_features(counts)
        | _compute_error_features(counts)
        | _compute_style_features(counts)
    )


def _compute_syntax_features(counts: CreditedCounts) -> dict[str, Floats]:
    batch = counts.batch
    kinds, starts, ends = batch.concatenate_spans(
        [payload.syntax_spans for payload in batch.payloads]
    )
    span_counts = counts.count_spans_by_kind(kinds, starts, max(Syntax))
    clause_counts = span_counts[list(CLAUSES)]
    is_noun_chunk = (kinds == Syntax.NOUN_CHUNK) & counts.is_earned[starts]
    per_word = divide_or_zero(span_counts, counts.word_counts)
    per_sentence = divide_or_zero(span_counts, counts.sentence_counts)
    features = {}
    for kind, name in _SYNTAX_NAMES.items():
        features[name] = span_counts[kind]
        features[f"{name}_per_word"] = per_word[kind]
        features[f"{name}_per_sentence"] = per_sentence[kind]
    return features | {
        "clauses": clause_counts.sum(axis=0),
        "clauses_per_sentence": divide_or_zero(clause_counts.sum(axis=0), counts.sentence_counts),
        "clause_types": (clause_counts > 0).sum(axis=0).astype(float),
        "noun_chunk_size": compute_group_means(
            (ends - starts)[is_noun_chunk],
            batch.essay_index[starts[is_noun_chunk]],
            batch.essay_count,
        ),
    }


def _compute_error_features(counts: CreditedCounts) -> dict[str, Floats]:
    batch = counts.batch
    kinds, starts, _ = batch.concatenate_spans([payload.error_spans for payload in batch.payloads])
    error_counts = counts.count_spans_by_kind(kinds, starts, max(Usage))
    return _to_rate_features(_ERROR_GROUPS, "errors", error_counts, counts)


def _to_rate_features(
    groups: _KindGroups, suffix: str, kind_counts: Floats, counts: CreditedCounts
) -> dict[str, Floats]:
    """Return the root of each group's count per word. `kind_counts` has a row for each kind."""
    group_counts = _build_membership_matrix(groups, len(kind_counts)) @ kind_counts
    rates = np.sqrt(divide_or_zero(group_counts, counts.word_counts))
    return {f"{name}_{suffix}": row for name, row in zip(groups, rates, strict=True)}


@cache
def _build_membership_matrix(groups: _KindGroups, kind_count: int) -> Floats:
    return np.array([np.isin(np.arange(kind_count), kinds) for kinds in groups.values()], float)


def _compute_style_features(counts: CreditedCounts) -> dict[str, Floats]:
    batch, essay_indices = counts.batch, counts.sentence_essay_indices
    lengths = counts.sentence_lengths
    log_lengths = np.log(lengths)
    mean_log_length = compute_group_means(log_lengths, essay_indices, batch.essay_count)
    squared_deviations = (log_lengths - mean_log_length[essay_indices]) ** 2

    # A construction is the tags of three consecutive counted tokens, indexed by the first.
    token_indices = np.flatnonzero(batch.is_counted)
    tag_codes, trigram_starts = batch.tag[token_indices], token_indices[:-2]
    trigrams = np.zeros(len(batch), np.uint32)
    trigrams[trigram_starts] = hash_pair(hash_pair(tag_codes[:-2], tag_codes[1:-1]), tag_codes[2:])
    is_within_essay = batch.essay_index[trigram_starts] == batch.essay_index[token_indices[2:]]
    has_trigram = np.zeros(len(batch), dtype=bool)
    has_trigram[trigram_starts[is_within_essay]] = True
    is_opening = np.zeros(len(batch), dtype=bool)
    is_opening[token_indices[mark_run_starts(batch.sentence_index[token_indices])]] = True
    is_opening &= has_trigram
    tag_counts = counts.count_spans_by_kind(tag_codes.astype(int), token_indices, _MAX_TAG_CODE)

    return {
        "sentence_length": mean_log_length,
        "sentence_length_spread": np.sqrt(
            compute_group_means(squared_deviations, essay_indices, batch.essay_count)
        ),
        "long_sentences": compute_group_means(
            lengths > _LONG_SENTENCE_WORDS, essay_indices, batch.essay_count
        ),
        "short_sentences": compute_group_means(
            lengths < _SHORT_SENTENCE_WORDS, essay_indices, batch.essay_count
        ),
        "distinct_openings": np.sqrt(
            batch.count_per_essay(batch.mark_first_occurrences(trigrams, is_opening))
        ),
        "distinct_constructions": np.sqrt(
            batch.count_per_essay(batch.mark_first_occurrences(trigrams, has_trigram))
        ),
        **_to_rate_features(_TAG_GROUPS, "rate", tag_counts, counts),
    }
