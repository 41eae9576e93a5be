"""The computed style of an HTML element, as far as it decides whether its text can be seen."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from corater.text.colors import BLACK, WHITE, Rgb, Visibility, blend_colors, classify_contrast
from corater.text.css_values import (
    DEFAULT_FONT_SIZE,
    FONT_SIZE_KEYWORDS,
    GLOBAL_KEYWORDS,
    NEUTRAL_EFFECTS,
    VIEWPORT_HEIGHT,
    VIEWPORT_WIDTH,
    Rgba,
    is_length_keyword,
    parse_color,
    parse_gradient_colors,
    parse_length,
)

type Declarations = Mapping[str, str]
"""The cascaded value of each longhand property."""

# Each pair holds the limits below which a measurement is hidden, and doubtful. Lengths are pixels.
_FONT_SIZE_LIMITS = 3, 6
_OFFSET_LIMITS = -5000, -150
_CLIPPED_SIZE_LIMITS = 2, 50
_OPACITY_LIMITS = 0.05, 0.05
_MAX_VISIBLE_OFFSETS = 2 * VIEWPORT_WIDTH, 20 * VIEWPORT_HEIGHT
_MIN_LINE_HEIGHT_EM = 0.3
_MIN_LETTER_SPACING_EM = -0.25
_MIN_OVERLAY_HEIGHT = 300
_MAX_BACKGROUND_COLORS = 8
_DARK_CANVAS = 18, 18, 18
_INITIAL_VALUES = {
    "color": "#000000",
    "text-fill-color": "currentcolor",
    "font-size": "medium",
    "visibility": "visible",
    "white-space": "normal",
}
"""For the inherited properties."""
_TRANSFORM_FUNCTION = re.compile(r"([a-z3]++)\(([^()]*+)\) ?")


class ComputedStyle(NamedTuple):
    """What an element's text, and its descendants, inherit. NaN and None stand for unknown."""

    is_block: bool = True
    is_removed: bool = False
    """The element takes no space, and no descendant can be seen."""
    is_uncertain: bool = False
    """A rule that may or may not apply decides whether the element can be seen."""
    is_invisible: bool = False
    is_struck: bool = False
    preserves_newlines: bool = False
    may_cover_page: bool = False
    """The element may conceal text that is outside it."""
    box_visibility: Visibility = Visibility.VISIBLE
    """The effect of clipping, and of properties that are not evaluated."""
    font_size: float = DEFAULT_FONT_SIZE
    scale: float = 1
    offset: tuple[float, float] = (0, 0)
    color: Rgba | None = Rgba(BLACK)
    fill_color: str = "currentcolor"
    opacity: float = 1
    has_outline: bool = False
    """A shadow, a stroke or a clipped background may show text that has no contrast itself."""
    backgrounds: tuple[Rgb, ...] | None = (WHITE,)
    """The colours behind the text. A gradient has several."""
    is_background_assumed: bool = True
    """No element declares a background, so the writer's editor may have had a dark one."""

    def classify_text(self, *, assume_dark_page: bool = False) -> Visibility:
        """Return the visibility of the element's own text.

        With `assume_dark_page`, a page that declares no background is taken to be black.
        """
        if self.is_uncertain:
            return Visibility.DOUBTFUL
        if self.is_removed or self.is_invisible:
            return Visibility.HIDDEN
        is_far = (
            self.offset[0] > _MAX_VISIBLE_OFFSETS[0] or self.offset[1] > _MAX_VISIBLE_OFFSETS[1]
        )
        return max(
            self.box_visibility,
            Visibility.DOUBTFUL if is_far else Visibility.VISIBLE,
            *(_classify_measurement(offset, _OFFSET_LIMITS) for offset in self.offset),
            _classify_measurement(self.font_size * self.scale, _FONT_SIZE_LIMITS),
            _classify_measurement(self.opacity, _OPACITY_LIMITS),
            self._classify_color(assume_dark_page),
        )

    def _classify_color(self, assume_dark_page: bool) -> Visibility:
        color = self.color if self.fill_color == "currentcolor" else parse_color(self.fill_color)
        if color is None:
            return Visibility.DOUBTFUL
        opacity = color.alpha * self.opacity
        if opacity < _OPACITY_LIMITS[0]:
            return Visibility.DOUBTFUL if self.has_outline else Visibility.HIDDEN
        backgrounds = self.backgrounds or ()
        if self.is_background_assumed and assume_dark_page:
            backgrounds = (BLACK,)
        findings = {classify_contrast(color.rgb, background, opacity) for background in backgrounds}
        if findings == {Visibility.VISIBLE}:
            return Visibility.VISIBLE
        is_certain = not (self.is_background_assumed or self.has_outline)
        is_hidden = is_certain and findings == {Visibility.HIDDEN}
        return Visibility.HIDDEN if is_hidden else Visibility.DOUBTFUL


