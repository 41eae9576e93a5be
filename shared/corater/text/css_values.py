"""The CSS values that bear on visibility: colours, lengths, and the shorthands that hold them.

A value is kept as its lower-case source. As in a browser, an invalid one is dropped, so that an
earlier declaration applies. A valid one that cannot be evaluated parses to None or NaN.
"""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

lazy import tinycss2
lazy from tinycss2 import color4

from corater.numerics.cache import BoundedCache
from corater.text.colors import Rgb

VIEWPORT_WIDTH, VIEWPORT_HEIGHT = 1280, 720
DEFAULT_FONT_SIZE = 16
GLOBAL_KEYWORDS = ("inherit", "initial", "unset", "revert", "revert-layer")
NEUTRAL_EFFECTS = frozendict(
    dict.fromkeys(
        ("animation", "animation-name", "clip-path", "filter", "mask", "mask-image", "offset-path"),
        "none",
    )
    | {"backface-visibility": "visible", "mix-blend-mode": "normal", "text-security": "none"}
)
"""Properties that can hide text and are not evaluated, each with the value that has no effect."""
FONT_SIZE_KEYWORDS = frozendict(
    {"smaller": "83%", "larger": "120%", "math": "100%", "medium": "16px"}
    | {"xx-small": "9px", "x-small": "10px", "small": "13px", "large": "18px"}
    | {"x-large": "24px", "xx-large": "32px", "xxx-large": "48px"}
)

