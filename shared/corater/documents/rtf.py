"""Read an RTF document (version 1.9.1) as a person sees it, with tracked changes accepted.

RTF libraries return text without its formatting, and so would score hidden and deleted text.
"""

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from corater.documents.archive import RTF_START_PATTERN
from corater.documents.errors import (
    MAX_MARKUP_COUNT,
    ONLY_PICTURES_MESSAGE,
    UnreadableDocumentError,
)
from corater.documents.runs import (
    MIN_LEGIBLE_WIDTH_PERCENT,
    PARAGRAPH_BREAK,
    RunStyle,
    TextBuilder,
    has_only_boilerplate,
)
from corater.schema.source_text import SourceText, SpanKind
from corater.text.colors import Rgb

_TOKEN_PATTERN = re.compile(
    rb"""\\(?P<word>[A-Za-z]{1,32})(?P<parameter>-?\d{1,10})?\ ?
    | (?P<text>(?:[^\\{}]++|\\'[0-9A-Fa-f]{2})++) | \\(?P<symbol>.) | [{}]""",
    re.VERBOSE | re.DOTALL,
)
_TEXT_ESCAPE_PATTERN = re.compile(rb"\\'(..)|[\r\n]")
_PAGE_COLOR_PATTERN = re.compile(
    rb"\\background\s*\{\\shp(?:(?!\\background).){0,600}?fillColor\}\s*\{\\sv (\d{1,10})",
    re.DOTALL,
)
_MAX_GROUP_DEPTH = 200
_CHARACTER_BY_WORD = frozendict(
    {"line": "\n", "tab": "\t", "emdash": "\u2014", "endash": "\u2013", "bullet": "\u2022"}
    | {"lquote": "\u2018", "rquote": "\u2019", "ldblquote": "\u201c", "rdblquote": "\u201d"}
    | {"emspace": " ", "enspace": " ", "qmspace": " ", "~": "\xa0", "_": "-"}
    | {symbol: symbol for symbol in "\\{}"}
)
_PARAGRAPH_END_WORDS = frozenset({"par", "sect", "page", "cell", "nestcell", "\n", "\r"})
_SPAN_KIND_BY_WORD = frozendict(
    {"footnote": SpanKind.FOOTNOTE, "annotation": SpanKind.COMMENT}
    | {part + page: SpanKind.BOILERPLATE for part in ("header", "footer") for page in ("", *"lrf")}
)
_TEXT_BOX_WORDS = ("shptxt", "dptxbxtext")
_SKIPPED_WORDS = frozenset(
    {"stylesheet", "info", "pict", "pntext", "pntxta", "pntxtb", "listtext", "nonshppict", "sp"}
    | {"shprslt", "nonesttables", "fldinst", "xe", "tc", "revtbl", "listtable", "mvfmf"}
)
"""Groups that hold no text of the document, and that need not be marked with `\\*`."""
_OPTIONAL_TEXT_WORDS = frozenset({"shpinst", "do", "moMath", "moMathPara", *_SPAN_KIND_BY_WORD})
"""Groups that hold text, although they may be marked with `\\*`."""
_CODE_PAGE_BY_CHARSET = frozendict(
    {77: 10000, 128: 932, 129: 949, 134: 936, 136: 950, 161: 1253, 162: 1254, 163: 1258}
    | {177: 1255, 178: 1256, 186: 1257, 204: 1251, 222: 874, 238: 1250}
)
_ENCODING_BY_CODE_PAGE = frozendict({10000: "mac_roman", 65001: "utf-8"})
_CHARACTER_WORDS = frozendict(
    {"chcbpat": "cb", "striked": "strike", "mvf": "deleted"}
    | {word: word for word in ("cf", "cb", "highlight", "fs", "f", "charscalex")}
    | {word: word for word in ("v", "strike", "deleted")}
)
"""The property that each control word sets. Synonyms share one."""
_COLOR_WORDS = ("red", "green", "blue")


class _Destination(Enum):
    TEXT = auto()
    FONT_TABLE = auto()
    COLOR_TABLE = auto()
    SKIPPED = auto()


