"""Read an OpenDocument text file as a person sees it, with tracked changes accepted."""

import re
from contextlib import suppress
from dataclasses import replace
from xml.etree.ElementTree import Element

from corater.documents.errors import ONLY_PICTURES_MESSAGE, UnreadableDocumentError
from corater.documents.package import XmlPackage
from corater.documents.runs import (
    MIN_LEGIBLE_WIDTH_PERCENT,
    PARAGRAPH_BREAK,
    RunStyle,
    TextBuilder,
    has_only_boilerplate,
    is_pictogram_font,
    parse_hex_color,
)
from corater.schema.source_text import SourceText, SpanKind

type _Properties = dict[tuple[str, str], str]
"""A style's values, by the tag of the properties element and the attribute's name."""

_MAX_STYLE_DEPTH = 20
_MAX_SPACE_COUNT = 16
_MIN_LEGIBLE_OPACITY_PERCENT = 50
_CHARACTER_BY_TAG = frozendict({"tab": "\t", "line-break": "\n"})
_SKIPPED_TAGS = frozenset(
    {"note-citation", "change-info", "ruby-text", "number", "desc", "binary-data", "forms"}
    | {"tracked-changes", "script", "creator", "creator-initials"}
)
_MATHML_TOKEN_TAGS = frozenset({"mi", "mn", "mo", "mtext"})
_SHAPE_TAGS = frozenset({"frame", "custom-shape", "rect", "ellipse", "caption", "polygon"})
_SPAN_KIND_BY_TAG = frozendict(
    {"note": SpanKind.FOOTNOTE, "annotation": SpanKind.COMMENT}
    | dict.fromkeys(("placeholder", "page-number", "table-of-content"), SpanKind.BOILERPLATE)
)
_STYLE_FAMILY_BY_TAG = frozendict(
    {"p": "paragraph", "h": "paragraph", "span": "text", "a": "text"}
    | {tag: tag for tag in ("table", "table-row", "table-cell", "section")}
    | dict.fromkeys(_SHAPE_TAGS, "graphic")
)
_POINTS_PER_UNIT = frozendict({"pt": 1, "pc": 12, "in": 72, "cm": 28.35, "mm": 2.835, "px": 0.75})
_LENGTH_PATTERN = re.compile(r"(\d*\.?\d+)(%|pt|pc|in|cm|mm|px)")
_WHITE_SPACE_PATTERN = re.compile(r"[ \t\r\n]+")


def extract_odt_text(package: XmlPackage) -> SourceText:
    """Return the text of the OpenDocument file `package`.

    Raises:
        UnreadableDocumentError: The document is too large, or has only pictures.
    """
    content = package.parse_part("content.xml")
    styles = package.parse_optional_part(r"styles\.xml")
    body = content.findall("body/text")[0]
    builder = TextBuilder()
    reader = _ContentReader(package, content, styles)
    reader.read_element(body, builder, _read_page_style(content, styles), is_inline=False)
    for master_page in styles.iterfind("master-styles/master-page"):
        style = RunStyle(kind=SpanKind.BOILERPLATE)
        reader.read_element(master_page, builder.create_aside(), style, is_inline=False)
    text = builder.build()
    if has_only_boilerplate(text) and body.find(".//image") is not None:
        raise UnreadableDocumentError(ONLY_PICTURES_MESSAGE)
    return text


def _read_page_style(content: Element, styles: Element) -> RunStyle:
    """Return the page's background, which is unknown if pages differ or a shape may lie on it."""
    layout_names = {page.get("page-layout-name") for page in styles.iter("master-page")}
    colors = {
        parse_hex_color(properties.get("background-color"))
        for layout in styles.iter("page-layout")
        if layout.get("name") in layout_names
        for properties in layout.iterfind("page-layout-properties")
    }
    has_picture = any(
        element.get("run-through") == "background"
        or (element.tag == "background-image" and "href" in element.attrib)
        for root in (content.find("automatic-styles"), styles)
        if root is not None
        for element in root.iter()
    )
    style = RunStyle().with_background(next(iter(colors)) if len(colors) == 1 else None)
    return replace(style, is_background_known=len(colors) <= 1 and not has_picture)


