"""Detecting blank responses, which receive a condition code without a rater."""

import re
import string

from corater.text import normalize_text
from corater.text.markup import read_markup
from corater.text.unclear import is_unclear

_MAX_BLANK_LENGTH = 2000
"""A text with more characters than this is never treated as blank."""
_IGNORED_CHARACTERS = string.whitespace + ".,;:!?-_'\""
_EMBEDDED_MEDIA = re.compile(
    r"(?:<|&(?:amp;)*(?:lt|#60|#x3c);)(?:audio|canvas|embed|iframe|img|math|object|svg|video)\b"
    r"|\ufffc",
    re.IGNORECASE,
)
"""A media element's opening tag, plain or escaped, or Unicode's object replacement character."""


def has_embedded_media(text: str) -> bool:
    """Return whether `text` embeds an image or other media, which corater cannot score or show."""
    return _EMBEDDED_MEDIA.search(text) is not None


def is_blank(text: str) -> bool:
    """Return whether `text` has only white space, punctuation and markup that displays nothing.

    This is stricter than the engine's `blank` advisory, which also covers an embedded photograph.

    >>> [is_blank(text) for text in ("<p>&nbsp;</p>", "...", '<img src="page.jpg">', "Title")]
    [True, True, False, False]
    """
    if len(text) > _MAX_BLANK_LENGTH or has_embedded_media(text):
        return False
    if is_unclear(read_markup(text)):
        return False
    return not normalize_text(text).strip(_IGNORED_CHARACTERS)
