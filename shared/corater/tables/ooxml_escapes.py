"""Decode the `_xHHHH_` escapes of Office Open XML (ECMA-376, type ST_Xstring).

Calamine decodes a workbook's own escapes. Libraries such as openpyxl do not, so the escapes remain
in a CSV or JSON export, or are escaped again (`_x005F_x000D_`) in another workbook.
"""

import re

from corater.schema.source_text import SourceText

_ESCAPE_PATTERN = re.compile(r"_x([0-9A-Fa-f]{4})_")
_NESTED_ESCAPE_PATTERN = re.compile(r"_(?:x005[Ff]_)*x([0-9A-Fa-f]{4})_")
_LINE_BREAK_PATTERN = re.compile(r"(?<!\r)\r++\n|\r")


def decode_escapes(text: str) -> str:
    """Decode one level of escapes in `text`, a string in a workbook's XML."""
    return _join_surrogates(_ESCAPE_PATTERN.sub(lambda match: chr(int(match[1], 16)), text))


def decode_leftover_escapes(text: str) -> str:
    r"""Decode the escapes that an export left in `text`, however often they were escaped again.

    Writers do not escape letters or digits, so a sequence for either is kept as literal text.

    >>> decode_leftover_escapes("One._x000D_\nTwo._x005F_x000D_\npoint_x1000_y")
    'One.\nTwo.\npoint_x1000_y'
    """
    if not _ESCAPE_PATTERN.search(text):
        return text
    if isinstance(text, SourceText):
        return SourceText.from_runs(
            run._replace(text=decode_leftover_escapes(run.text)) for run in text.iter_runs()
        )

    def decode_match(match: re.Match[str]) -> str:
        character = chr(int(match[1], 16))
        return match[0] if character.isalnum() else character

    decoded_text = _join_surrogates(_NESTED_ESCAPE_PATTERN.sub(decode_match, text))
    return _LINE_BREAK_PATTERN.sub("\n", decoded_text)


def _join_surrogates(text: str) -> str:
    """Combine each UTF-16 surrogate pair, and replace a lone surrogate with U+FFFD."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
