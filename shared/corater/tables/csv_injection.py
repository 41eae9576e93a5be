"""Guard against CSV injection: escape cells that a spreadsheet would evaluate as formulas."""

import re

_FORMULA_PATTERN = re.compile(r"(?![-+]?\d+(\.\d+)?\Z)('*[\t\r]|['\s]*[-+=@])")
"""Matches a formula's first character, even after apostrophes, but not a signed number."""
_STRING_FORMULA_PATTERN = re.compile(r'="([^"]*)"')


def escape_formula(cell: str) -> str:
    """Prefix `cell` with an apostrophe if a spreadsheet could evaluate it.

    >>> [escape_formula(cell) for cell in ("=1+1", "-3.5", "007")]
    ["'=1+1", '-3.5', '007']
    """
    return f"'{cell}" if _FORMULA_PATTERN.match(cell) else cell


def unescape_formula(cell: str) -> str:
    """Reverse `escape_formula` on `cell`, and unwrap the ="007" that preserves leading zeros."""
    if cell.startswith("'") and _FORMULA_PATTERN.match(cell, 1):
        return cell[1:]
    if cell.startswith("=") and (match := _STRING_FORMULA_PATTERN.fullmatch(cell)):
        return match[1]
    return cell