class _ContentReader:
    """Walks a document's XML, and passes its text to a `TextBuilder`."""

    def __init__(self, package: XmlPackage, content: Element, styles: Element) -> None:
        self._package = package
        self._definitions = {
            (style.get("family", ""), style.get("name")): style
            for container in (*styles.iterfind("styles"), *content.iterfind("automatic-styles"))
            for style in container
            if style.tag in ("style", "default-style")
        }
        self._cache: dict[tuple[str, str | None], _Properties] = {}
        self._deletions = {
            region.get("id"): deletion
            for region in content.iter("changed-region")
            for deletion in region.iterfind("deletion")
        }
        self._open_deletion_ids: set[str | None] = set()

    def read_element(
        self, element: Element, builder: TextBuilder, style: RunStyle, *, is_inline: bool
    ) -> None:
        """Pass the text of `element` to `builder`.

        `style` is inherited from its ancestors, and `is_inline` is whether its parent holds text.
        """
        tag = element.tag
        if tag in _SKIPPED_TAGS:
            return
        if tag in ("change", "change-start", "change-end"):
            self._read_change(element, builder, style)
        elif tag == "object":
            self._read_formula(element, builder, style)
        elif tag == "s":
            builder.add_text(" " * min(int(element.get("c", 1)), _MAX_SPACE_COUNT), style)
        elif tag in _CHARACTER_BY_TAG:
            builder.add_text(_CHARACTER_BY_TAG[tag], style)
        else:
            is_aside = tag in ("note", "annotation") or tag in _SHAPE_TAGS
            is_paragraph = tag in ("p", "h")
            self._read_children(
                element,
                builder.create_aside() if is_aside else builder,
                self._derive_style(element, style),
                is_inline=is_paragraph or (is_inline and not is_aside),
            )
            if is_paragraph and self._open_deletion_ids:
                builder.add_text(PARAGRAPH_BREAK, style.with_kind(SpanKind.DELETED))
            elif is_paragraph:
                builder.end_paragraph()

    def _read_children(
        self, element: Element, builder: TextBuilder, style: RunStyle, *, is_inline: bool
    ) -> None:
        def add_text(text: str | None) -> None:
            if is_inline and text:
                is_deleted = bool(self._open_deletion_ids)
                text_style = style.with_kind(SpanKind.DELETED) if is_deleted else style
                builder.add_text(_WHITE_SPACE_PATTERN.sub(" ", text), text_style)

        add_text(element.text)
        for child in element:
            self.read_element(child, builder, style, is_inline=is_inline)
            add_text(child.tail)

    def _read_change(self, mark: Element, builder: TextBuilder, style: RunStyle) -> None:
        """Read a deletion, whose text is stored apart, or else between a start and an end mark."""
        change_id = mark.get("change-id")
        if mark.tag == "change-end":
            self._open_deletion_ids.discard(change_id)
        elif (deletion := self._deletions.pop(change_id, None)) is not None:
            if mark.tag == "change-start":
                self._open_deletion_ids.add(change_id)
            deleted_builder = TextBuilder()
            self._read_children(deletion, deleted_builder, RunStyle(), is_inline=False)
            deleted_text = deleted_builder.build().restore_spans()
            builder.add_text(deleted_text, style.with_kind(SpanKind.DELETED))

    def _read_formula(
        self, embedded_object: Element, builder: TextBuilder, style: RunStyle
    ) -> None:
        """Read a formula's MathML tokens, which omit its layout, so that 3/4 becomes `3 4`."""
        directory = embedded_object.get("href", "").removeprefix("./").removesuffix("/")
        with suppress(KeyError):  # the object is linked from another file
            root = self._package.parse_part(f"{directory}/content.xml")
            tokens = [node.text or "" for node in root.iter() if node.tag in _MATHML_TOKEN_TAGS]
            builder.add_text(
                " ".join(tokens), style.with_kind(SpanKind.UNREADABLE, is_doubtful=True)
            )

    def _derive_style(self, element: Element, style: RunStyle) -> RunStyle:
        """Return the style that `element` gives its children."""
        tag = element.tag
        if kind := _SPAN_KIND_BY_TAG.get(tag):
            return style.with_kind(kind)
        if tag == "content-control" and element.get("showing-place-holder") == "true":
            return style.with_kind(SpanKind.BOILERPLATE)
        if tag == "covered-table-cell" or element.get("display") == "none":
            return style.with_kind(SpanKind.HIDDEN)
        if tag == "hidden-text" or element.get("display") == "condition":
            return style.with_kind(SpanKind.HIDDEN, is_doubtful=True)
        if tag in _SHAPE_TAGS:
            style = replace(style, is_in_text_box=True, is_background_known=False)
        if (family := _STYLE_FAMILY_BY_TAG.get(tag)) is None:
            return style
        if tag in ("p", "h") and element.find("hidden-paragraph") is not None:
            style = style.with_kind(SpanKind.HIDDEN, is_doubtful=True)
        properties = self._resolve_style(family, element.get("style-name"))
        style = style.with_background(
            parse_hex_color(properties.get((f"{family}-properties", "background-color")))
        )
        if properties.get((f"{family}-properties", "fill")) == "solid":
            fill = parse_hex_color(properties.get((f"{family}-properties", "fill-color")))
            style = style.with_background(fill)
        if family in ("paragraph", "text"):
            style = _apply_text_properties(style, properties)
        return style

    def _resolve_style(self, family: str, name: str | None) -> _Properties:
        """Return a named style's properties, with those of its ancestors and family default."""
        if (key := (family, name)) not in self._cache:
            properties: _Properties = {}
            for _ in range(_MAX_STYLE_DEPTH):
                definition = self._definitions.get((family, name), Element("absent"))
                properties = _read_properties(definition) | properties
                if name is None:
                    break
                name = definition.get("parent-style-name")
            self._cache[key] = properties
        return self._cache[key]


