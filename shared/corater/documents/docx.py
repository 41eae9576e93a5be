"""Read a Word document as a person sees it, with tracked changes accepted."""

from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element

from corater.documents.docx_math import decode_symbol, expand_math
from corater.documents.docx_styles import (
    Properties,
    StyleSheet,
    get_attribute,
    is_enabled,
    list_cell_conditions,
    read_properties,
)
from corater.documents.errors import ONLY_PICTURES_MESSAGE, UnreadableDocumentError
from corater.documents.package import XmlPackage
from corater.documents.runs import (
    PARAGRAPH_BREAK,
    RunStyle,
    TextBuilder,
    has_only_boilerplate,
    parse_hex_color,
)
from corater.schema.source_text import SourceText, SpanKind

BODY_PART_PATTERN = r"word/document\d*\.xml"
_SPAN_KIND_BY_PART_PATTERN = frozendict(
    {
        r"word/(foot|end)notes\d*\.xml": SpanKind.FOOTNOTE,
        r"word/comments\d*\.xml": SpanKind.COMMENT,
        r"word/(header|footer)\d*\.xml": SpanKind.BOILERPLATE,
    }
)
_CHARACTER_BY_TAG = frozendict(tab="\t", ptab="\t", br="\n", cr="\n", noBreakHyphen="-")
_SKIPPED_TAGS = frozenset({"pPr", "rPr", "sdtPr", "moveFrom", "rt"})
"""Properties, the old position of moved text, and phonetic guides."""
_PICTURE_TAGS = frozenset({"drawing", "pict", "object", "contentPart"})
_GENERATED_FIELD_NAMES = frozenset({"TOC", "INDEX", "PAGE", "NUMPAGES", "NUMWORDS", "NOTEREF"})
_SHAPE_TAGS = frozenset({"wsp", "shape", "rect", "roundrect", "oval"})


@dataclass(frozen=True, slots=True)
class _Context:
    """What an element inherits from its ancestors."""

    builder: TextBuilder
    style: RunStyle
    run_defaults: Properties
    """The run properties of the document's defaults and of the enclosing table's style."""
    paragraph_style: Properties = frozendict()
    is_math: bool = False

    def with_kind(self, kind: SpanKind, *, is_doubtful: bool = False) -> _Context:
        return replace(self, style=self.style.with_kind(kind, is_doubtful=is_doubtful))


@dataclass(slots=True)
class _Field:
    """An open field, whose runs are its instruction, and then its displayed result."""

    default_text: str
    """The text that a form field shows until it is filled in."""
    is_generated: bool
    """Whether Word, not the student, wrote the result of this field or of an enclosing one."""
    is_nested_in_instruction: bool
    is_in_instruction: bool = True


def extract_docx_text(package: XmlPackage) -> SourceText:
    """Return the text of the Word file `package`.

    Raises:
        UnreadableDocumentError: The document is too large, has only pictures, or has its text in
            an embedded file.
    """
    document = package.parse_part(package.list_parts(BODY_PART_PATTERN)[0])
    if document.find(".//altChunk") is not None:
        raise UnreadableDocumentError(
            "has its text in an embedded file. Open it in Word, and save it again."
        )
    side_parts = [
        (package.parse_part(name), kind)
        for pattern, kind in _SPAN_KIND_BY_PART_PATTERN.items()
        for name in package.list_parts(pattern)
    ]
    styles = StyleSheet(
        package.parse_optional_part(r"word/styles\d*\.xml"),
        package.parse_optional_part(r"word/theme/theme\d*\.xml"),
    )
    page_style = _read_page_style(package, document, styles)
    if any(map(_has_floating_shape, [document, *(root for root, _ in side_parts)])):
        page_style = replace(page_style, is_background_known=False)
    reader = _PartReader(styles, package.parse_optional_part(r"word/glossary/document\.xml"))
    context = _Context(TextBuilder(), page_style, styles.default_run_properties)
    reader.read_element(document, context)
    for root, kind in side_parts:
        aside_context = replace(context.with_kind(kind), builder=context.builder.create_aside())
        reader.read_element(root, aside_context)
    text = context.builder.build()
    if has_only_boilerplate(text) and any(
        element.tag in _PICTURE_TAGS for element in document.iter()
    ):
        raise UnreadableDocumentError(ONLY_PICTURES_MESSAGE)
    return text


