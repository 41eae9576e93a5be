"""Parse scores in the notations that people and exporting programs use."""

import re
from functools import lru_cache

_SCORE_PATTERN = re.compile(
    r"(?P<score>[-+]?(\d{1,15}([.,]\d*)?|[.,]\d+)(e[-+]?\d\d?)?)"
    r"(\s*(?P<separator>/|out of)\s*(?P<maximum>\d{1,6}([.,]\d*)?))?",
    re.IGNORECASE,
)
_TO_ASCII_NUMBER = str.maketrans("\u2212\uff0e", "-.", "'")
"""Replaces the Unicode minus and full-width point, and deletes Excel's text prefix."""


@lru_cache(4096)  # a column has few distinct scores
def parse_score(text: str) -> float | None:
    """Return the score in `text`, or None if it is not a number or exceeds its stated maximum.

    >>> [parse_score(text) for text in ("3,5", "4.00 / 6", "4 out of 6", "7/6", "four")]
    [3.5, 4.0, 4.0, None, None]
    """
    if not (match := _SCORE_PATTERN.fullmatch(text.strip().translate(_TO_ASCII_NUMBER))):
        return None
    score = float(match["score"].replace(",", "."))
    exceeds_maximum = match["separator"] and score > float(match["maximum"].replace(",", "."))
    return None if exceeds_maximum else score