def _read_properties(definition: Element) -> _Properties:
    properties = {(child.tag, name): value for child in definition for name, value in child.items()}
    # Either attribute overrides an inherited value of the other, so they are stored as one.
    if properties.get(("text-properties", "use-window-font-color")) == "true":
        properties["text-properties", "color"] = "auto"
    return properties


def _apply_text_properties(style: RunStyle, properties: _Properties) -> RunStyle:
    def get_value(name: str) -> str:
        return properties.get(("text-properties", name), "")

    style = style.with_background(parse_hex_color(get_value("background-color")))
    if color := get_value("color"):
        style = replace(style, color=parse_hex_color(color))
    if display := get_value("display"):
        style = replace(style, is_hidden=display == "none")
    if line_style := get_value("text-line-through-style"):
        style = replace(style, is_struck_out=line_style != "none")
    is_distorted = (
        is_pictogram_font(get_value("font-name"))
        or _parse_length(get_value("text-scale"), 100) < MIN_LEGIBLE_WIDTH_PERCENT
        or (
            style.color is not None
            and _parse_length(get_value("opacity"), 100) < _MIN_LEGIBLE_OPACITY_PERCENT
        )
    )
    font_points = _parse_length(get_value("font-size"), style.font_points)
    return replace(style, font_points=font_points, is_distorted=style.is_distorted or is_distorted)


def _parse_length(value: str, inherited_value: float) -> float:
    """Parse a length in points, or a percentage of `inherited_value`, which is the default."""
    if not (match := _LENGTH_PATTERN.fullmatch(value)):
        return inherited_value
    return float(match[1]) * _POINTS_PER_UNIT.get(match[2], inherited_value / 100)
