"""The visibility of a text colour on a background."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corater.text.colors import BLACK, WHITE, Visibility, classify_contrast

COLORS = st.tuples(*[st.integers(0, 255)] * 3)


@pytest.mark.parametrize(
    ("color", "background", "opacity", "expected"),
    [
        ((118, 118, 118), WHITE, 1, Visibility.VISIBLE),
        ((192, 192, 192), WHITE, 1, Visibility.VISIBLE),
        (WHITE, (32, 33, 36), 1, Visibility.VISIBLE),
        ((211, 211, 211), WHITE, 1, Visibility.DOUBTFUL),
        ((255, 255, 0), WHITE, 1, Visibility.DOUBTFUL),
        (BLACK, WHITE, 0.15, Visibility.DOUBTFUL),
        ((240, 240, 240), WHITE, 1, Visibility.HIDDEN),
        ((10, 10, 10), BLACK, 1, Visibility.HIDDEN),
        (BLACK, WHITE, 0.03, Visibility.HIDDEN),
    ],
)
def test_visibility_follows_contrast(color, background, opacity, expected):
    assert classify_contrast(color, background, opacity) is expected


@given(COLORS, COLORS)
def test_contrast_is_symmetric_and_a_color_is_hidden_on_itself(color, background):
    assert classify_contrast(color, background) is classify_contrast(background, color)
    assert classify_contrast(color, color) is Visibility.HIDDEN
