"""Resolve a Word document's styles, theme and shading (ECMA-376, part 1, chapter 17)."""

import colorsys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from xml.etree.ElementTree import Element

from corater.documents.runs import (
    MIN_LEGIBLE_WIDTH_PERCENT,
    RunStyle,
    is_pictogram_font,
    parse_hex_color,
)
from corater.text.colors import BLACK, WHITE, Rgb, blend_colors

type Properties = Mapping[str, Element]
"""The children of a properties element such as `rPr`, by tag."""

_MAX_STYLE_DEPTH = 20
_FALSE_VALUES = ("0", "false", "off")
_TOGGLE_TAGS = ("vanish", "strike")
"""Properties that cancel out if both the paragraph's style and the run's style set them."""
_USED_TAGS = frozenset(
    {*_TOGGLE_TAGS, "dstrike", "sz", "w", "color", "textFill", "highlight", "shd", "rFonts"}
    | {"framePr", "tblLook"}
)
_THEME_TAG_BY_NAME = frozendict(
    **dict.fromkeys(("background1", "light1", "bg1"), "lt1"),
    **dict.fromkeys(("background2", "light2", "bg2"), "lt2"),
    **dict.fromkeys(("text1", "dark1", "tx1"), "dk1"),
    **dict.fromkeys(("text2", "dark2", "tx2"), "dk2"),
    hyperlink="hlink",
    followedHyperlink="folHlink",
)
_NAMED_COLORS = frozendict(
    black="000000",
    white="FFFFFF",
    red="FF0000",
    green="00FF00",
    blue="0000FF",
    yellow="FFFF00",
    cyan="00FFFF",
    magenta="FF00FF",
    darkRed="800000",
    darkGreen="008000",
    darkBlue="000080",
    darkYellow="808000",
    darkCyan="008080",
    darkMagenta="800080",
    darkGray="808080",
    lightGray="C0C0C0",
)
_TABLE_LOOK_BITS = frozendict(
    firstRow=0x20, lastRow=0x40, firstColumn=0x80, lastColumn=0x100, noHBand=0x200, noVBand=0x400
)
_DEFAULT_TABLE_LOOK = "04A0"


def read_properties(parent: Element, path: str) -> dict[str, Element]:
    """Return the properties that affect visibility, of the element at `path` under `parent`."""
    return {child.tag: child for child in parent.iterfind(f"{path}/*") if child.tag in _USED_TAGS}


def get_attribute(element: Element | None, name: str = "val") -> str:
    """Return the attribute `name` of `element`, or "" if either is absent."""
    return "" if element is None else element.get(name, "")


def is_enabled(element: Element | None) -> bool:
    """Return whether `element`, an on/off property, is present and on."""
    return element is not None and element.get("val") not in _FALSE_VALUES


