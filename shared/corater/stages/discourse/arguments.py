"""Argument segmentation. An argument starts at a paragraph, an initial cue or a change of topic."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import compress, pairwise

from corater.schema.cues import CueRole, decode_cue
from corater.schema.payload import Span, Tokens
from corater.schema.tags import NOUN, get_sentence_spans

_MIN_ARGUMENT_TOKENS = 8
"""A shorter segment is a title, a greeting or a signature, and is merged with its neighbour."""
_MAX_ARGUMENT_SENTENCES = 10
"""A longer segment is split where its vocabulary changes most."""
_WINDOW_SENTENCES = 3
_IS_NOUN = bytes(chr(code) in NOUN for code in range(256))
"""A table for `bytes.translate`, which tests all of an essay's tags in one call."""


def segment_arguments(tokens: Tokens, cues: Iterable[Span]) -> tuple[int, ...]:
    """Return the index of each argument's first sentence, given an essay's `tokens` and `cues`."""
    if not tokens.sentences:
        return ()
    cued_sentences = {
        bisect_right(tokens.sentences, start) - 1
        for start, _, kind in cues
        if decode_cue(kind)[1] == CueRole.INITIAL
    }
    starts = [0]
    for sentence in sorted(cued_sentences.union(tokens.paragraphs)):
        token_index = tokens.sentences[sentence]
        previous_length = token_index - tokens.sentences[starts[-1]]
        if min(previous_length, len(tokens.tags) - token_index) >= _MIN_ARGUMENT_TOKENS:
            starts.append(sentence)
    long_segments = [
        (start, end)
        for start, end in pairwise([*starts, len(tokens.sentences)])
        if end - start > _MAX_ARGUMENT_SENTENCES
    ]
    if long_segments:
        sentence_nouns = _collect_sentence_nouns(tokens)
        for start, end in long_segments:
            while end - start > _MAX_ARGUMENT_SENTENCES:
                start = _find_topic_boundary(sentence_nouns, start, end)
                starts.append(start)
    return tuple(sorted(starts))


def _collect_sentence_nouns(tokens: Tokens) -> list[set[str]]:
    lemmas = tokens.lemmas.split(" ")
    is_noun = tokens.tags.encode().translate(_IS_NOUN)
    return [
        set(compress(lemmas[start:end], is_noun[start:end]))
        for start, end in get_sentence_spans(tokens)
    ]


def _find_topic_boundary(sentence_nouns: list[set[str]], start: int, end: int) -> int:
    """Return the index after `start` where adjacent windows are least similar (TextTiling)."""

    def compute_jaccard_similarity(boundary: int) -> float:
        left_nouns = set().union(*sentence_nouns[boundary - _WINDOW_SENTENCES : boundary])
        right_nouns = set().union(*sentence_nouns[boundary : boundary + _WINDOW_SENTENCES])
        shared_count = len(left_nouns & right_nouns)
        return shared_count / (len(left_nouns) + len(right_nouns) - shared_count or 1)

    last_boundary = min(start + _MAX_ARGUMENT_SENTENCES, end - _WINDOW_SENTENCES)
    return min(range(start + _WINDOW_SENTENCES, last_boundary + 1), key=compute_jaccard_similarity)