def compute_style(parent: ComputedStyle, declarations: Declarations) -> ComputedStyle:
    """Return the style of an element with `declarations`, whose parent's style is `parent`."""
    if parent.is_removed:
        return parent._replace(is_block=declarations.get("display", "inline") != "inline")
    values = {
        name: _INITIAL_VALUES[name] if value == "initial" else value
        for name, value in declarations.items()
        if value not in GLOBAL_KEYWORDS or (value == "initial" and name in _INITIAL_VALUES)
    }
    display = values.get("display", "inline")
    is_out_of_flow = values.get("position") in ("absolute", "fixed")
    has_box = is_out_of_flow or display not in ("inline", "contents")
    size = values.get("font-size", "100%")
    font_size = parse_length(FONT_SIZE_KEYWORDS.get(size, size), parent.font_size, parent.font_size)
    box = _Box(values, font_size)
    scale, shift_x, shift_y = box.compute_transform() if has_box else (1, 0, 0)
    offset_x, offset_y = box.compute_offset()
    opacity = parent.opacity * max(min(box.get_length("opacity", 1, default=1), 1), 0)
    color_value = values.get("color", "currentcolor")
    color = parent.color if color_value == "currentcolor" else parse_color(color_value)
    backgrounds, is_painted = _paint_background(parent, values, color, opacity, has_box)
    style = ComputedStyle(
        is_block=not display.startswith(("inline", "contents", "ruby", "math", "none")),
        is_removed=display == "none"
        or values.get("mso-hide") == "all"
        or (has_box and values.get("content-visibility") == "hidden"),
        is_uncertain=parent.is_uncertain or "(" in display + values.get("visibility", ""),
        is_invisible=values["visibility"] != "visible"
        if "visibility" in values
        else parent.is_invisible,
        is_struck=parent.is_struck or "line-through" in values.get("text-decoration-line", ""),
        preserves_newlines=values["white-space"].startswith(("pre", "break-spaces"))
        if "white-space" in values
        else parent.preserves_newlines,
        may_cover_page=(is_out_of_flow and is_painted and box.is_tall())
        or (has_box and not is_out_of_flow and box.get_length("margin-top") < _OFFSET_LIMITS[1]),
        box_visibility=max(
            parent.box_visibility,
            box.classify_effects(),
            box.classify_layout(is_out_of_flow) if has_box else Visibility.VISIBLE,
        ),
        font_size=font_size,
        scale=parent.scale * scale * (box.get_length("zoom", 1) or 1),
        offset=(parent.offset[0] + offset_x + shift_x, parent.offset[1] + offset_y + shift_y),
        color=color,
        fill_color=values.get("text-fill-color", parent.fill_color),
        opacity=opacity,
        has_outline=parent.has_outline
        or values.get("text-shadow", "none") != "none"
        or values.get("background-clip") == "text"
        or box.get_length("text-stroke-width") != 0,
        backgrounds=backgrounds,
        is_background_assumed=parent.is_background_assumed and not is_painted,
    )
    return style._replace(may_cover_page=False) if style.is_removed else style


def get_canvas_style(color_scheme: str) -> ComputedStyle:
    """Return the style that the root element inherits, given its `color_scheme`."""
    if "dark" in color_scheme and "light" not in color_scheme:
        return ComputedStyle(
            color=Rgba(WHITE), backgrounds=(_DARK_CANVAS,), is_background_assumed=False
        )
    return ComputedStyle()


def _classify_measurement(value: float, limits: tuple[float, float]) -> Visibility:
    if value < limits[0]:
        return Visibility.HIDDEN
    return Visibility.VISIBLE if value >= limits[1] else Visibility.DOUBTFUL


def _paint_background(
    parent: ComputedStyle, values: Declarations, color: Rgba | None, opacity: float, has_box: bool
) -> tuple[tuple[Rgb, ...] | None, bool]:
    """Return the colours behind an element's text, and whether the element paints any itself."""
    layers: list[list[Rgba] | None] = []
    if value := values.get("background-color"):
        fill = color if value == "currentcolor" else parse_color(value)
        layers.append([fill] if fill else None)
    # On inline text, an image that does not tile is an icon, or a spelling checker's underline.
    is_decoration = not has_box and values.get("background-repeat") in ("repeat-x", "no-repeat")
    if (image := values.get("background-image", "none")) != "none" and not is_decoration:
        layers.append(parse_gradient_colors(image))
    backgrounds, is_painted = parent.backgrounds, False
    for layer in layers:
        is_opaque = layer is not None and all(stop.alpha * opacity == 1 for stop in layer)
        is_painted = is_painted or layer is None or any(stop.alpha > 0.5 for stop in layer)
        lower_colors = (WHITE,) if is_opaque else backgrounds
        if layer and lower_colors and len(layer) * len(lower_colors) <= _MAX_BACKGROUND_COLORS:
            backgrounds = tuple(
                blend_colors(stop.rgb, lower_color, stop.alpha * opacity)
                for stop in layer
                for lower_color in lower_colors
            )
        else:
            backgrounds = None
    return backgrounds, is_painted


