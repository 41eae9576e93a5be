"""Builds a `Document`: reads markup, sets boilerplate aside, masks names and tokenizes.

Joining lines changes only whitespace, and tokens omit only whitespace. So the steps are aligned by
*rank*: the number of non-space characters that precede a position.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np

from corater.schema.document import Document, TextSpan
from corater.schema.record import Ints
from corater.schema.source_text import SourceText, SpanKind
from corater.text import split_lines
from corater.text.boilerplate import strip_boilerplate
from corater.text.characters import count_non_space
from corater.text.line_unwrapping import join_paragraphs
from corater.text.markup import read_markup
from corater.text.tokenizer import tokenize

NAME_MASK = "@PERSON1"
_MAX_QUOTATION_CHARACTERS = 200


class CharacterRange(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...


type NameLocator = Callable[[str], Iterable[CharacterRange]]
"""Returns the personal names in a normalized text, in order and without overlaps."""


class _Replacement(NamedTuple):
    start: int
    end: int
    text: str


def build_document(text: str, find_names: NameLocator = lambda _: ()) -> Document:
    r"""Build the document of `text` as it was submitted, and mask what `find_names` returns.

    >>> document = build_document("<h1>Dear Sir,</h1><p>It\u2019s here.</p>")
    >>> document.text, document.tokens.words, document.token_starts.tolist()
    ("Dear Sir,\n\nIt's here.", ['It', "'s", 'here', '.'], [11, 13, 16, 20])
    """
    source = read_markup(text)
    lines = split_lines(source)
    body_lines = strip_boilerplate(lines)
    visible_text = body = join_paragraphs(lines)
    body_offsets = _find_non_space_offsets(visible_text)
    spans = []
    if body_lines != lines:
        body = _join_body_lines(body_lines)
        is_body = np.ones(len(body_offsets), bool)
        for start_rank, end_rank in _find_boilerplate_ranks(lines, body_lines):
            is_body[start_rank:end_rank] = False
            start, end = body_offsets[start_rank], body_offsets[end_rank - 1] + 1
            spans.append(TextSpan(SpanKind.BOILERPLATE, int(start), int(end)))
        body_offsets = body_offsets[is_body]

    masks = list(_iter_name_masks(body, find_names(body)))
    tokens = tokenize(_apply_replacements(body, masks))
    rank_bounds = _compute_rank_bounds(tokens.words)
    if masks:
        mask_ranks = np.searchsorted(_find_non_space_offsets(body), [mask[:2] for mask in masks])
        rank_bounds = _undo_replacements(rank_bounds, masks, mask_ranks)
        spans += [
            TextSpan(SpanKind.NAME, int(body_offsets[start]), int(body_offsets[end - 1]) + 1)
            for mask, (start, end) in zip(masks, mask_ranks.tolist(), strict=True)
            if mask.text == NAME_MASK
        ]
    return Document(
        source,
        visible_text,
        tokens,
        *_to_offsets(rank_bounds, body_offsets),
        spans=tuple(sorted(spans, key=lambda span: span.start)),
    )


def build_plain_document(plain_text: str) -> Document:
    """Build a document from the normalized `plain_text`, of which nothing is set aside."""
    tokens = tokenize(plain_text)
    offsets = _to_offsets(_compute_rank_bounds(tokens.words), _find_non_space_offsets(plain_text))
    return Document(SourceText(plain_text), plain_text, tokens, *offsets)


def extract_body(text: str) -> str:
    """Normalize `text` and strip its boilerplate, without tokenizing it."""
    return _join_body_lines(strip_boilerplate(split_lines(read_markup(text))))


def _join_body_lines(body_lines: Iterable[str | None]) -> str:
    return join_paragraphs([line for line in body_lines if line is not None])


def _find_non_space_offsets(text: str) -> Ints:
    """Return the offset of each rank. Normalized text has no whitespace above U+0020."""
    return (np.frombuffer(text.encode("utf-32-le"), "<u4") > ord(" ")).nonzero()[0]


def _find_boilerplate_ranks(
    lines: Sequence[str], body_lines: Sequence[str | None]
) -> list[tuple[int, int]]:
    """Return the maximal ranges of ranks that are in `lines` and not in `body_lines`."""
    ranges: list[tuple[int, int]] = []
    line_start = 0
    for line, body_line in zip(lines, body_lines, strict=True):
        line_end = line_start + count_non_space(line)
        body_start = line_start + count_non_space(line[: line.rfind(body_line or "")])
        body_end = body_start + count_non_space(body_line or "")
        for start, end in (line_start, body_start), (body_end, line_end):
            if start < end:
                ranges.append(
                    (ranges.pop()[0] if ranges and ranges[-1][1] == start else start, end)
                )
        line_start = line_end
    return ranges


def _iter_name_masks(text: str, names: Iterable[CharacterRange]) -> Iterator[_Replacement]:
    for name in names:
        yield _Replacement(name.start, name.end, NAME_MASK)
        if _is_bare_possessive(text, name):
            yield _Replacement(name.end, name.end + 1, "'s")


def _is_bare_possessive(text: str, name: CharacterRange) -> bool:
    """Return whether an apostrophe follows `name` and closes no quotation, as in "James' book"."""
    if text[name.end - 1 : name.end + 2] not in ("s' ", "z' "):
        return False
    preceding_text = text[max(name.start - _MAX_QUOTATION_CHARACTERS, 0) : name.start + 1]
    return not re.search(r"(?<!\w)'\w[^']*\Z", preceding_text)


def _apply_replacements(text: str, replacements: Iterable[_Replacement]) -> str:
    segments: list[str] = []
    offset = 0
    for start, end, new_text in replacements:
        segments += text[offset:start], new_text
        offset = end
    return "".join((*segments, text[offset:]))


def _compute_rank_bounds(words: Sequence[str]) -> Ints:
    """Return the rank at which each of `words` starts, and then the rank at which the last ends."""
    return np.fromiter(chain([0], map(len, words)), np.int64, len(words) + 1).cumsum()


def _undo_replacements(
    rank_bounds: Ints, replacements: Sequence[_Replacement], replaced_ranks: Ints
) -> Ints:
    """Map `rank_bounds` to the text as it was before `replacements`.

    `replaced_ranks` has a row for each replacement, with the start and end rank that it replaced.
    """
    starts, ends = replaced_ranks.T
    new_lengths = np.array([len(replacement.text) for replacement in replacements])
    shifts = np.append(0, (ends - starts - new_lengths).cumsum())
    completed_counts = np.searchsorted(ends - shifts[1:], rank_bounds, side="right")
    # A bound inside a replacement, as in an overlong URL, must not pass the text that it replaced.
    limits = np.append(ends - 1, np.iinfo(np.int64).max)
    original_bounds: Ints = np.minimum(
        rank_bounds + shifts[completed_counts], limits[completed_counts]
    )
    return original_bounds


def _to_offsets(rank_bounds: Ints, non_space_offsets: Ints) -> tuple[Ints, Ints]:
    """Return the start and end offsets of the tokens that `rank_bounds` delimits."""
    return non_space_offsets[rank_bounds[:-1]], non_space_offsets[rank_bounds[1:] - 1] + 1
