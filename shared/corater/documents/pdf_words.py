"""Read the words of a PDF page from PDFium, with their positions and their visibility."""

import ctypes
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pypdfium2
from pypdfium2 import raw

from corater.documents.pdf_layout import PdfPage, PdfWord
from corater.documents.pdf_visibility import Box, PageRendering, TextPaint, read_text_paint
from corater.schema.source_text import SpanKind
from corater.text.colors import Visibility

_MIN_VISIBLE_FONT_POINTS = 2.5
_MIN_LEGIBLE_FONT_POINTS = 4
_STRIKE_MIN_HEIGHT_EM = 0.17
_STRIKE_MAX_HEIGHT_EM = 0.45
"""The range of a strikethrough's height above the baseline, as a fraction of the font size."""
_MAX_STRIKE_FONT_POINTS = 99
"""Caps the font size in `_split_at_strikes`, to bound the number of heights that are searched."""
_RULE_THRESHOLD_POINTS = 3
"""A path is a horizontal rule if its height is below this, and its width is above."""
_MAX_GLYPH_OFFSET_EM = 0.1
"""Glyphs that are further apart than this, or whose baselines are, do not touch."""
_MAX_SKEW_DEGREES = 5

type _HorizontalRules = dict[int, list[tuple[float, float]]]
"""The left and right ends of each thin horizontal line, by its rounded height on the page."""


class _TextStyle(NamedTuple):
    font_size: float
    angle: int
    """The direction of writing, in degrees anticlockwise."""
    paint: TextPaint


class _Frame:
    """The page's coordinates, turned so that text written at `angle` is upright."""

    def __init__(self, page_box: Box, angle: int) -> None:
        self._cos, self._sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
        self._origin_x = self._origin_y = 0.0
        self._origin_x, self._origin_y, _, top = self.transform_box(page_box)
        self.height = top - self._origin_y

    def transform_y(self, x: float, y: float) -> float:
        return y * self._cos - x * self._sin - self._origin_y

    def transform_box(self, box: Box) -> Box:
        left, bottom, right, top = box
        corners = (left, bottom), (left, top), (right, bottom), (right, top)
        xs = [x * self._cos + y * self._sin - self._origin_x for x, y in corners]
        ys = [self.transform_y(x, y) for x, y in corners]
        return min(xs), min(ys), max(xs), max(ys)


@dataclass(slots=True)
class _GlyphRun:
    """Consecutive glyphs of one style, without a space. Boxes are in the page's coordinates."""

    style: _TextStyle
    baseline: float
    characters: list[str]
    boxes: list[Box]
    follows_space: bool
    is_space_inferred: bool

    def compute_box(self, start: int = 0, end: int | None = None) -> Box:
        lefts, bottoms, rights, tops = zip(*self.boxes[start:end], strict=True)
        return min(lefts), min(bottoms), max(rights), max(tops)


def read_page(page: pypdfium2.PdfPage, text_page: pypdfium2.PdfTextPage) -> PdfPage:
    """Return the words of `page` in the order in which they are drawn, from its `text_page`.

    This alters `page` in memory.
    """
    page_box = page.get_bbox()
    runs, text_objects = _read_glyph_runs(text_page, page_box)
    angle_counts = Counter[int]()
    for run in runs:
        angle_counts[run.style.angle] += len(run.characters)
    angle = max(angle_counts, key=angle_counts.__getitem__, default=0)
    if angle % 90 == 0 and angle != page.get_rotation():
        page.set_rotation(angle)  # PDFium orders a line, and infers spaces, as it is displayed
        runs, text_objects = _read_glyph_runs(page.get_textpage(), page_box)
    frame = _Frame(page_box, angle)
    rules = _find_horizontal_rules(page, frame)
    rendering = PageRendering(page, text_objects)
    words: list[PdfWord] = []
    detached_words = []
    for run in runs:
        box, font_size = run.compute_box(), run.style.font_size
        is_out_of_sight = font_size < _MIN_VISIBLE_FONT_POINTS or not rendering.contains(box)
        visibility = (
            Visibility.HIDDEN if is_out_of_sight else rendering.classify_text(box, run.style.paint)
        )
        if font_size < _MIN_LEGIBLE_FONT_POINTS:
            visibility = max(visibility, Visibility.DOUBTFUL)
        is_askew = abs((run.style.angle - angle + 180) % 360 - 180) > _MAX_SKEW_DEGREES
        for word in _split_at_strikes(run, frame, rules):
            if visibility:
                word = word.exclude(SpanKind.HIDDEN, is_doubtful=visibility is Visibility.DOUBTFUL)
            elif is_askew:  # a watermark or a stamp, unless it is a note in the margin
                word = word.exclude(SpanKind.BOILERPLATE, is_doubtful=True)
            if is_askew or is_out_of_sight:
                detached_words.append(word)
                continue
            # PDFium infers a space wherever the baseline moves, as it does at a superscript.
            if run.is_space_inferred and words and word.font_size != words[-1].font_size:
                is_touching = abs(word.left - words[-1].right) < _MAX_GLYPH_OFFSET_EM * font_size
                word = word._replace(follows_space=word.follows_space and not is_touching)
            words.append(word)
    return PdfPage(words, detached_words, frame.height)


