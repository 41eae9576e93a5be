"""Reconstruct lines, columns and paragraphs, which a PDF does not record, from its words."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, takewhile
from statistics import mode
from typing import NamedTuple, Self

from corater.schema.source_text import SpanKind, TextRun

_SENTENCE_END_PATTERN = re.compile(r"""[.?!:]["'\u201d\u2019)\]]*$""")
_LIST_ITEM_PATTERN = re.compile(r"([-*\u2022\u25cf\uf0b7]|\d{1,2}[.)]) ")

# The fraction of the text width that a line must leave unused to end a paragraph.
_SLACK_WITH_LAYOUT_BREAKS = 0.2
_SLACK_WITHOUT_LAYOUT_BREAKS = 0.03
_SLACK_WITHIN_SENTENCE = 0.3
_MIN_PARAGRAPH_GAP_EM = 0.25
"""The extra line spacing that starts a paragraph, as a fraction of the font size."""
_MAX_BASELINE_SHIFT_EM = 0.7
"""A baseline shift of more than this fraction of the font size starts a new line."""
_MAX_SPACE_EM = 0.7
"""The width of two spaces in a proportional font, or of one in Courier."""
_MIN_WRAPPED_LINES = 6
_MIN_COLUMN_LINES = 3
_SOFT_HYPHEN = "\xad"


class PdfWord(NamedTuple):
    """Adjacent glyphs of one style. Measurements are in points, from the lower left corner."""

    text: str
    left: float
    right: float
    baseline: float
    font_size: float
    follows_space: bool = True
    kind: SpanKind | None = None
    is_doubtful: bool = False

    def exclude(self, kind: SpanKind, *, is_doubtful: bool = False) -> Self:
        """Return the word labelled with `kind` and `is_doubtful`, unless it is excluded already."""
        if self.kind and not self.is_doubtful:
            return self
        return self._replace(kind=kind, is_doubtful=is_doubtful)


class PdfPage(NamedTuple):
    """A page, turned so that most of its text is upright."""

    words: list[PdfWord]
    detached_words: list[PdfWord]
    """Excluded words that are no part of any line: tiny, outside the page, or at another angle."""
    height: float


class PdfLine(NamedTuple):
    """A line of text. Its baseline and font size are those of most of its characters."""

    words: Sequence[PdfWord]
    text: str
    """Omits the references to footnotes."""
    left: float
    right: float
    baseline: float
    font_size: float
    column: tuple[float, float] | None = None
    """The left and right of the line's column, if it is one of several."""

    @classmethod
    def from_words(cls, words: Sequence[PdfWord]) -> Self:
        """Return the line that consists of `words`, of which there is at least one."""
        character_counts = Counter[tuple[float, float]]()
        for word in words:
            character_counts[word.baseline, word.font_size] += len(word.text)
        text = "".join(
            " " * word.follows_space + word.text
            for word in words
            if word.kind is not SpanKind.FOOTNOTE
        )
        baseline, font_size = max(character_counts, key=character_counts.__getitem__)
        return cls(words, text.strip(), words[0].left, words[-1].right, baseline, font_size)


def group_lines(words: Iterable[PdfWord]) -> list[PdfLine]:
    """Group `words` into lines, starting a new one where the baseline moves."""
    lines: list[list[PdfWord]] = []
    for word in words:
        first_word = lines[-1][0] if lines else None
        if first_word and abs(word.baseline - first_word.baseline) <= _MAX_BASELINE_SHIFT_EM * max(
            word.font_size, min(first_word.font_size, 2 * word.font_size)
        ):
            lines[-1].append(word)
        else:
            lines.append([word])
    return list(map(PdfLine.from_words, lines))


def iter_word_runs(words: Iterable[PdfWord]) -> Iterator[TextRun]:
    """Yield the text of `words`, with a visible space between those that do not touch."""
    for index, word in enumerate(words):
        if index and word.follows_space:
            yield TextRun(" ")
        yield TextRun(word.text, word.kind, word.is_doubtful)


def reconstruct_paragraphs(pages: Sequence[Sequence[PdfLine]]) -> Iterator[TextRun]:
    """Yield the text of the lines of `pages`, with a blank line between paragraphs.

    A paragraph starts after extra vertical space, at an indent, or after a short line.
    """
    pages = [_move_header_first(_mark_columns(list(page))) for page in pages]
    lines = [line for page in pages for line in page]
    if not lines:
        return
    detector = _ParagraphDetector(pages, lines)
    starts_paragraph = True
    for line, next_line in pairwise(lines):
        yield from iter_word_runs(line.words)
        starts_paragraph = detector.ends_paragraph(line, next_line, starts_paragraph)
        if not line.text.endswith(_SOFT_HYPHEN):
            yield TextRun("\n\n" if starts_paragraph else " ")
    yield from iter_word_runs(lines[-1].words)