@dataclass(slots=True)
class _Group:
    """The state that a group inherits, and that its closing brace restores."""

    builder: TextBuilder
    style: RunStyle = field(default_factory=RunStyle)
    destination: _Destination = _Destination.TEXT
    character_properties: frozendict[str, int] = frozendict()
    paragraph_properties: frozendict[str, int] = frozendict()
    fallback_length: int = 1
    """How many bytes follow each `\\u`, for programs that do not support Unicode."""


def extract_rtf_text(data: bytes) -> SourceText:
    """Return the text of `data`, the content of an RTF file.

    Raises:
        UnreadableDocumentError: The document is too large, or has only pictures.
        ValueError: `data` is not RTF, or is truncated.
    """
    if not (match := RTF_START_PATTERN.match(data)):
        raise ValueError("data does not start with an RTF header")
    text = _Interpreter(data).run(match.end())
    if has_only_boilerplate(text) and re.search(rb"\\(pict|NeXTGraphic)\b", data):
        raise UnreadableDocumentError(ONLY_PICTURES_MESSAGE)
    return text


def _read_page_style(data: bytes) -> RunStyle:
    style = RunStyle()
    if match := _PAGE_COLOR_PATTERN.search(data):
        red, green, blue, _ = (int(match[1]) % 2**32).to_bytes(4, "little")
        style = style.with_background((red, green, blue))
    has_shape_behind_text = b"\\shpfblwtxt1" in data
    return replace(style, is_background_known=not has_shape_behind_text)


