"""Extract the text of a PDF with PDFium.

PDFium can crash or exhaust memory, so `PdfReader` runs this module in a child process.
"""

import ctypes
from collections.abc import Iterator, Sequence

import pypdfium2
from pypdfium2 import raw

from corater.documents.errors import ONLY_PICTURES_MESSAGE, UnreadableDocumentError
from corater.documents.pdf_integrity import is_intact
from corater.documents.pdf_layout import PdfPage, reconstruct_paragraphs
from corater.documents.pdf_margins import split_body
from corater.documents.pdf_words import read_page
from corater.schema.source_text import SourceText, SpanKind, TextRun

MAX_PAGES = 100
_MAX_CHARACTERS = 200_000
_MAX_UNMAPPED_FRACTION = 0.05
_MIN_SCAN_AREA_FRACTION = 0.3
_MAX_CAPTION_LENGTH = 100
"""A page that is largely images is a scan, unless it shows at least this many characters."""
_WRITING_ANNOTATIONS = (raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_INK)
"""These may hold the answer to a worksheet, whose printed text alone would then be scored."""
_DAMAGED_MESSAGE = "is damaged, or has a password. Ask for it again."
_TOO_LONG_MESSAGE = f"is over the limit of {_MAX_CHARACTERS:,} characters."


def extract_pdf_runs(data: bytes) -> list[TextRun]:
    """Return the text of the PDF in `data`: its body, and then the passages around the body.

    Raises:
        UnreadableDocumentError: The file is damaged, scanned, a form, over a limit, or has no
            decodable text.
    """
    if not is_intact(data):
        raise UnreadableDocumentError(_DAMAGED_MESSAGE)
    try:
        with pypdfium2.PdfDocument(data) as document:
            pages, comments = _read_pages(document)
    except pypdfium2.PdfiumError:
        raise UnreadableDocumentError(_DAMAGED_MESSAGE) from None
    text = "".join(word.text for page in pages for word in page.words)
    if not text:
        raise UnreadableDocumentError(
            "holds no text: it is empty, drawn or damaged. A reader must look."
        )
    if text.count("\ufffd") > _MAX_UNMAPPED_FRACTION * len(text):
        raise UnreadableDocumentError(
            "has fonts whose letters cannot be told. Ask for it as .docx."
        )
    bodies, passages = split_body(pages)
    runs = list(_attach_spaces(list(reconstruct_paragraphs(bodies))))
    for passage in passages:
        for index, word in enumerate(passage):
            separator = " " * word.follows_space if index else "\n\n"
            runs.append(TextRun(separator + word.text, word.kind, word.is_doubtful))
    runs += [TextRun(f"\n\n{comment}", SpanKind.COMMENT) for comment in comments]
    return list(SourceText.from_runs(runs).iter_runs())


def _attach_spaces(runs: Sequence[TextRun]) -> Iterator[TextRun]:
    """Move into each excluded word the space before it, so that the visible text has one space."""
    for run, next_run, following_run in zip(
        runs, [*runs[1:], None], [*runs[2:], None, None], strict=False
    ):
        if run.text == " " and next_run and next_run.kind:
            # The space stays visible if it is all that separates two visible words.
            is_needed = following_run and not following_run.kind and following_run.text[0].isalnum()
            yield run if is_needed else next_run._replace(text=" ")
        else:
            yield run


def _read_pages(document: pypdfium2.PdfDocument) -> tuple[list[PdfPage], list[str]]:
    """Return the pages of `document`, and the text of its comments."""
    if len(document) > MAX_PAGES:
        raise UnreadableDocumentError(f"is over the limit of {MAX_PAGES} pages.")
    pages: list[PdfPage] = []
    comments: list[str] = []
    character_count = 0
    for page in document:
        text_page, page_comments = page.get_textpage(), _read_comments(page)
        character_count += text_page.count_chars() + sum(map(len, page_comments))
        if character_count > _MAX_CHARACTERS:
            raise UnreadableDocumentError(_TOO_LONG_MESSAGE)
        pages.append(read_page(page, text_page))
        comments += page_comments
        visible_length = sum(len(word.text) for word in pages[-1].words if not word.kind)
        if visible_length < _MAX_CAPTION_LENGTH and _has_large_images(page):
            raise UnreadableDocumentError(ONLY_PICTURES_MESSAGE)
    return pages, comments


def _has_large_images(page: pypdfium2.PdfPage) -> bool:
    image_area = 0.0
    for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]):
        left, bottom, right, top = image.get_bounds()
        image_area += (right - left) * (top - bottom)
    return bool(image_area > _MIN_SCAN_AREA_FRACTION * page.get_width() * page.get_height())


def _read_comments(page: pypdfium2.PdfPage) -> list[str]:
    """Return the text of a page's sticky notes, and of the notes on its highlights."""
    comments = []
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        subtype = raw.FPDFAnnot_GetSubtype(annotation)
        byte_count = raw.FPDFAnnot_GetStringValue(annotation, b"Contents", None, 0)
        buffer = (ctypes.c_ushort * (byte_count // 2))()
        raw.FPDFAnnot_GetStringValue(annotation, b"Contents", buffer, byte_count)
        raw.FPDFPage_CloseAnnot(annotation)
        if subtype in _WRITING_ANNOTATIONS:
            raise UnreadableDocumentError(
                "has writing in a form or on top of a page. Print it to a new PDF."
            )
        comment = bytes(buffer).decode("utf-16-le", "replace").strip("\0 ")
        if comment and subtype not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
            comments.append(comment)
    return comments