class _Box(NamedTuple):
    """The geometry that an element's own declarations give, without laying out the page."""

    values: Declarations
    font_size: float

    def get_length(
        self, name: str, percent_base: float = VIEWPORT_WIDTH, default: float = 0
    ) -> float:
        value = self.values.get(name)
        if value is None or is_length_keyword(value):
            return default
        return parse_length(value, self.font_size, percent_base)

    def is_tall(self) -> bool:
        is_stretched = all(self.values.get(side, "auto") != "auto" for side in ("top", "bottom"))
        return is_stretched or self.get_length("height", VIEWPORT_HEIGHT) >= _MIN_OVERLAY_HEIGHT

    def compute_offset(self) -> tuple[float, float]:
        offset_x = self.get_length("margin-left") + self.get_length("padding-left")
        offset_y = self.get_length("margin-top")
        if self.values.get("position") in ("relative", "absolute", "fixed"):
            offset_x += self.get_length("left") or -self.get_length("right")
            offset_y += self.get_length("top", VIEWPORT_HEIGHT) or -self.get_length(
                "bottom", VIEWPORT_HEIGHT
            )
        return offset_x, offset_y

    def compute_transform(self) -> tuple[float, float, float]:
        """Return the smallest scale factor, and the horizontal and vertical translation."""
        transform = self.values.get("transform", "none").removeprefix("none")
        if _TRANSFORM_FUNCTION.sub("", transform):
            return math.nan, 0, 0
        functions = _TRANSFORM_FUNCTION.findall(transform) + [
            (name, self.values[name])
            for name in ("scale", "translate")
            if self.values.get(name, "none") != "none"
        ]
        scale, shifts = 1.0, [0.0, 0.0]
        for name, source in functions:
            # A percentage refers to the element's own size, which is taken to be small.
            percent_base = 1 if name.startswith("scale") else 100
            arguments = [
                parse_length(argument, self.font_size, percent_base)
                for argument in source.replace(",", " ").split()[:2]
            ]
            if name in ("scale", "scalex", "scaley"):
                scale *= min(map(abs, arguments), default=1)
            elif name in ("translate", "translate3d", "translatex", "translatey"):
                for axis, shift in enumerate(arguments[: 1 + (name[-1] in "ed")], name[-1] == "y"):
                    shifts[axis] += shift
            elif name not in ("rotate", "rotatez", "translatez"):
                scale = math.nan
        return scale, shifts[0], shifts[1]

    def classify_effects(self) -> Visibility:
        has_effect = (
            any(self.values.get(name, value) != value for name, value in NEUTRAL_EFFECTS.items())
            or self.values.get("z-index", "").startswith("-")
            or self.get_length("letter-spacing") < _MIN_LETTER_SPACING_EM * self.font_size
        )
        return Visibility.DOUBTFUL if has_effect else Visibility.VISIBLE

    def classify_layout(self, is_out_of_flow: bool) -> Visibility:
        """Return the effect of clipping, and of lines that overlap or start outside the page."""
        findings = [Visibility.VISIBLE]
        # Only the first line is indented, and its length is unknown.
        indent = self.get_length("text-indent")
        first_line_offset = indent + self.compute_offset()[0]
        line_height = self.values.get("line-height", "1")
        line_unit = self.font_size if line_height[-1].isdigit() else 1
        if (indent and not _OFFSET_LIMITS[1] <= first_line_offset <= VIEWPORT_WIDTH) or (
            line_unit * self.get_length("line-height", self.font_size, math.inf)
            < _MIN_LINE_HEIGHT_EM * self.font_size
        ):
            findings.append(Visibility.DOUBTFUL)
        if is_out_of_flow and (clip := self.values.get("clip", "auto")) != "auto":
            is_empty = re.fullmatch(r"rect\((?:[01](?:px)?[, ]*+){4}\)", clip)
            findings.append(Visibility.HIDDEN if is_empty else Visibility.DOUBTFUL)
        overflows = [self.values.get(name, "visible") for name in ("overflow-x", "overflow-y")]
        if overflows != ["visible"] * 2 and "table" not in self.values.get("display", ""):
            for name in ("width", "max-width", "height", "max-height"):
                size = self.get_length(name, default=math.inf)
                findings.append(_classify_measurement(size, _CLIPPED_SIZE_LIMITS))
            has_fixed_height = any(
                self.get_length(name, math.inf, math.inf) < math.inf
                for name in ("height", "max-height")
            )
            is_one_line = self.values.get("white-space") == "nowrap"
            cuts_x, cuts_y = (overflow in ("hidden", "clip") for overflow in overflows)
            if (cuts_y and has_fixed_height) or (cuts_x and is_one_line):
                findings.append(Visibility.DOUBTFUL)
        return max(findings)
