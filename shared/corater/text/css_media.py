"""Media queries, evaluated for a desktop screen with a light theme."""

import math
import re

from corater.text.css_values import DEFAULT_FONT_SIZE, parse_length

_SCREEN_WIDTHS = 800, 2560
"""The narrowest and the widest desktop window, in pixels."""
_FEATURE = re.compile(r"\( ?([a-z-]++) ?: ?([^() ]++) ?\)")


def evaluate_media_query(query_list: str) -> bool | None:
    """Return whether `query_list` matches, or None if that depends on the screen or is unknown."""
    results = set()
    for query in " ".join(query_list.lower().split()).split(","):
        query = query.strip().removeprefix("only ")
        terms = set(map(_evaluate_term, query.removeprefix("not ").split(" and ")))
        result = False if False in terms else None if None in terms else True
        results.add(None if result is None else result != query.startswith("not "))
    return True if True in results else None if None in results else False


def _evaluate_term(term: str) -> bool | None:
    if "(" not in term:
        return term in ("", "all", "screen")
    if not (feature := _FEATURE.fullmatch(term)):
        return None
    name, value = feature.groups()
    if name == "prefers-color-scheme":
        return value == "light"
    limit = parse_length(value, DEFAULT_FONT_SIZE, math.nan)
    if name not in ("min-width", "max-width") or math.isnan(limit):
        return None
    results = {
        width >= limit if name == "min-width" else width <= limit for width in _SCREEN_WIDTHS
    }
    return results.pop() if len(results) == 1 else None
