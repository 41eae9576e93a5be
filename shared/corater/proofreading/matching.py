"""Matching of token patterns against a span of an essay."""

from collections.abc import Iterable, Mapping, Sequence

from corater.data_files import parse_word_lists, read_data_file
from corater.numerics.cache import BoundedCache
from corater.proofreading.types import ProofreadText
from corater.stages.parse.chunker import BOUNDARY
from corater.stages.parse.grammar_rules import iter_pattern_keys
from corater.stages.parse.patterns import PatternMatcher

_BOUNDARY_KEY = BOUNDARY * 2
"""A token's key is its tag followed by its word. For a sentence boundary, both are `BOUNDARY`."""
_MAX_CONTEXT_TOKENS = 8
"""The most tokens that a pattern has on either side of its brackets."""


class SpanMatcher:
    """Matches `patterns`, which may use the parse stage's word classes and `extra_classes`."""

    def __init__(
        self, patterns: Iterable[str], extra_classes: Mapping[str, Sequence[str]] = frozendict()
    ) -> None:
        word_classes = parse_word_lists(read_data_file("corater.stages.parse", "classes"))
        self._matcher = PatternMatcher(enumerate(patterns), {**word_classes, **extra_classes})
        self._slot_masks: dict[str, int] = BoundedCache(self._compute_slot_mask)

    def find_matches(self, text: ProofreadText, start: int, end: int) -> list[tuple[int, range]]:
        """Find the matches whose bracketed part overlaps the tokens `start` to `end` of `text`.

        Returns:
            Each match's pattern index and bracketed token indices, in the order of the patterns.
        """
        token_count = len(text.scored_words)
        window_end = min(end + _MAX_CONTEXT_TOKENS, token_count) + 1
        keys, token_indices = [], []
        for index in range(max(start - _MAX_CONTEXT_TOKENS, 0), window_end):
            if index in text.sentence_starts or index == token_count:
                keys.append(_BOUNDARY_KEY)
                token_indices.append(index)
            if index < token_count:
                keys.append(text.tokens.tags[index] + text.scored_words[index])
                token_indices.append(index)
        slot_masks = map(self._slot_masks.__getitem__, keys)
        matches = [
            (pattern_index, range(token_indices[key_start], token_indices[key_end - 1] + 1))
            for key_start, key_end, pattern_index in self._matcher.find_spans(slot_masks)
            if _BOUNDARY_KEY not in keys[key_start:key_end]
        ]
        return sorted(
            ((index, span) for index, span in matches if span.start < end and start < span.stop),
            key=lambda match: (match[0], match[1].start, match[1].stop),
        )

    def _compute_slot_mask(self, key: str) -> int:
        tag, word = key[0], key[1:]
        return self._matcher.compute_slot_mask(iter_pattern_keys(word, tag), tag)