class _Interpreter:
    """Executes a document's control words in order."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._group = _Group(TextBuilder(), _read_page_style(data))
        self._outer_groups: list[_Group] = []
        self._encoding = "cp1252"
        self._encoding_by_font: dict[int, str] = {}
        self._colors: list[Rgb | None] = []
        self._color_channels: dict[str, int] = {}
        self._cell_fills: list[int] = [0]
        """The colour index of each cell of the current table row."""
        self._cell_index = 0
        self._skipped_byte_count = 0
        self._high_surrogate = ""
        self._is_optional_group = False

    def run(self, offset: int) -> SourceText:
        """Interpret the outermost group, whose content starts at `offset`."""
        for _ in range(MAX_MARKUP_COUNT):
            if not (token := _TOKEN_PATTERN.match(self._data, offset)):
                raise ValueError("the outermost group is not closed")
            offset = token.end()
            if token[0] == b"{":
                self._open_group()
            elif token[0] == b"}":
                if not self._outer_groups:
                    return self._group.builder.build()
                self._group, self._skipped_byte_count = self._outer_groups.pop(), 0
            elif token["word"] == b"bin":
                offset += max(int(token["parameter"] or 0), 0)
            elif self._group.destination is _Destination.SKIPPED:
                continue
            elif token["text"]:
                self._read_text(token["text"])
            else:
                word = (token["word"] or token["symbol"]).decode("latin-1")
                self._execute_word(word, int(token["parameter"] or 1))
        raise UnreadableDocumentError(f"is over the limit of {MAX_MARKUP_COUNT:,} RTF tokens.")

    def _open_group(self) -> None:
        if len(self._outer_groups) >= _MAX_GROUP_DEPTH:
            raise ValueError(f"groups are nested more than {_MAX_GROUP_DEPTH} deep")
        self._outer_groups.append(self._group)
        self._group = replace(self._group)

    def _execute_word(self, word: str, parameter: int) -> None:
        group = self._group
        is_optional, self._is_optional_group = self._is_optional_group, word == "*"
        if word in _SKIPPED_WORDS or (is_optional and word not in _OPTIONAL_TEXT_WORDS):
            group.destination = _Destination.SKIPPED
        elif name := _CHARACTER_WORDS.get(word):
            group.character_properties |= {name: parameter}
        elif word in _CHARACTER_BY_WORD:
            self._add_text(_CHARACTER_BY_WORD[word])
        elif word in _PARAGRAPH_END_WORDS:
            self._end_paragraph()
            self._cell_index += word == "cell"
        elif kind := _SPAN_KIND_BY_WORD.get(word):
            group.builder, group.style = group.builder.create_aside(), RunStyle(kind=kind)
        elif word in _TEXT_BOX_WORDS:
            group.builder = group.builder.create_aside()
            group.style = replace(group.style, is_in_text_box=True, is_background_known=False)
        else:
            self._execute_setting(word, parameter)

    def _execute_setting(self, word: str, parameter: int) -> None:
        group = self._group
        match word:
            case "u":
                self._add_code_unit(chr(parameter % 0x10000))
            case "moMath":  # only its characters are read, so 3/4 becomes 34
                group.style = group.style.with_kind(SpanKind.UNREADABLE, is_doubtful=True)
            case "uc":
                group.fallback_length = max(parameter, 0)
            case "plain":
                group.character_properties = frozendict()
            case "pard":
                group.paragraph_properties = frozendict()
            case "cbpat" | "intbl" | "dropcapli":
                group.paragraph_properties |= {word: parameter}
            case "trowd":
                self._cell_fills = [0]
            case "clcbpat":
                self._cell_fills[-1] = parameter
            case "cellx":
                self._cell_fills.append(0)
            case "row":
                self._cell_index = 0
            case "fonttbl":
                group.destination = _Destination.FONT_TABLE
            case "colortbl":
                group.destination = _Destination.COLOR_TABLE
            case "red" | "green" | "blue":
                self._color_channels[word] = parameter % 256
            case "ansicpg":
                self._encoding = _find_encoding(parameter)
            case "fcharset" if parameter in _CODE_PAGE_BY_CHARSET:
                font_index = group.character_properties.get("f", 0)
                self._encoding_by_font[font_index] = _find_encoding(
                    _CODE_PAGE_BY_CHARSET[parameter]
                )

    def _read_text(self, source: bytes) -> None:
        if self._group.destination is _Destination.COLOR_TABLE:
            for _ in range(source.count(b";")):
                red, green, blue = (self._color_channels.get(word, 0) for word in _COLOR_WORDS)
                self._colors.append((red, green, blue) if self._color_channels else None)
                self._color_channels = {}
            return
        data = _TEXT_ESCAPE_PATTERN.sub(lambda match: bytes.fromhex(match[1] or b""), source)
        skipped_count = min(self._skipped_byte_count, len(data))
        self._skipped_byte_count -= skipped_count
        font_index = self._group.character_properties.get("f", 0)
        encoding = self._encoding_by_font.get(font_index, self._encoding)
        self._add_text(data[skipped_count:].decode(encoding, "replace"))

    def _add_code_unit(self, code_unit: str) -> None:
        """Add one UTF-16 code unit, of which a character outside the first plane has two."""
        self._skipped_byte_count = self._group.fallback_length
        if "\ud800" <= code_unit < "\udc00":
            self._high_surrogate = code_unit
            return
        code_units, self._high_surrogate = self._high_surrogate + code_unit, ""
        text = code_units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
        self._add_text(text.replace("\u2028", "\n"))

    def _add_text(self, text: str) -> None:
        if text and self._group.destination is _Destination.TEXT:
            self._group.builder.add_text(text, self._compute_style())

    def _end_paragraph(self) -> None:
        properties = self._group.character_properties
        if properties.get("deleted") or properties.get("v"):
            self._add_text(PARAGRAPH_BREAK)
        elif not self._group.paragraph_properties.get("dropcapli"):
            self._group.builder.end_paragraph()

    def _compute_style(self) -> RunStyle:
        style, properties = self._group.style, self._group.character_properties
        paragraph_properties = self._group.paragraph_properties
        if paragraph_properties.get("intbl") and self._cell_index < len(self._cell_fills):
            style = style.with_background(
                self._get_color(self._cell_fills[self._cell_index] or None)
            )
        for color_index in (
            paragraph_properties.get("cbpat"),
            *map(properties.get, ("cb", "highlight")),
        ):
            style = style.with_background(self._get_color(color_index or None))
        if properties.get("deleted"):
            style = style.with_kind(SpanKind.DELETED)
        return replace(
            style,
            color=self._get_color(properties.get("cf")),
            font_points=(properties.get("fs") or 24) / 2,
            is_hidden=bool(properties.get("v")),
            is_struck_out=bool(properties.get("strike")),
            is_distorted=0 < properties.get("charscalex", 100) < MIN_LEGIBLE_WIDTH_PERCENT,
        )

    def _get_color(self, index: int | None) -> Rgb | None:
        return self._colors[index] if index is not None and 0 <= index < len(self._colors) else None


def _find_encoding(code_page: int) -> str:
    with suppress(LookupError):
        return codecs.lookup(_ENCODING_BY_CODE_PAGE.get(code_page, f"cp{code_page}")).name
    return "cp1252"