def _read_glyph_runs(
    text_page: pypdfium2.PdfTextPage, page_box: Box
) -> tuple[list[_GlyphRun], list[object]]:
    """Return the glyph runs of a page, and the handles of its text objects."""
    handle, rectangle = text_page.raw, raw.FS_RECTF()
    origin_x, origin_y = ctypes.c_double(), ctypes.c_double()
    styles: dict[bytes, _TextStyle] = {}  # by the address of a text object, which has one style
    frames: dict[int, _Frame] = {}
    runs: list[_GlyphRun] = []
    text_objects = []
    follows_space = is_space_inferred = True
    for index in range(text_page.count_chars()):
        character = _decode_character(handle, index)
        is_generated = not character.isalnum() and bool(raw.FPDFText_IsGenerated(handle, index))
        if is_generated or character.isspace():
            is_space_inferred = is_generated and (is_space_inferred or not follows_space)
            follows_space = True
            continue
        text_object = raw.FPDFText_GetTextObject(handle, index)
        if not (style := styles.get(bytes(text_object))):
            style = styles[bytes(text_object)] = _read_text_style(handle, index)
            text_objects.append(text_object)
            if style.angle not in frames:
                frames[style.angle] = _Frame(page_box, style.angle)
        raw.FPDFText_GetCharOrigin(handle, index, origin_x, origin_y)
        raw.FPDFText_GetLooseCharBox(handle, index, rectangle)
        baseline = frames[style.angle].transform_y(origin_x.value, origin_y.value)
        if (
            follows_space
            or style != runs[-1].style
            or abs(baseline - runs[-1].baseline) > _MAX_GLYPH_OFFSET_EM * style.font_size
        ):
            runs.append(_GlyphRun(style, baseline, [], [], follows_space, is_space_inferred))
        runs[-1].characters.append(character)
        runs[-1].boxes.append((rectangle.left, rectangle.bottom, rectangle.right, rectangle.top))
        follows_space = is_space_inferred = False
    return runs, text_objects


def _read_text_style(text_page_handle: object, index: int) -> _TextStyle:
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(text_page_handle, index, matrix)
    nominal_size = raw.FPDFText_GetFontSize(text_page_handle, index)
    font_size = round(abs(nominal_size) * math.hypot(matrix.c, matrix.d), 2)
    angle = math.degrees(math.atan2(matrix.b * nominal_size, matrix.a * nominal_size))
    paint = read_text_paint(text_page_handle, index)
    return _TextStyle(font_size, round(angle) % 360 if math.isfinite(angle) else 0, paint)


def _decode_character(text_page_handle: object, index: int) -> str:
    """Return a character: U+FFFD if it is unmapped, and a soft hyphen for a line-end hyphen."""
    code_point = raw.FPDFText_GetUnicode(text_page_handle, index)
    if not 0 < code_point <= 0x10FFFF or raw.FPDFText_HasUnicodeMapError(text_page_handle, index):
        return "\ufffd"
    character = chr(code_point)
    is_line_end_hyphen = not character.isalnum() and raw.FPDFText_IsHyphen(text_page_handle, index)
    return "\xad" if is_line_end_hyphen else character


def _split_at_strikes(run: _GlyphRun, frame: _Frame, rules: _HorizontalRules) -> Iterator[PdfWord]:
    """Yield `run` as one word, or as several if only a part of it is struck out."""
    font_size = run.style.font_size
    lowest = round(run.baseline + _STRIKE_MIN_HEIGHT_EM * font_size)
    highest = round(run.baseline + _STRIKE_MAX_HEIGHT_EM * min(font_size, _MAX_STRIKE_FONT_POINTS))
    strikes = [rule for height in range(lowest, highest + 1) for rule in rules.get(height, ())]

    def is_struck(box: Box) -> bool:
        left, _, right, _ = frame.transform_box(box)
        return any(start < (left + right) / 2 < end for start, end in strikes)

    flags = [bool(strikes) and is_struck(box) for box in run.boxes]
    start = 0
    for end in range(1, len(flags) + 1):
        if end == len(flags) or flags[end] != flags[start]:
            left, _, right, _ = frame.transform_box(run.compute_box(start, end))
            # The round trip combines surrogate pairs, and replaces unpaired surrogates.
            encoded_text = "".join(run.characters[start:end]).encode("utf-16", "surrogatepass")
            yield PdfWord(
                encoded_text.decode("utf-16", "replace"),
                *(left, right, run.baseline, font_size),
                follows_space=run.follows_space and start == 0,
                kind=SpanKind.DELETED if flags[start] else None,
            )
            start = end


def _find_horizontal_rules(page: pypdfium2.PdfPage, frame: _Frame) -> _HorizontalRules:
    rules = defaultdict(list)
    for path in page.get_objects([raw.FPDF_PAGEOBJ_PATH], max_depth=1):
        left, bottom, right, top = frame.transform_box(path.get_bounds())
        if top - bottom < _RULE_THRESHOLD_POINTS < right - left:
            rules[round((top + bottom) / 2)].append((left, right))
    return rules