def _read_page_style(package: XmlPackage, document: Element, styles: StyleSheet) -> RunStyle:
    if (background := document.find("background")) is None:
        return RunStyle()
    settings = package.parse_optional_part(r"word/settings\.xml")
    if len(settings) and not is_enabled(settings.find("displayBackgroundShape")):
        return RunStyle(is_background_known=False)  # Word does not show it, but LibreOffice does
    style = RunStyle().with_background(styles.read_color(background, "color"))
    return replace(style, is_background_known=background.find(".//fill") is None)


def _has_floating_shape(root: Element) -> bool:
    """Return whether `root` has a picture or shape that may lie behind text."""
    return any(
        element.get("behindDoc") in ("1", "true") or "z-index:-" in element.get("style", "")
        for element in root.iter()
    )


class _PartReader:
    """Walks the XML of a part, and passes its text to a `TextBuilder`."""

    def __init__(self, styles: StyleSheet, glossary: Element) -> None:
        self._styles = styles
        self._fields: list[_Field] = []
        self._placeholder_texts = {
            get_attribute(part.find("docPartPr/name")): _join_text(part)
            for part in glossary.iter("docPart")
        }

    def read_element(self, element: Element, context: _Context) -> None:
        """Read `element` and its descendants, which inherit `context`."""
        match element.tag:
            case "t" | "delText":
                self._add_text(element.text or "", context)
            case tag if tag in _CHARACTER_BY_TAG:
                self._add_text(_CHARACTER_BY_TAG[tag], context)
            case "p":
                self._read_paragraph(element, context)
            case "tbl":
                self._read_table(element, context)
            case "sym":
                self._read_symbol(element, context)
            case "fldChar" | "instrText":
                self._update_fields(element)
            case "AlternateContent":  # each branch is the same content, for another program
                for branch in element:
                    if branch.find(".//t") is not None:
                        self._read_children(branch, context)
                        break
            case tag if tag not in _SKIPPED_TAGS:
                self._read_children(element, self._derive_context(element, context))

    def _read_children(self, element: Element, context: _Context) -> None:
        if context.is_math and element.tag == "f":
            context.builder.add_gap()  # the mixed number 1 3/4 is not 13/4
        for part in expand_math(element) if context.is_math else element:
            if isinstance(part, str):
                self._add_text(part, context)
            else:
                self.read_element(part, context)

    def _derive_context(self, element: Element, context: _Context) -> _Context:
        """Return the context that `element` gives its children."""
        match element.tag:
            case "r":
                style = self._styles.format_run(
                    element, context.style, context.run_defaults, context.paragraph_style
                )
                return replace(context, style=style)
            case "del":
                return context.with_kind(SpanKind.DELETED)
            case "oMath":
                return replace(context, is_math=True)
            case "sdt":
                return self._derive_content_control_context(element, context)
            case "fldSimple" if _is_generated_field(element.get("instr", "")):
                return context.with_kind(SpanKind.BOILERPLATE)
            case "anchor" | "inline" if element.find("docPr[@hidden='1']") is not None:
                return context.with_kind(SpanKind.HIDDEN)
            case tag if tag in _SHAPE_TAGS:
                return self._derive_shape_context(element, context)
            case "txbxContent":
                style = replace(context.style, is_in_text_box=True)
                defaults = self._styles.default_run_properties
                return _Context(context.builder.create_aside(), style, defaults)
        return context

    def _derive_content_control_context(self, control: Element, context: _Context) -> _Context:
        if is_enabled(control.find("sdtPr/showingPlcHdr")):
            # Some editors leave the flag set after the student has replaced the placeholder.
            name = get_attribute(control.find("sdtPr/placeholder/docPart"))
            if name in self._placeholder_texts:
                is_edited = self._placeholder_texts[name] != _join_text(control)
            else:  # Word gives a placeholder a character style
                is_edited = control.find("sdtContent//rStyle") is None
            return context.with_kind(SpanKind.BOILERPLATE, is_doubtful=is_edited)
        if control.find("sdtPr/docPartObj/docPartGallery[@val='Table of Contents']") is not None:
            return context.with_kind(SpanKind.BOILERPLATE)
        return context

    def _derive_shape_context(self, shape: Element, context: _Context) -> _Context:
        if "visibility:hidden" in shape.get("style", ""):
            return context.with_kind(SpanKind.HIDDEN)
        fill = self._styles.read_drawing_color(shape.find("spPr/solidFill/*"))
        style = replace(context.style, is_background_known=False)
        style = style.with_background(fill or parse_hex_color(shape.get("fillcolor")))
        return replace(context, style=style)

    def _read_paragraph(self, paragraph: Element, context: _Context) -> None:
        reference = paragraph.find("pPr/pStyle")
        properties = {
            **self._styles.resolve_style("paragraph", reference, "pPr"),
            **read_properties(paragraph, "pPr"),
        }
        context = replace(
            context,
            style=self._styles.apply_shading(context.style, properties.get("shd")),
            paragraph_style=self._styles.resolve_style("paragraph", reference, "rPr"),
        )
        self._read_children(paragraph, context)
        mark_properties = {child.tag: child for child in paragraph.iterfind("pPr/rPr/*")}
        if any(is_enabled(mark_properties.get(tag)) for tag in ("del", "moveFrom")):
            context.builder.add_text(PARAGRAPH_BREAK, context.style.with_kind(SpanKind.DELETED))
        elif is_enabled(mark_properties.get("vanish")):
            context.builder.add_text(PARAGRAPH_BREAK, replace(context.style, is_hidden=True))
        elif get_attribute(properties.get("framePr"), "dropCap") not in ("drop", "margin"):
            context.builder.end_paragraph()

    def _read_table(self, table: Element, context: _Context) -> None:
        reference = table.find("tblPr/tblStyle")
        table_properties = {
            **self._styles.resolve_style("table", reference, "tblPr"),
            **read_properties(table, "tblPr"),
        }
        table_style = self._styles.apply_shading(context.style, table_properties.get("shd"))
        rows = _find_wrapped(table, "tr")
        for row_index, row in enumerate(rows):
            row_style = self._styles.apply_shading(table_style, row.find("tblPrEx/shd"))
            if row.find("trPr/del") is not None:
                row_style = row_style.with_kind(SpanKind.DELETED)
            cells = _find_wrapped(row, "tc")
            for column_index, cell in enumerate(cells):
                conditions = list_cell_conditions(
                    table_properties.get("tblLook"), row_index, len(rows), column_index, len(cells)
                )
                run_defaults = dict(self._styles.default_run_properties)
                cell_properties: dict[str, Element] = {}
                for path in (".", *(f"tblStylePr[@type='{name}']" for name in conditions)):
                    run_defaults |= self._styles.resolve_style("table", reference, f"{path}/rPr")
                    cell_properties |= self._styles.resolve_style(
                        "table", reference, f"{path}/tcPr"
                    )
                cell_properties |= read_properties(cell, "tcPr")
                style = self._styles.apply_shading(row_style, cell_properties.get("shd"))
                if (merge := cell.find("tcPr/vMerge")) is not None and merge.get(
                    "val"
                ) != "restart":
                    # Word shows only the first of the merged cells.
                    style = style.with_kind(SpanKind.HIDDEN, is_doubtful=True)
                self._read_children(cell, replace(context, style=style, run_defaults=run_defaults))

    def _read_symbol(self, symbol: Element, context: _Context) -> None:
        if (character := decode_symbol(symbol)) is None:
            context.builder.add_gap()
        else:
            self._add_text(character, context)

    def _update_fields(self, element: Element) -> None:
        field = self._fields[-1] if self._fields else None
        match element.get("fldCharType"):
            case "begin":
                default_text = get_attribute(element.find("ffData/textInput/default"))
                self._fields.append(
                    _Field(
                        default_text,
                        is_generated=field is not None and field.is_generated,
                        is_nested_in_instruction=field is not None and field.is_in_instruction,
                    )
                )
            case "separate" if field:
                field.is_in_instruction = field.is_nested_in_instruction
            case "end" if field:
                self._fields.pop()
            case None if field:
                field.is_generated |= _is_generated_field(element.text or "")

    def _add_text(self, text: str, context: _Context) -> None:
        style = context.style
        if self._fields:
            field = self._fields[-1]
            if field.is_in_instruction:  # doubtful, since the field may never be closed
                style = style.with_kind(SpanKind.HIDDEN, is_doubtful=True)
            elif field.is_generated or text == field.default_text:
                style = style.with_kind(SpanKind.BOILERPLATE)
        context.builder.add_text(text, style)


def _find_wrapped(parent: Element, tag: str) -> list[Element]:
    """Return the `tag` children of `parent`, including those inside content controls."""
    return [
        element
        for child in parent
        for element in ([child] if child.tag == tag else _find_wrapped(child, tag))
    ]


def _is_generated_field(instruction: str) -> bool:
    return instruction.strip().partition(" ")[0].upper() in _GENERATED_FIELD_NAMES


def _join_text(element: Element) -> str:
    return "".join(text.text or "" for text in element.iter("t"))