class StyleSheet:
    """A document's named styles, defaults and theme colours."""

    def __init__(self, styles: Element, theme: Element) -> None:
        """Index the roots of the parts `styles` and `theme`, either of which may be empty."""
        self._styles = {style.get("styleId"): style for style in styles.iterfind("style")}
        self._default_ids = {
            style.get("type"): style_id
            for style_id, style in self._styles.items()
            if style.get("default", "0") not in _FALSE_VALUES
        }
        self._cache: dict[tuple[str | None, str], Properties] = {}
        self._theme_colors: dict[str, Rgb | None] = {"lt1": WHITE, "dk1": BLACK} | {
            color.tag: parse_hex_color(color[0].get("lastClr") or color[0].get("val"))
            for color in theme.iterfind(".//clrScheme/*")
            if len(color)
        }
        self.default_run_properties = read_properties(styles, "docDefaults/rPrDefault/rPr")

    def resolve_style(self, style_type: str, reference: Element | None, path: str) -> Properties:
        """Return a named style's properties, with those that it inherits.

        Args:
            style_type: "paragraph", "character" or "table".
            reference: The element that names the style, or None for the type's default style.
            path: The location of the properties in a style, such as "rPr".
        """
        style_id: str | None = get_attribute(reference)
        if style_id not in self._styles:
            style_id = self._default_ids.get(style_type)
        if (key := (style_id, path)) not in self._cache:
            properties: dict[str, Element] = {}
            for _ in range(_MAX_STYLE_DEPTH):
                if not style_id or (style := self._styles.get(style_id)) is None:
                    break
                properties = read_properties(style, path) | properties
                style_id = get_attribute(style.find("basedOn"))
            self._cache[key] = properties
        return self._cache[key]

    def format_run(
        self, run: Element, style: RunStyle, defaults: Properties, paragraph_style: Properties
    ) -> RunStyle:
        """Return the style of `run`'s text.

        Args:
            run: An `r` element.
            style: The background and context that the run inherits.
            defaults: The run properties of the document's defaults and of the table's style.
            paragraph_style: The run properties of the paragraph's style.
        """
        character_style = self.resolve_style("character", run.find("rPr/rStyle"), "rPr")
        properties = {**defaults, **paragraph_style, **character_style}
        for tag in _TOGGLE_TAGS:
            if is_enabled(paragraph_style.get(tag)) and is_enabled(character_style.get(tag)):
                del properties[tag]
        properties |= read_properties(run, "rPr")
        color = self.read_color(properties.get("color"), "val")
        style = self.apply_shading(style, properties.get("shd"))
        highlight_name = get_attribute(properties.get("highlight"))
        if highlight := parse_hex_color(_NAMED_COLORS.get(highlight_name)):
            # Programs disagree on whether the automatic colour adapts to a dark highlight.
            style = replace(style, background=highlight, is_background_known=color is not None)
            color = color or BLACK
        is_transparent = False
        if (text_fill := properties.get("textFill")) is not None:
            color = self.read_drawing_color(text_fill.find("solidFill/*")) or color
            alpha = _parse_number(get_attribute(text_fill.find(".//alpha")), default=0)
            is_transparent = text_fill.find("noFill") is not None or alpha > 0
        width_percent = _parse_number(get_attribute(properties.get("w")), default=100)
        size = get_attribute(properties.get("sz"))
        return replace(
            style,
            color=color,
            font_points=_parse_number(size, default=24) / (1 if size.endswith("pt") else 2),
            is_hidden=is_enabled(properties.get("vanish")),
            is_struck_out=any(is_enabled(properties.get(tag)) for tag in ("strike", "dstrike")),
            is_distorted=is_transparent
            or width_percent < MIN_LEGIBLE_WIDTH_PERCENT
            or is_pictogram_font(get_attribute(properties.get("rFonts"), "ascii")),
        )

    def apply_shading(self, style: RunStyle, shading: Element | None) -> RunStyle:
        """Return `style` on the background that `shading`, an `shd` element or None, paints."""
        pattern = get_attribute(shading)
        if shading is None or pattern == "nil":
            return style
        style = style.with_background(self.read_color(shading, "fill"))
        if pattern in ("", "clear"):
            return style
        # Any pattern other than a percentage is stripes or a grid, which covers about half.
        percent = 100 if pattern == "solid" else _parse_number(pattern[3:], default=50)
        pattern_color = self.read_color(shading, "color") or BLACK
        return style.with_background(blend_colors(pattern_color, style.background, percent / 100))

    def read_color(self, element: Element | None, attribute: str) -> Rgb | None:
        """Return the colour in `attribute` of `element`, or the theme colour that overrides it."""
        if element is None:
            return None
        is_fill = attribute == "fill"
        theme_name = element.get("themeFill" if is_fill else "themeColor", "")
        if (color := self._get_theme_color(theme_name)) is None:
            value = element.get(attribute, "")
            return parse_hex_color(_NAMED_COLORS.get(value, value))
        prefix = "themeFill" if is_fill else "theme"
        tint, shade = (
            int(element.get(prefix + name, "FF"), 16) / 255 for name in ("Tint", "Shade")
        )
        return _adjust_lightness(color, tint * shade, 1 - tint)

    def read_drawing_color(self, element: Element | None) -> Rgb | None:
        """Return the colour of `element`, a DrawingML colour such as `schemeClr`, if known."""
        value = get_attribute(element)
        color = self._get_theme_color(value) or parse_hex_color(_NAMED_COLORS.get(value, value))
        if element is None or color is None:
            return None
        factor = _parse_number(get_attribute(element.find("lumMod")), default=100_000)
        offset = _parse_number(get_attribute(element.find("lumOff")), default=0)
        return _adjust_lightness(color, factor / 100_000, offset / 100_000)

    def _get_theme_color(self, name: str) -> Rgb | None:
        return self._theme_colors.get(_THEME_TAG_BY_NAME.get(name, name))


def list_cell_conditions(
    table_look: Element | None, row_index: int, row_count: int, column_index: int, column_count: int
) -> Iterable[str]:
    """Return the types of a table style's conditional formats that apply to a cell, weakest first.

    Args:
        table_look: The `tblLook` element, which enables each type.
        row_index: The cell's row, from 0.
        row_count: The number of rows in the table.
        column_index: The cell's position in its row, from 0.
        column_count: The number of cells in that row.
    """
    mask = int(get_attribute(table_look) or _DEFAULT_TABLE_LOOK, 16)
    flags = {
        name: value not in _FALSE_VALUES
        if (value := get_attribute(table_look, name))
        else bool(mask & bit)
        for name, bit in _TABLE_LOOK_BITS.items()
    }
    conditions = {
        "wholeTable": True,
        f"band{(column_index - flags['firstColumn']) % 2 + 1}Vert": not flags["noVBand"],
        f"band{(row_index - flags['firstRow']) % 2 + 1}Horz": not flags["noHBand"],
        "firstCol": flags["firstColumn"] and column_index == 0,
        "lastCol": flags["lastColumn"] and column_index == column_count - 1,
        "firstRow": flags["firstRow"] and row_index == 0,
        "lastRow": flags["lastRow"] and row_index == row_count - 1,
    }
    return [condition for condition, applies in conditions.items() if applies]


def _adjust_lightness(color: Rgb, factor: float, offset: float) -> Rgb:
    hue, lightness, saturation = colorsys.rgb_to_hls(*(channel / 255 for channel in color))
    lightness = min(max(lightness * factor + offset, 0), 1)
    red, green, blue = colorsys.hls_to_rgb(hue, lightness, saturation)
    return 255 * red, 255 * green, 255 * blue


def _parse_number(value: str, default: float) -> float:
    try:
        return float(value.removesuffix("%").removesuffix("pt"))
    except ValueError:
        return default
