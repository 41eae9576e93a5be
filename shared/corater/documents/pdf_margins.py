"""Separate a PDF's body from its running heads, line numbers, margin notes and footnotes."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise, takewhile

from corater.documents.pdf_layout import PdfLine, PdfPage, PdfWord, group_lines
from corater.schema.source_text import SpanKind

_PAGE_NUMBER = re.compile(
    r"[-\u2013(\[ ]*(page |p\. ?|(?P<name>\w+ ))?#( ?(of|/) ?#)?[-\u2013)\] ]*"
)
"""Matches a lower-case line whose numbers have been replaced by #: `page # of #` or `lee #`."""
_NOTE_MARKER = re.compile(r"\d{1,3}|[ivx]{1,5}\b|[*\u2020\u2021]{1,3}")
_MAX_RUNNING_LINES = 3
_EDGE_POINTS = 60
"""A baseline that is this near the top or the bottom of the page is in the usual margin."""
_SMALL_FONT_RATIO = 0.92
_MIN_SUPERSCRIPT_RISE_EM = 0.2
_MIN_NUMBER_GAP_EM = 0.75
"""The gap between a line's number and its text is wider than any space."""
_MIN_GUTTER_EM = 1.5
_MIN_INTERLEAVED_LINES = 3
_MIN_WORDS_PER_COLUMN = 3


def split_body(pages: Sequence[PdfPage]) -> tuple[list[list[PdfLine]], list[list[PdfWord]]]:
    """Return the lines of the body of each of `pages`, and the excluded passages around it."""
    size_counts = Counter[float]()
    for page in pages:
        for word in page.words:
            size_counts[word.font_size] += len(word.text)
    body_size = max(size_counts, key=size_counts.__getitem__, default=0)
    passages = [page.detached_words for page in pages]
    bodies = []
    for page in pages:
        words, margin_passages = _split_side_margins(page.words, body_size)
        bodies.append(group_lines(words))
        passages += margin_passages
    # Footnotes such as `1 Ibid.` and `2 Ibid.` recur at one height, but are no running footer.
    markers = {word.text for lines in bodies for line in lines for word in _get_references(line)}
    signature_counts = Counter(
        signature
        for lines in bodies
        for signature in {
            _compute_signature(line) for line in lines if _get_leading_marker(line) not in markers
        }
    )
    notes = _FootnoteFinder()
    for page, lines in zip(pages, bodies, strict=True):
        passages += _remove_running_lines(lines, page.height, body_size, signature_counts, markers)
        passages.append(notes.remove_notes(lines))
    bodies = [
        _mark_interleaved_columns(list(map(notes.mark_references, lines))) for lines in bodies
    ]
    return bodies, [passage for passage in passages if passage]


def _exclude_lines(
    lines: Iterable[PdfLine], kind: SpanKind, *, is_doubtful: bool = False
) -> list[PdfWord]:
    return [word.exclude(kind, is_doubtful=is_doubtful) for line in lines for word in line.words]


def _split_side_margins(
    words: Sequence[PdfWord], body_size: float
) -> tuple[list[PdfWord], list[list[PdfWord]]]:
    """Return a page's body, and the line numbers and small notes that stand beside it."""
    min_size = _SMALL_FONT_RATIO * body_size
    prose = [word for word in words if word.font_size >= min_size and not word.text.isdecimal()]
    if not prose:
        return list(words), []
    left, right = min(word.left for word in prose), max(word.right for word in prose)
    bottom = min(word.baseline for word in prose) - body_size
    top = max(word.baseline for word in prose) + body_size
    gap = _MIN_NUMBER_GAP_EM * body_size
    body, numbers, notes = [], [], []
    for line in group_lines(words):
        for segment in _split_at_gaps(line.words, gap):
            is_beside = segment[-1].right < left - gap or segment[0].left > right + gap
            if is_beside and len(segment) == 1 and segment[0].text.isdecimal():
                numbers.append(segment[0].exclude(SpanKind.BOILERPLATE))
            elif is_beside and bottom < line.baseline < top:
                notes += [word.exclude(SpanKind.COMMENT, is_doubtful=True) for word in segment]
            else:
                body += segment
    return body, [numbers, notes]


def _split_at_gaps(words: Sequence[PdfWord], min_gap: float) -> list[list[PdfWord]]:
    segments = [[words[0]]]
    for word, next_word in pairwise(words):
        if abs(next_word.left - word.right) > min_gap:
            segments.append([next_word._replace(follows_space=True)])
        else:
            segments[-1].append(next_word)
    return segments


def _compute_signature(line: PdfLine) -> tuple[str, int]:
    return re.sub(r"\d{1,2}", "#", line.text.lower()), round(line.baseline)


