"""Rules that find errors of grammar, usage and mechanics, and favour precision over recall.

Most rules are patterns in `data/usage.txt`. The rules in this module need the spacing, the
previous word or the whole sentence.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import accumulate
from operator import iadd
from typing import NamedTuple, Self

import numpy as np

from corater.data_files import iter_sections
from corater.numerics.cache import BoundedCache
from corater.numerics.token_hashing import SpaceSeparatedWords
from corater.schema.payload import Span, SpanArray, Tokens
from corater.schema.record import Ints
from corater.schema.syntax import Usage
from corater.schema.tags import WORD, Tag, is_placeholder
from corater.stages.parse.chunker import BOUNDARY, FINITE, SUBJECT, Chunking
from corater.stages.parse.patterns import PatternMatcher

_MAX_TITLE_TOKENS = 12
_SPACED_PUNCTUATION = (",", ".", ";", "?", "!")

VOWEL_SOUND = re.compile(r"(?!eu|ewe|once|one)[aeio]|un(?![ia])|u[glmnp][^aeiou]|hour|hon[eo]|heir")
"""Matches the start of a word that takes "an", such as "apple" or "hour" but not "one"."""
_CONSONANT_SOUND = re.compile(
    r"(?!hour|hon[eo]|heir|her|his)[b-df-hj-np-tvwyz][a-z]*[aeiouy]|use|uni[fqtv]"
)
"""Matches the start of a word that takes "a". An ambiguous word matches neither pattern."""


class BatchText(NamedTuple):
    """The essays of a batch, concatenated. Token indices run through the whole batch."""

    essays: Sequence[Tokens]
    words: list[str]
    essay_bounds: Ints
    """The index of each essay's first token, followed by the token count."""
    sentence_starts: list[int]

    @classmethod
    def from_essays(cls, essays: Sequence[Tokens], word_sequences: Sequence[list[str]]) -> Self:
        """Concatenate `essays`. `word_sequences` has their words, to avoid splitting them again."""
        essay_bounds = list(accumulate(map(len, word_sequences), initial=0))
        sentence_starts = [
            essay_start + start
            for essay, essay_start in zip(essays, essay_bounds, strict=False)
            for start in essay.sentences
        ]
        return cls(
            essays, reduce(iadd, word_sequences, []), np.array(essay_bounds), sentence_starts
        )


class GrammarChecker:
    """Finds usage errors.

    Args:
        rules: Patterns under the names of `Usage` kinds, in the format of `data/usage.txt`.
        word_classes: The word lists of `data/classes.txt`, by name.
    """

    def __init__(self, rules: str, word_classes: Mapping[str, Sequence[str]]) -> None:
        self._matcher = PatternMatcher(
            ((Usage[kind].value, rule) for kind, lines in iter_sections(rules) for rule in lines),
            word_classes,
        )
        self._repeatable_words = frozenset(word_classes["may_double"])
        self._interned_masks: dict[int, int] = BoundedCache(lambda slot_mask: slot_mask)

    def compute_slot_mask(self, word: str, tag: str) -> int:
        """Return the mask of the pattern slots that `word` matches when it has this `tag`.

        Masks are big integers and callers cache many, so equal masks are interned to save memory.
        """
        slot_mask = self._matcher.compute_slot_mask(iter_pattern_keys(word, tag), tag)
        return self._interned_masks[slot_mask]

    def find_errors(
        self, text: BatchText, slot_masks: Iterable[Sequence[int]], chunking: Chunking
    ) -> list[SpanArray]:
        """Return the spans of each essay's errors.

        Args:
            text: The batch.
            slot_masks: For each essay, the slot mask of each token and sentence boundary.
            chunking: The chunker's analysis of the whole batch.
        """
        # These spans index `chunking.codes`, in which the sentence boundaries count too.
        code_spans = list(_find_sentence_errors(chunking))
        offset = 0
        for essay_masks in slot_masks:
            code_spans += self._matcher.find_spans(essay_masks, offset)
            offset += len(essay_masks)
        get_token_index = chunking.token_indices.item
        errors = [
            (get_token_index(start), get_token_index(end), kind) for start, end, kind in code_spans
        ]
        errors += self._find_doubled_words(text)
        errors += _find_spacing_errors(text)
        errors += _find_missing_final_punctuation(text)
        starts, ends, kinds = np.array([*_filter_errors(errors, text.words)], int).reshape(-1, 3).T
        return SpanArray.from_batch_spans(text.essay_bounds, (starts, ends, kinds))

    def _find_doubled_words(self, text: BatchText) -> Iterator[Span]:
        # A vectorized prefilter: only neighbours of equal length and first byte are compared.
        words = SpaceSeparatedWords(
            b" ".join(essay.words.lower().encode() for essay in text.essays)
        )
        is_candidate = (np.diff(words.lengths) == 0) & (np.diff(words.first_bytes) == 0)
        candidate_indices = set((np.flatnonzero(is_candidate) + 1).tolist())
        for index in candidate_indices.difference(text.sentence_starts):
            word = text.words[index]
            if (
                text.words[index - 1].lower() == word
                and word.isalpha()
                and word.islower()
                and word not in self._repeatable_words
            ):
                yield index - 1, index + 1, Usage.DOUBLED_WORD.value


