"""The elements in which editors put comments, footnotes and other text that is not the essay."""

import re
from xml.etree.ElementTree import Element

from corater.schema.source_text import SpanKind

_KINDS_BY_TAG = {
    "del": SpanKind.DELETED,
    "comment": SpanKind.COMMENT,  # from LibreOffice, or from `<!-- -->`
    **dict.fromkeys(
        (
            "title",
            "button",
            "select",
            "script",
            "style",
            "xml",
            "annotation",
            "annotation-xml",
            "rp",
        ),
        SpanKind.BOILERPLATE,
    ),
}
_ATTRIBUTE_PATTERNS = {
    # Word names its parts in `style` and `href`, Google Docs in `href`, LibreOffice in `id`,
    # `class` and `title`, and Markdown converters in `class` and `role`.
    "href": r"^#(?:(?P<comment>cmnt|_msocom_|_msoanchor_|comment-)"
    r"|(?P<footnote>ftnt|_ftn|_edn|sd(?:foot|end)note|(?:foot|end)note-))(?:_?ref-?)?\d",
    "id": r"^(?:(?P<comment>_com_)|(?P<footnote>ftn|edn|(?:sd)?(?:foot|end)note-?))\d+$",
    "class": r"(?<!\S)(?:(?P<comment>msocomtxt|msocomanchor|MsoCommentText)|(?P<deleted>msoDel)"
    r"|(?P<footnote>footnotes|footnote-ref|Mso(?:Foot|End)noteText))(?!\S)",
    "role": r"^(?P<footnote>doc-(?:noteref|footnote|endnotes?))$",
    "style": r"mso-element: ?(?:(?P<comment>comment)|(?P<footnote>(?:foot|end)note)"
    r"|(?P<boilerplate>header|footer))",
    "title": r"^(?P<boilerplate>header|footer)$",
}
_ATTRIBUTE_REGEXES = {name: re.compile(pattern) for name, pattern in _ATTRIBUTE_PATTERNS.items()}
_GOOGLE_NOTE_ID = re.compile(r"(?:(?P<comment>cmnt)|(?P<footnote>ftnt))\d+")


def classify_annotation(element: Element) -> SpanKind | None:
    """Return why the text of `element` is not part of the essay, or None if it is."""
    for name, value in element.items():
        if name in _ATTRIBUTE_REGEXES and (match := _ATTRIBUTE_REGEXES[name].search(value)):
            return SpanKind(str(match.lastgroup))
    # Google Docs marks a note only by the anchor that starts its first paragraph.
    if element.tag in ("div", "p") and len(element) and not (element.text or "").strip():
        anchor = element[0][0] if element[0].tag == "p" and len(element[0]) else element[0]
        if match := _GOOGLE_NOTE_ID.fullmatch(anchor.get("id", "")):
            return SpanKind(str(match.lastgroup))
    return _KINDS_BY_TAG.get(element.tag)