_PIXELS_PER_UNIT = (
    {"": 1, "px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 96 / 2.54, "mm": 9.6 / 2.54}
    | {"q": 2.4 / 2.54, "rem": DEFAULT_FONT_SIZE}
    | dict.fromkeys(("vw", "vmax"), VIEWPORT_WIDTH / 100)
    | dict.fromkeys(("vh", "vmin"), VIEWPORT_HEIGHT / 100)
)
_EMS_PER_UNIT = {"em": 1, "ex": 0.5, "ch": 0.5, "lh": 1.2}
_DIMENSION = re.compile(r"([+-]?(?:\d++\.?\d*+|\.\d++)(?:e[+-]?\d++)?)([a-z]*+|%)")
_LENGTH_KEYWORD = re.compile(r"auto|none|normal|stretch|(?:min|max|fit)-content|-webkit-[a-z-]+")
_HEX_COLOR = re.compile("#[0-9a-f]{6}")
_HASHLESS_COLOR = re.compile("(?:[0-9a-f]{3}){1,2}")
"""A colour only in documents without a doctype."""
_SYSTEM_COLORS = (
    dict.fromkeys(("windowtext", "canvastext", "buttontext", "fieldtext", "infotext"), "black")
    | dict.fromkeys(("window", "canvas", "field", "infobackground", "highlighttext"), "white")
    | {"buttonface": "#efefef", "graytext": "gray", "linktext": "#0000ee", "mark": "yellow"}
)
_XYZ_TO_LINEAR_SRGB = {
    "xyz-d50": ((3.134, -1.617, -0.491), (-0.979, 1.916, 0.033), (0.072, -0.229, 1.405)),
    "xyz-d65": ((3.241, -1.537, -0.499), (-0.969, 1.876, 0.042), (0.056, -0.204, 1.057)),
}
_BACKGROUND_KEYWORD = re.compile(
    "none|(?:no-)?repeat(?:-[xy])?|space|round|scroll|fixed|local|left|right|top|bottom|center"
    "|auto|cover|contain|text|[a-z]+-box|[,/]"
)
_OVERFLOW = "visible|hidden|clip|scroll|auto|overlay"
_KEYWORD_PATTERNS = {
    "display": "none|contents|(?:(?:-webkit-|inline-)?(?:inline|block|flex|grid|table|box|ruby|math"
    "|flow|list-item)(?:-root|-row|-cell|-column|-caption|-header|-footer)?(?:-group)? ?)+",
    "visibility": "visible|hidden|collapse",
    "content-visibility": "visible|hidden|auto",
    "position": "static|relative|absolute|fixed|sticky",
    "overflow-x": _OVERFLOW,
    "overflow-y": _OVERFLOW,
}
_SIDES = "top", "right", "bottom", "left"
_COLOR_PROPERTIES = "color", "text-fill-color", "background-color"
_LENGTH_PROPERTIES = (
    *_SIDES,
    *("margin-top", "margin-left", "padding-left", "text-indent", "letter-spacing", "line-height"),
    *("width", "height", "max-width", "max-height", "font-size", "opacity", "zoom"),
    "text-stroke-width",
)
_LONGHANDS = frozenset(
    (
        *(*_KEYWORD_PATTERNS, *_COLOR_PROPERTIES, *_LENGTH_PROPERTIES, *NEUTRAL_EFFECTS),
        *("background-image", "background-repeat", "background-clip", "color-scheme", "z-index"),
        *("text-decoration-line", "text-shadow", "white-space", "mso-hide"),
        *("clip", "transform", "scale", "translate"),
    )
)
_SHORTHANDS = {
    "all": tuple(_LONGHANDS),
    "background": ("background-color", "background-image", "background-repeat"),
    "font": ("font-size",),
    "inset": _SIDES,
    "margin": tuple(f"margin-{side}" for side in _SIDES),
    "padding": tuple(f"padding-{side}" for side in _SIDES),
    "overflow": ("overflow-x", "overflow-y"),
    "text-decoration": ("text-decoration-line",),
    "text-stroke": ("text-stroke-width",),
    "block-size": ("height",),
    "inline-size": ("width",),
    "inset-inline-start": ("left",),
    "margin-inline-start": ("margin-left",),
}
PROPERTIES = _LONGHANDS | _SHORTHANDS.keys()
"""The properties that bear on visibility, without any `-webkit-` prefix."""


class Rgba(NamedTuple):
    """A colour, with its opacity from 0 to 1."""

    rgb: Rgb
    alpha: float = 1


def parse_color(value: str) -> Rgba | None:
    """Return the colour that the CSS `value` names, or None if it cannot be evaluated."""
    return _COLORS[value]


def _compute_color(value: str) -> Rgba | None:
    value = _SYSTEM_COLORS.get(value, value)
    if _HEX_COLOR.fullmatch(value):  # so that a link's default colour needs no CSS parser
        red, green, blue = bytes.fromhex(value[1:])
        return Rgba((red, green, blue))
    color = color4.parse_color(value)
    if not isinstance(color, color4.Color):
        return None
    if color.space.startswith(("lab", "lch", "ok", "xyz")):
        space = "xyz-d50" if color.space in ("lab", "lch", "xyz-d50") else "xyz-d65"
        xyz = color.to(color.space if color.space == "xyz" else space).coordinates
        channels = [_apply_gamma(math.sumprod(row, xyz)) for row in _XYZ_TO_LINEAR_SRGB[space]]
    elif color.space == "srgb-linear":
        channels = [_apply_gamma(channel or 0) for channel in color.coordinates]
    else:  # for contrast, the wider RGB spaces are close enough to sRGB
        channels = (color.to("srgb") if color.space in ("hsl", "hwb") else color).coordinates
    red, green, blue = (round(255 * min(1, max(0, channel or 0))) for channel in channels)
    return Rgba((red, green, blue), color.alpha)


_COLORS = BoundedCache(_compute_color, 1000)


def _apply_gamma(channel: float) -> float:
    return 12.92 * channel if channel <= 0.0031308 else 1.055 * math.pow(channel, 1 / 2.4) - 0.055


def parse_gradient_colors(value: str) -> list[Rgba] | None:
    """Return the colour stops of the background image `value`, or None unless it is a gradient."""
    colors = []
    for token in tinycss2.parse_component_value_list(value):
        if token.type == "function" and token.name.endswith("gradient"):
            for argument in token.arguments:
                if color := parse_color(argument.serialize()):
                    colors.append(color)
                elif argument.type == "function":
                    return None
        elif token.type in ("function", "url"):
            return None
    return colors if colors and "currentcolor" not in value else None


def parse_length(value: str, font_size: float, percent_base: float) -> float:
    """Return the CSS length `value` in pixels, or NaN if it cannot be evaluated.

    `font_size` is the size of `1em`, and `percent_base` that of `100%`.
    """
    if not (match := _DIMENSION.fullmatch(value)):
        return math.nan
    number, unit = float(match[1]), match[2]
    if unit == "%":
        return number * percent_base / 100
    if unit in _EMS_PER_UNIT:
        return number * font_size * _EMS_PER_UNIT[unit]
    return number * _PIXELS_PER_UNIT.get(unit, math.nan)


def is_length_keyword(value: str) -> bool:
    """Return whether `value` is a keyword such as `auto`, which leaves a length to the layout."""
    return _LENGTH_KEYWORD.fullmatch(value) is not None


def expand_declaration(name: str, components: Sequence[str]) -> dict[str, str]:
    """Return the longhands that bear on visibility, or nothing if the declaration is invalid.

    Args:
        name: One of `PROPERTIES`.
        components: The top-level parts of the value, in lower case and without white space.
    """
    value, longhands = " ".join(components), _SHORTHANDS.get(name, (name,))
    if value in GLOBAL_KEYWORDS:
        return dict.fromkeys(longhands, value)
    if not components or name == "all":
        return {}
    if name == "background":
        values = _expand_background(components)
    elif name == "font":  # the size precedes the family, and a bare number other than 0 is a weight
        sizes = (
            part
            for part in components[:-1]
            if _is_valid("font-size", part) and (part == "0" or not part.isdigit())
        )
        values = {"font-size": next(sizes, "")}
    elif name == "text-stroke":
        values = {"text-stroke-width": "0" if "0" in components else "1px"}
    elif len(longhands) > 1:  # omitted sides repeat the opposite side
        parts = [*components, components[1]] if len(components) == 3 else [*components] * 4
        values = dict(zip(longhands, parts, strict=False))
    else:
        values = {longhands[0]: value}
    return values if all(_is_valid(*item) for item in values.items()) else {}


def _expand_background(components: Sequence[str]) -> dict[str, str]:
    images = [part for part in components if re.match(r"[a-z-]*(?:url|gradient|image)", part)]
    colors = [
        part
        for part in components
        if "url(" not in part
        and not re.match(r"[a-z-]*(?:gradient|image)", part)
        and not (_BACKGROUND_KEYWORD.fullmatch(part) or _DIMENSION.fullmatch(part))
    ]
    return {
        "background-color": " ".join(colors) or "transparent",
        "background-image": ",".join(images) or "none",
        "background-repeat": next((part for part in components if "repeat" in part), "repeat"),
    }


def _is_valid(name: str, value: str) -> bool:
    if "(" in value:
        return True
    if name in _KEYWORD_PATTERNS:
        return re.fullmatch(_KEYWORD_PATTERNS[name], value) is not None
    if name in _COLOR_PROPERTIES:
        return bool(
            value == "currentcolor" or parse_color(value) or _HASHLESS_COLOR.fullmatch(value)
        )
    if name == "font-size":
        return value in FONT_SIZE_KEYWORDS or bool(value[:1] != "-" and _DIMENSION.fullmatch(value))
    if name in _LENGTH_PROPERTIES:
        return bool(_DIMENSION.fullmatch(value)) or (name != "opacity" and is_length_keyword(value))
    return True