class _ParagraphDetector:
    """Compares each line with the margins, the spacing and the wrapping of its document."""

    def __init__(self, pages: Sequence[Sequence[PdfLine]], lines: Sequence[PdfLine]) -> None:
        self._line_spacing = _estimate_line_spacing(pages, lines)
        self._margins = min(line.left for line in lines), max(line.right for line in lines)
        # Where indents or spacing separate paragraphs, a ragged right edge is weaker evidence.
        uses_layout_breaks = any(self._has_layout_break(*pair) for pair in pairwise(lines))
        self._end_slack = (
            _SLACK_WITH_LAYOUT_BREAKS if uses_layout_breaks else _SLACK_WITHOUT_LAYOUT_BREAKS
        )
        # A word processor fills each line, so that even a little slack shows a break.
        slacks = [self._compute_slack(*pair) for pair in pairwise(lines) if _is_mid_sentence(*pair)]
        if len(slacks) >= _MIN_WRAPPED_LINES and max(slacks) <= 0:
            self._end_slack = _SLACK_WITHOUT_LAYOUT_BREAKS

    def ends_paragraph(self, line: PdfLine, next_line: PdfLine, is_first_line: bool) -> bool:
        ends_sentence = _SENTENCE_END_PATTERN.search(line.text) is not None
        min_slack = self._end_slack if ends_sentence else _SLACK_WITHIN_SENTENCE
        slack = self._compute_slack(line, next_line)
        is_short = slack > min_slack
        # A first line is indented, so a second line that is equally indented is another first line.
        repeats_indent = (
            is_first_line
            and self._compute_indent(next_line) > line.font_size
            and abs(self._compute_indent(next_line) - self._compute_indent(line)) < 1
        )
        has_layout_break = self._has_layout_break(line, next_line)
        if _is_mid_sentence(line, next_line):
            return is_short and (has_layout_break or repeats_indent)
        return is_short or has_layout_break or (repeats_indent and (ends_sentence or slack > 0))

    def _compute_indent(self, line: PdfLine) -> float:
        return line.left - (line.column or self._margins)[0]

    def _has_layout_break(self, line: PdfLine, next_line: PdfLine) -> bool:
        """Return whether `next_line` is indented, or has extra space above it."""
        is_indented = self._compute_indent(next_line) > self._compute_indent(line) + line.font_size
        if is_indented and not _LIST_ITEM_PATTERN.match(line.text):
            return True
        extra_space = line.baseline - next_line.baseline - self._line_spacing
        return extra_space > _MIN_PARAGRAPH_GAP_EM * line.font_size

    def _compute_slack(self, line: PdfLine, next_line: PdfLine) -> float:
        """Return the fraction of the text width that `line` would leave free with the next word."""
        first_word, *other_words = next_line.words
        word_parts = [first_word, *takewhile(lambda word: not word.follows_space, other_words)]
        word_width = word_parts[-1].right - first_word.left + _MAX_SPACE_EM * line.font_size
        left, right = line.column or self._margins
        return (right - line.right - word_width) / max(right - left, 1)


def _is_mid_sentence(line: PdfLine, next_line: PdfLine) -> bool:
    return next_line.text[:1].islower() and not _SENTENCE_END_PATTERN.search(line.text)


def _move_header_first(lines: Sequence[PdfLine]) -> list[PdfLine]:
    """Move to the front the lines that are drawn late, but stand above the first line drawn."""
    return sorted(
        lines,
        key=lambda line: (
            line.column is not None or line.baseline < lines[0].baseline + line.font_size
        ),
    )


def _mark_columns(lines: list[PdfLine]) -> list[PdfLine]:
    """Give `lines` their columns. A column ends where the text jumps up and to the right."""
    for index in range(1, len(lines)):
        head = lines[index]
        if head.baseline <= lines[index - 1].baseline + head.font_size:
            continue
        start = index
        while start and _is_beside(lines[start - 1], head) and not lines[start - 1].column:
            start -= 1
        if index - start >= _MIN_COLUMN_LINES:
            left = min(line.left for line in lines[start:index])
            column = left, max(line.right for line in lines[start:index])
            lines[start:index] = [line._replace(column=column) for line in lines[start:index]]
        if (previous_column := lines[index - 1].column) and head.left > previous_column[1]:
            left, right = previous_column
            end = index + 1
            while end < len(lines) and right < lines[end].left:
                if lines[end].baseline > lines[end - 1].baseline:
                    break
                end += 1
            next_left = min(line.left for line in lines[index:end])
            column = next_left, next_left + right - left  # columns are of equal width
            lines[index:end] = [line._replace(column=column) for line in lines[index:end]]
    return lines


def _is_beside(line: PdfLine, column_head: PdfLine) -> bool:
    is_level = line.baseline < column_head.baseline + 2 * column_head.font_size
    return is_level and line.right < column_head.left


def _estimate_line_spacing(pages: Sequence[Sequence[PdfLine]], lines: Sequence[PdfLine]) -> int:
    """Return the modal distance between baselines within a sentence, or else the smallest."""
    gaps = [upper.baseline - lower.baseline for page in pages for upper, lower in pairwise(page)]
    sentence_gaps = [
        upper.baseline - lower.baseline
        for upper, lower in pairwise(lines)
        if not _SENTENCE_END_PATTERN.search(upper.text)
    ]
    return mode([round(gap) for gap in sentence_gaps if gap > 0] or [round(min(gaps, default=0))])
