"""Whether a PDF's text can be seen, from renderings of its page with and without the text."""

import ctypes
import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pypdfium2
from numpy.typing import NDArray
from pypdfium2 import raw

from corater.text.colors import Rgb, Visibility, classify_contrast

type Box = tuple[float, float, float, float]
"""The left, bottom, right and top of a rectangle, in points."""

_RENDERING_PIXELS = 800
"""The length of a rendering's longer side."""
_MIN_INK_DIFFERENCE = 8
"""Drawn text changes some pixel's channel by at least this much."""
_FILL_MODES = (raw.FPDF_TEXTRENDERMODE_FILL, raw.FPDF_TEXTRENDERMODE_FILL_CLIP)
_STROKE_MODES = (raw.FPDF_TEXTRENDERMODE_STROKE, raw.FPDF_TEXTRENDERMODE_STROKE_CLIP)
_BOTH_MODES = (raw.FPDF_TEXTRENDERMODE_FILL_STROKE, raw.FPDF_TEXTRENDERMODE_FILL_STROKE_CLIP)


class _Ink(NamedTuple):
    color: Rgb
    opacity: float


type TextPaint = tuple[_Ink, ...]
"""The fill and the stroke of a text, as far as they are drawn."""


def read_text_paint(text_page_handle: object, index: int) -> TextPaint:
    """Return the paint of the character at `index` of the PDFium page `text_page_handle`."""
    mode = raw.FPDFTextObj_GetTextRenderMode(raw.FPDFText_GetTextObject(text_page_handle, index))
    inks = []
    for modes, get_color in (
        (_FILL_MODES, raw.FPDFText_GetFillColor),
        (_STROKE_MODES, raw.FPDFText_GetStrokeColor),
    ):
        if mode in modes or mode in _BOTH_MODES:
            channels = [ctypes.c_uint() for _ in "RGBA"]
            get_color(text_page_handle, index, *channels)
            red, green, blue, alpha = (channel.value for channel in channels)
            inks.append(_Ink((red, green, blue), alpha / 255))
    return tuple(inks)


class PageRendering:
    """What lies behind a page's text, and where the text changes the page's appearance."""

    def __init__(self, page: pypdfium2.PdfPage, text_objects: Iterable[object]) -> None:
        """Render `page`, and then make its `text_objects` invisible and render it again."""
        page.set_rotation(0)
        self._box: Box = page.get_bbox()
        self._scale: float = _RENDERING_PIXELS / max(page.get_size())
        appearance = self._render(page)
        for text_object in text_objects:
            raw.FPDFTextObj_SetTextRenderMode(text_object, raw.FPDF_TEXTRENDERMODE_INVISIBLE)
        self._background = self._render(page)
        self._ink = np.maximum(appearance, self._background)
        self._ink -= np.minimum(appearance, self._background)

    def _render(self, page: pypdfium2.PdfPage) -> NDArray[np.uint8]:
        bitmap = page.render(scale=self._scale, rev_byteorder=True)
        return np.array(bitmap.to_numpy()[..., :3])

    def contains(self, box: Box) -> bool:
        """Return whether the centre of `box` is on the page."""
        left, bottom, right, top = self._box
        return left < (box[0] + box[2]) / 2 < right and bottom < (box[1] + box[3]) / 2 < top

    def classify_text(self, box: Box, paint: TextPaint) -> Visibility:
        """Return the visibility of the text in `box`, which is drawn with `paint`."""
        left, right = ((x - self._box[0]) * self._scale for x in (box[0], box[2]))
        top, bottom = ((self._box[3] - y) * self._scale for y in (box[3], box[1]))
        rows = slice(max(int(top), 0), math.ceil(bottom) + 1)
        columns = slice(max(int(left), 0), math.ceil(right) + 1)
        pixels = self._background[rows, columns]
        if not pixels.size:
            return Visibility.HIDDEN
        # The median of three points on a diagonal is not misled by a line through the text.
        height, width, _ = pixels.shape
        samples = (pixels[height * step // 4, width * step // 4].tolist() for step in (1, 2, 3))
        visibility = _classify_paint(paint, tuple(sorted(samples, key=sum)[1]))
        if (
            visibility is Visibility.VISIBLE
            and self._ink[rows, columns].max() < _MIN_INK_DIFFERENCE
        ):
            return Visibility.DOUBTFUL  # covered, clipped, or in a font that cannot be drawn
        return visibility


@lru_cache(maxsize=256)
def _classify_paint(paint: TextPaint, background: Rgb) -> Visibility:
    findings = (classify_contrast(ink.color, background, ink.opacity) for ink in paint)
    return min(findings, default=Visibility.HIDDEN)
