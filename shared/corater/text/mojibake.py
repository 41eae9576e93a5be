"""Repair of mojibake: UTF-8 that some system decoded with a single-byte encoding."""

import re

lazy from ftfy import fix_encoding

from corater.numerics.cache import BoundedCache

_CONTINUATION = re.escape(bytes(range(0x80, 0xC0)).decode("cp1252", "ignore")) + r"\x80-\x9f"
"""The continuation bytes of UTF-8, as Windows-1252 and Latin-1 decode them."""
_SIGNATURE = re.compile(
    rf"\xc2[\xa0-\xbf]|[\xc3\xc5][{_CONTINUATION}]|[\xe2\xef\xf0][{_CONTINUATION}]{{2}}"
    "|\u201a\xc4|\xac\u2020|\u0393\xc7|\u0432\u0402"  # MacRoman, code page 437, Windows-1251
)
_CAPITALIZED_WORD_END = re.compile("(?<=[A-Z])[\xc3\xc5][\xa0\xbb\u2013\u2014\u2019\u201d\u2026]+")
"""Portuguese or Swedish capitals before punctuation, which are also valid mojibake."""
_TRUNCATED_QUOTE = re.compile(rf"\xe2\u20ac(?![{_CONTINUATION}])\ufffd?")
"""A closing quotation mark without its last byte, which Windows-1252 does not define."""
_TRUNCATED_SPACE = re.compile("\xc2(?:(?<=[a-z.,;:?!\u2026\u201d].)|(?<=[.?!\xc2] .)) ")
"""A no-break space whose second byte has become a plain space."""
_NON_ASCII_RUN = re.compile(r"[^\0-\x7f]+")
_REPAIRED_RUNS = BoundedCache[str, str](lambda run: fix_encoding(run), 1000)


def repair_mojibake(text: str) -> str:
    r"""Return `text` with its mis-decoded punctuation and accents restored.

    Each run of non-ASCII characters is repaired alone, since a text may be only partly damaged.

    >>> repair_mojibake("It\xe2\u20ac\u2122s a caf\xe9") == "It\u2019s a caf\xe9"
    True
    """
    if text.isascii() or not any(
        map(text.__contains__, "\xc2\xc3\xc4\xc5\xc7\xe2\xef\xf0\xac\u0402")
    ):
        return text
    text = _TRUNCATED_SPACE.sub(" ", _TRUNCATED_QUOTE.sub("\xe2\u20ac\x9d", text))
    return _NON_ASCII_RUN.sub(_repair_run, text)


def _repair_run(run: re.Match[str]) -> str:
    if not _SIGNATURE.search(run[0]) or _CAPITALIZED_WORD_END.fullmatch(run.string, *run.span()):
        return run[0]
    return _REPAIRED_RUNS[run[0]]