def _remove_running_lines(
    lines: list[PdfLine],
    page_height: float,
    body_size: float,
    signature_counts: Counter[tuple[str, int]],
    note_markers: set[str],
) -> list[list[PdfWord]]:
    """Remove from `lines` and return those at the top or bottom that are headers or footers."""

    def is_in_margin(line: PdfLine) -> bool:
        return not _EDGE_POINTS < line.baseline < page_height - _EDGE_POINTS

    def is_running_line(line: PdfLine) -> bool:
        signature = _compute_signature(line)
        page_number = _PAGE_NUMBER.fullmatch(signature[0])
        is_page_number = page_number is not None and (is_in_margin(line) or not page_number["name"])
        return signature_counts[signature] > 1 or is_page_number

    passages = []
    for is_top in (True, False):
        from_edge = sorted(lines, key=lambda line: line.baseline, reverse=is_top)
        edge_lines = list(takewhile(is_running_line, from_edge))
        is_doubtful = not edge_lines
        if is_doubtful:  # a single page has nothing to compare its header with
            edge_lines = [
                line
                for line in from_edge[:1]
                if is_in_margin(line)
                and line.font_size < _SMALL_FONT_RATIO * body_size
                and _get_leading_marker(line) not in note_markers
            ]
        # More lines than a header has are a repeated page, and a lone line is the whole answer.
        if len(edge_lines) <= _MAX_RUNNING_LINES and (
            len(edge_lines) < len(lines) or signature_counts.total() > len(lines)
        ):
            passages.append(
                _exclude_lines(edge_lines, SpanKind.BOILERPLATE, is_doubtful=is_doubtful)
            )
            lines[:] = [line for line in lines if line not in edge_lines]
    return passages


def _is_superscript_marker(word: PdfWord, line: PdfLine) -> bool:
    return (
        word.font_size < _SMALL_FONT_RATIO * line.font_size
        and word.baseline > line.baseline + _MIN_SUPERSCRIPT_RISE_EM * line.font_size
        and _NOTE_MARKER.fullmatch(word.text) is not None
    )


def _get_references(line: PdfLine) -> list[PdfWord]:
    return [word for word in line.words[1:] if _is_superscript_marker(word, line)]


def _get_leading_marker(line: PdfLine) -> str:
    match = _NOTE_MARKER.match(line.words[0].text)
    return match[0] if match else ""


class _FootnoteFinder:
    """Finds, page by page, the notes that start with a marker that an earlier superscript has."""

    def __init__(self) -> None:
        self._reference_sizes: dict[str, float] = {}
        """The font size of the line that holds each superscript."""
        self._note_markers: set[str] = set()
        self._open_note_size: float | None = None
        """The font size of a note that ended the previous page, and so may continue."""

    def remove_notes(self, lines: list[PdfLine]) -> list[PdfWord]:
        """Remove the notes from a page's `lines`, and return their words."""
        for line in lines:
            for word in _get_references(line):
                self._reference_sizes[word.text] = line.font_size
        body, words = [], []
        note_size = None
        from_top = sorted(enumerate(lines), key=lambda item: -item[1].baseline)
        for index, line in from_top:
            if marker := self._match_note_marker(line):
                self._note_markers.add(marker)
                note_size = line.font_size
            elif line.font_size != note_size:
                note_size = None
            if note_size:
                words += _exclude_lines([line], SpanKind.FOOTNOTE)
            else:
                body.append(index)
        continuation = []
        if self._open_note_size and self._open_note_size < max(self._reference_sizes.values()):
            while body and lines[body[-1]].font_size == self._open_note_size:
                continuation.append(lines[body.pop()])
        self._open_note_size = note_size or (self._open_note_size if continuation else None)
        lines[:] = [lines[index] for index in sorted(body)]
        return _exclude_lines(reversed(continuation), SpanKind.FOOTNOTE, is_doubtful=True) + words

    def _match_note_marker(self, line: PdfLine) -> str | None:
        marker = _get_leading_marker(line)
        if marker not in self._reference_sizes:
            return None
        is_small = line.font_size < _SMALL_FONT_RATIO * self._reference_sizes[marker]
        return marker if is_small or _is_superscript_marker(line.words[0], line) else None

    def mark_references(self, line: PdfLine) -> PdfLine:
        """Return `line` with its references to the notes that were found excluded."""
        if not self._note_markers:
            return line
        return PdfLine.from_words(
            [
                word.exclude(SpanKind.FOOTNOTE)
                if word.text in self._note_markers and _is_superscript_marker(word, line)
                else word
                for word in line.words
            ]
        )


def _mark_interleaved_columns(lines: Sequence[PdfLine]) -> list[PdfLine]:
    """Mark as unreadable the prose that is drawn row by row across columns, or as a table."""

    def has_gutter(line: PdfLine) -> bool:
        segments = _split_at_gaps(line.words, _MIN_GUTTER_EM * line.font_size)
        return sum(len(segment) >= _MIN_WORDS_PER_COLUMN for segment in segments) > 1

    marked_lines = []
    for is_divided, group in groupby(lines, key=has_gutter):
        rows = list(group)
        if is_divided and len(rows) >= _MIN_INTERLEAVED_LINES:
            rows = [
                row._replace(words=_exclude_lines([row], SpanKind.UNREADABLE, is_doubtful=True))
                for row in rows
            ]
        marked_lines += rows
    return marked_lines
