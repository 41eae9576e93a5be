"""Homoglyph replacement: letters of other scripts that look like Latin letters."""

import re

_HOMOGLYPHS = {
    ord(homoglyph): latin
    for latin, homoglyphs in {
        "a": "\u0430\u03b1\u03ac\u04d1",
        "b": "\u044c\u042c\u0432",
        "c": "\u0441\u03c2",
        "d": "\u0501",
        "e": "\u0435\u0451\u0450\u0454\u03b5\u04bd",
        "g": "\u0581\u050d",
        "h": "\u04bb\u043d\u0570",
        "i": "\u0456\u0457\u03b9\u03af",
        "j": "\u0458\u03f3",
        "k": "\u043a\u03ba",
        "l": "\u04cf",
        "m": "\u043c",
        "n": "\u043f\u03b7\u0578",
        "o": "\u043e\u03bf\u03cc\u03c3\u04e7\u0585",
        "p": "\u0440\u03c1",
        "q": "\u051b\u0566",
        "r": "\u0433",
        "s": "\u0455",
        "t": "\u0442\u03c4",
        "u": "\u03c5\u03bc\u057d",
        "v": "\u03bd\u0475",
        "w": "\u051d\u0461\u03c9",
        "x": "\u0445\u03c7",
        "y": "\u0443\u04af\u03b3",
        "A": "\u0410\u0391\u13aa",
        "B": "\u0412\u0392\u13f4",
        "C": "\u0421\u13df",
        "D": "\u13a0",
        "E": "\u0415\u0401\u0395\u13ac",
        "F": "\u03dc",
        "G": "\u050c\u13c0",
        "H": "\u041d\u0397\u04ba\u13bb",
        "I": "\u0406\u0407\u0399\u04c0",
        "J": "\u0408\u037f\u13ab",
        "K": "\u041a\u039a\u13e6",
        "L": "\u13de",
        "M": "\u041c\u039c\u13b7",
        "N": "\u039d",
        "O": "\u041e\u039f\u0555",
        "P": "\u0420\u03a1\u13e2",
        "Q": "\u051a",
        "S": "\u0405\u054f\u13da",
        "T": "\u0422\u03a4\u13a2",
        "U": "\u054d",
        "V": "\u0474\u13d9",
        "W": "\u051c\u13b3",
        "X": "\u0425\u03a7",
        "Y": "\u0423\u04ae\u03a5",
        "Z": "\u0396\u13c3",
    }.items()
    for homoglyph in homoglyphs
}
# These letters resemble Latin letters only roughly. A word that has one, and no Latin letter, is
# replaced only if another word mixes Latin letters with homoglyphs.
_APPROXIMATE_HOMOGLYPHS = (
    "\u0432\u0433\u043a\u043c\u043d\u043f\u0442\u044c\u03b3\u03b7\u03bc\u03c2\u03c3\u03c4"
)
_EXACT_HOMOGLYPHS = {
    code_point: latin
    for code_point, latin in _HOMOGLYPHS.items()
    if chr(code_point) not in _APPROXIMATE_HOMOGLYPHS
}
_WORD = re.compile(r"[^\W\d_]+")
_LATIN_LETTER = re.compile("[A-Za-z]")


def replace_homoglyphs(text: str) -> str:
    """Replace homoglyphs in the words of `text` that have a Latin letter.

    If the text is mostly Latin, also replace the words that consist only of homoglyphs.
    """
    words = _WORD.findall(text)
    latin_words = [word for word in words if _LATIN_LETTER.search(word)]
    has_mixed_word = any(word != word.translate(_HOMOGLYPHS) for word in latin_words)
    table = _HOMOGLYPHS if has_mixed_word else _EXACT_HOMOGLYPHS
    is_latin_text = len(latin_words) > sum(not word.translate(table).isascii() for word in words)

    def replace_word(word: re.Match[str]) -> str:
        if _LATIN_LETTER.search(word[0]) or (is_latin_text and word[0].translate(table).isascii()):
            return word[0].translate(_HOMOGLYPHS)
        return word[0]

    return _WORD.sub(replace_word, text)
