"""Character normalization: replace each character by its plain form, and remove invisible ones.

Python's string methods and regular expressions follow the interpreter's version of Unicode. So a
character that Unicode 14 (Python 3.11) lacks is replaced by U+FFFD, and later steps see only
characters on which all interpreters agree.
"""

import re
import unicodedata
from bisect import bisect
from importlib.resources import files

from corater.numerics.cache import BoundedCache

_REPLACEMENTS = {
    character: replacement
    for characters, replacement in {
        "`\xb4\x91\x92\u02b9\u02bb\u02bc\u02c8\u2018\u2019\u201a\u201b\u2032\u2039\u203a": "'",
        "\xa8\xab\xbb\x93\x94\u02ba\u02dd\u201c\u201d\u201e\u201f\u2033": '"',
        "\x96\u2010\u2011\u2012\u2013\u2212": "-",
        "\x97\u2014\u2015": "--",
        "\n\r\v\x85\u2028": "\n",
        "\f\u2029": "\n\n",
        "\t\u1680\u2800": " ",
        "\u115f\u1160\u3164\uffa0\ufffc": "",
        "\u2044": "/",
        "\u0131": "i",
        "\u0237": "j",
        "\u0251": "a",
        "\u0269": "i",
        "\u03f2": "\u0441",  # the lunate sigmas look like c only until they are decomposed
        "\u03f9": "\u0421",
        # Unicode 16 and 17 changed the case properties of these characters, so `str.upper`,
        # `str.lower` or `str.islower` would depend on the interpreter. Each letter is replaced by
        # the closest lower-case letter whose properties are stable.
        "\u019b": "\u03bb",  # lambda with stroke gained a capital
        "\u0264": "\u0263",  # so did ram's horn,
        "\ua7d3": "\xfe",  # double thorn
        "\ua7d5": "\u01bf",  # and double wynn
        "\u0295": "\u02a2",  # the pharyngeal fricative is no longer lower case
        "\U0001171e": "",  # this Ahom mark now decides whether an adjacent sigma is final
    }.items()
    for character in characters
}
_INVISIBLE_CATEGORIES = {"Cc", "Cf", "Co", "Cs", "Me"}
_LATIN_LETTER = re.compile(
    r"(?:LATIN (SMALL )?(?:CAPITAL )?LETTER (SMALL CAPITAL |SCRIPT )?"
    r"|NEGATIVE \w+ LATIN CAPITAL LETTER |REGIONAL INDICATOR SYMBOL LETTER )([A-Z])(?: WITH .*)?"
)
"""Matches the Unicode name of a variant of an ASCII letter. The last group is that letter."""
_GENERIC_MARK = re.compile("COMBINING |VARIATION SELECTOR|.* FREE VARIATION|KHMER VOWEL INHERENT")
_UNUSUAL_RUN = re.compile(r"[^\n -_a-~][^\n -_a-~]*")
"""Backticks, and all but newlines and printable ASCII. `re` finds `xx*` faster than `x+`."""
_NON_ASCII_RUN = re.compile(r"[^\0-\x7f]+")
_MAX_EXPANSION_LENGTH = 4
_MAX_MARKS_PER_LETTER = 3
"""This also bounds a run of combining marks, which NFC sorts in quadratic time."""
_RESERVED_INVISIBLES = range(0xE0000, 0xE1000)
_PICTOGRAPHS = range(0x1F300, 0x1FB00)
"""Blocks of emoji and other symbols. A character that is added to them is never part of a word."""
_ASSIGNED_RANGE_BOUNDS = [
    int(bound, 16)
    for line in (files(__package__) / "unicode-14.txt").read_text("ascii").splitlines()
    if not line.startswith("#")
    for bound in line.split()
]


def is_assigned(code_point: int) -> bool:
    """Return whether Unicode 14 has a character at `code_point`."""
    return bisect(_ASSIGNED_RANGE_BOUNDS, code_point) % 2 == 1


def normalize_code_point(code_point: int) -> str:
    """Return the plain form of `code_point`, which has zero to four characters."""
    character = chr(code_point)
    if character in _REPLACEMENTS:
        return _REPLACEMENTS[character]
    if code_point in _RESERVED_INVISIBLES:
        return ""
    if not is_assigned(code_point):
        return character if code_point in _PICTOGRAPHS else "\N{REPLACEMENT CHARACTER}"
    if (nfkc_form := unicodedata.normalize("NFKC", character)) != character:
        # The few characters that expand to whole phrases are kept, to bound a text's growth.
        is_short = len(nfkc_form) <= _MAX_EXPANSION_LENGTH
        return nfkc_form.translate(_TRANSLATION_TABLE) if is_short else character
    if unicodedata.category(character) in _INVISIBLE_CATEGORIES:
        return ""
    if match := _LATIN_LETTER.fullmatch(unicodedata.name(character, "")):
        small, small_capital_or_script, letter = match.groups()
        return letter.lower() if small or small_capital_or_script else letter
    return character


_TRANSLATION_TABLE = BoundedCache(normalize_code_point, 10_000)


def normalize_characters(text: str) -> str:
    """Return `text` with each character in its plain form, and with Unix line endings."""
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n")
    # Translating only the unusual runs leaves nearly all of a typical essay untouched.
    text = _UNUSUAL_RUN.sub(lambda run: run[0].translate(_TRANSLATION_TABLE), text)
    return text if text.isascii() else _NON_ASCII_RUN.sub(_strip_stray_marks, text)


def count_non_space(text: str) -> int:
    """Count the characters of `text` that are not whitespace."""
    return sum(map(len, text.split()))


def _strip_stray_marks(run: re.Match[str]) -> str:
    """Keep a combining mark only on a non-ASCII letter, composed with it where NFC can."""
    characters: list[str] = []
    marks_allowed = 0
    for character in run[0]:
        if unicodedata.category(character)[0] != "M":
            marks_allowed = _MAX_MARKS_PER_LETTER * character.isalpha()
            characters.append(character)
        elif marks_allowed:
            marks_allowed -= 1
            characters.append(character)
    return "".join(
        character
        for character in unicodedata.normalize("NFC", "".join(characters))
        if not _GENERIC_MARK.match(unicodedata.name(character, ""))
    )