def iter_pattern_keys(word: str, tag: str) -> Iterator[str]:
    """Yield the keys by which a pattern can match `word`: its text, case, first sound and suffix.

    `tag` distinguishes a sentence boundary from a literal `^`, which has no keys.
    """
    if word == BOUNDARY and tag != BOUNDARY:
        return
    yield word.lower()
    yield "=" + word
    if word.isalpha() and word.isascii():
        yield "<lower>" if word.islower() else "<capital>"
        if word.islower() and VOWEL_SOUND.match(word):
            yield "<vowel>"
        elif word.islower() and _CONSONANT_SOUND.match(word):
            yield "<consonant>"
        for suffix in ("s", "ed", "ing"):
            if word.endswith(suffix):
                yield f"-{suffix}"


def _filter_errors(errors: list[Span], words: Sequence[str]) -> Iterator[Span]:
    """Drop errors that overlap an earlier error of their kind, and word errors that span a mask."""
    last_end_by_kind: dict[int, int] = {}
    for start, end, kind in sorted(errors):
        is_sentence_error = kind in (Usage.FRAGMENT, Usage.RUN_ON)
        if start >= last_end_by_kind.get(kind, 0) and (
            is_sentence_error or not any(map(is_placeholder, words[start:end]))
        ):
            last_end_by_kind[kind] = end
            yield start, end, kind


def _find_spacing_errors(text: BatchText) -> Iterator[Span]:
    """Find punctuation that follows a word, and has a space before it or no space after it."""
    tags = np.frombuffer("".join(essay.tags for essay in text.essays).encode(), np.uint8)
    spaces = "".join(essay.spaces for essay in text.essays)
    has_space = np.frombuffer(spaces.encode(), np.uint8) & 1  # the low bit of "0" or "1"
    is_punctuation = (tags[1:] == ord(Tag.STOP)) | (tags[1:] == ord(Tag.COMMA))
    # Correct spacing, with a space after and none before, is ruled out for all tokens at once.
    is_candidate = is_punctuation & (has_space[:-1] >= has_space[1:])
    essay_bounds = set(text.essay_bounds.tolist())
    for index in (np.flatnonzero(is_candidate) + 1).tolist():
        if (
            index not in essay_bounds
            and chr(tags[index - 1]) in WORD
            and text.words[index] in _SPACED_PUNCTUATION
        ):
            precedes_word = index + 1 not in essay_bounds and text.words[index + 1][0].isalpha()
            if has_space[index - 1] or precedes_word:
                yield index, index + 1, Usage.SPACING.value


# These patterns match the chunker's symbols. `_INSIDE_CLAUSE` cannot start a clause.
_INSIDE_CLAUSE = "[NFZDpQijaIrvh]"
_SIMPLE_CLAUSE = rf"\^C?(?:[aX],|i[NFZD],)?{SUBJECT}a?[VB]"
_SENTENCE_RULES = (
    # A dependent clause alone, and a sentence with no main verb.
    (
        Usage.FRAGMENT,
        rf"\^(C?[ceR]{SUBJECT}a?{FINITE}[DpQijaIr]{{0,3}}(?:N(?:i[NFZ]){{0,3}})?)\.\^",
    ),
    (Usage.FRAGMENT, rf"\^(w(?:B[Wx]{SUBJECT})?[VB][NFZDQpijaIr]{{0,12}})\.\^"),
    (Usage.FRAGMENT, r"\^(vi?N(?:iN)?)\.\^"),
    (Usage.FRAGMENT, r"\^((?:[Cajib]|jY){1,2}[NFZvI](?:[,Ci]{1,2}[NFZQ]){0,8})\.\^"),
    # Two main clauses joined by a comma, or by nothing.
    (
        Usage.RUN_ON,
        rf"{_SIMPLE_CLAUSE}{_INSIDE_CLAUSE}{{1,12}}(,[Pp]a?[VB])(?!{_INSIDE_CLAUSE}*+,C)",
    ),
    (
        Usage.RUN_ON,
        rf"{_SIMPLE_CLAUSE}{_INSIDE_CLAUSE}{{0,12}}(?:Q|(?<=[VB])p|(?<=B)j)([Pp]a?{FINITE})",
    ),
    # The second clause has an object or a complement, so it is not a relative clause.
    (Usage.RUN_ON, rf"{_SIMPLE_CLAUSE}{_INSIDE_CLAUSE}{{0,12}}N([Pp]a?(?:V[NpQ]|Ba?[jN]))"),
    # Seven or more clauses with no punctuation at all.
    (Usage.RUN_ON, rf"(?<=[\^,:])((?:[^VSKB^,:]*+{FINITE}){{7,}}+[^^,:.]*+)"),
)
_COMPILED_SENTENCE_RULES = [(kind.value, re.compile(rule)) for kind, rule in _SENTENCE_RULES]


def _find_sentence_errors(chunking: Chunking) -> Iterator[Span]:
    """Find fragments and run-ons, as spans of `chunking.codes`."""
    offsets = chunking.chunk_offsets
    for kind, pattern in _COMPILED_SENTENCE_RULES:
        for match in pattern.finditer(chunking.symbols):
            yield offsets.item(match.start(1)), offsets.item(match.end(1)), kind


def _find_missing_final_punctuation(text: BatchText) -> Iterator[Span]:
    """Find paragraphs that end in a word. A short last sentence may be a title or a greeting."""
    for essay, essay_start in zip(text.essays, text.essay_bounds.tolist(), strict=False):
        sentence_bounds = (*essay.sentences, len(essay.tags))
        for next_sentence in (*essay.paragraphs, len(essay.sentences))[1:]:
            start = essay_start + sentence_bounds[next_sentence - 1]
            end = essay_start + sentence_bounds[next_sentence]
            if end - start > _MAX_TITLE_TOKENS and text.words[end - 1].isalpha():
                yield end - 1, end, Usage.PUNCTUATION.value
