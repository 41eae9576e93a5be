"""Whether text of one colour can be seen on a background of another."""

from enum import IntEnum

type Rgb = tuple[float, float, float]
"""The red, green and blue of an sRGB colour, each from 0 to 255."""

WHITE: Rgb = (255, 255, 255)
BLACK: Rgb = (0, 0, 0)

_MIN_VISIBLE_CONTRAST = 1.8
"""Silver (#c0c0c0) on white just reaches this contrast ratio."""
_MIN_SATURATED_CONTRAST = 1.4
_MIN_SATURATED_CHANNEL_DIFFERENCE = 128
"""A strong hue, such as gold on white or a link's blue on charcoal, needs less contrast."""
_MAX_HIDDEN_CONTRAST = 1.2
_MAX_HIDDEN_CHANNEL_DIFFERENCE = 48
"""Colours of equal luminance still differ in hue, as yellow does from white."""


class Visibility(IntEnum):
    """Whether a person sees a text. The `max` of several findings is their combined effect."""

    VISIBLE = 0
    DOUBTFUL = 1
    HIDDEN = 2


def classify_contrast(color: Rgb, background: Rgb = WHITE, opacity: float = 1) -> Visibility:
    """Return the visibility of text in `color`, drawn on `background` with `opacity` from 0 to 1.

    The measure is the contrast ratio of WCAG 2.

    >>> [classify_contrast((gray, gray, gray)).name for gray in (128, 215, 250)]
    ['VISIBLE', 'DOUBTFUL', 'HIDDEN']
    """
    color = blend_colors(color, background, opacity)
    darker, lighter = sorted(map(_compute_luminance, (color, background)))
    contrast = (lighter + 0.05) / (darker + 0.05)
    difference = max(abs(first - second) for first, second in zip(color, background, strict=True))
    is_saturated = difference >= _MIN_SATURATED_CHANNEL_DIFFERENCE
    if contrast >= (_MIN_SATURATED_CONTRAST if is_saturated else _MIN_VISIBLE_CONTRAST):
        return Visibility.VISIBLE
    if contrast <= _MAX_HIDDEN_CONTRAST and difference <= _MAX_HIDDEN_CHANNEL_DIFFERENCE:
        return Visibility.HIDDEN
    return Visibility.DOUBTFUL


def blend_colors(color: Rgb, background: Rgb, opacity: float) -> Rgb:
    """Return the result of painting `color` over `background` with `opacity` from 0 to 1."""
    red, green, blue = (
        opacity * upper + (1 - opacity) * lower
        for upper, lower in zip(color, background, strict=True)
    )
    return red, green, blue


def _compute_luminance(color: Rgb) -> float:
    red, green, blue = (
        value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4
        for value in (channel / 255 for channel in color)
    )
    return float(0.2126 * red + 0.7152 * green + 0.0722 * blue)
