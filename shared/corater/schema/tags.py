"""The characters of `Tokens.tags`, one for each Penn tag, and helpers for reading `Tokens`.

A tag set is a string, safe inside a regular expression's `[...]`: `tag in NOUN`, `f"[{NOUN}]+"`.
"""

import re
from enum import StrEnum
from itertools import pairwise

from corater.schema.payload import Tokens


class Tag(StrEnum):
    NN = "n"
    NNS = "s"
    NNP = "N"
    NNPS = "S"
    VB = "v"
    VBP = "u"
    VBZ = "z"
    VBD = "e"
    VBG = "g"
    VBN = "h"
    MD = "m"
    JJ = "j"
    JJR = "k"
    JJS = "l"
    RB = "a"
    RBR = "b"
    RBS = "c"
    PRP = "p"
    PRP_POSSESSIVE = "o"
    POS = "y"
    DT = "d"
    PDT = "D"
    CD = "q"
    CC = "C"
    IN = "i"
    TO = "t"
    RP = "r"
    EX = "x"
    WDT = "w"
    WP = "W"
    WP_POSSESSIVE = "O"
    WRB = "R"
    UH = "U"
    OTHER = "X"
    """Foreign words, addresses, list labels and stray parts of words."""
    STOP = "."
    """Also question and exclamation marks."""
    COMMA = ","
    """Also most semicolons, dashes and ellipses, as in the treebank."""
    COLON = ":"
    QUOTE = "`"
    OPEN = "("
    CLOSE = ")"
    HYPHEN = "="
    SYMBOL = "%"


COMMON_NOUN = Tag.NN + Tag.NNS
PROPER_NOUN = Tag.NNP + Tag.NNPS
NOUN = COMMON_NOUN + PROPER_NOUN
FINITE_VERB = Tag.VBP + Tag.VBZ + Tag.VBD
VERB = FINITE_VERB + Tag.VB + Tag.VBG + Tag.VBN
"""Includes be, have and do, but not the modals."""
ADJECTIVE = Tag.JJ + Tag.JJR + Tag.JJS
ADVERB = Tag.RB + Tag.RBR + Tag.RBS
PRONOUN = Tag.PRP + Tag.PRP_POSSESSIVE
DETERMINER = Tag.DT + Tag.PDT
WH_WORD = Tag.WDT + Tag.WP + Tag.WP_POSSESSIVE + Tag.WRB
CONTENT = NOUN + VERB + ADJECTIVE + ADVERB
PUNCTUATION = "".join(tag for tag in Tag if not tag.isalpha())
"""Symbols too: every tag that is not a letter."""
WORD = "".join(tag for tag in Tag if tag.isalpha())

_FROM_PENN = {name: tag.value for name, tag in Tag.__members__.items()} | {
    "PRP$": Tag.PRP_POSSESSIVE.value,
    "WP$": Tag.WP_POSSESSIVE.value,
    "``": Tag.QUOTE.value,
    "''": Tag.QUOTE.value,
    "-LRB-": Tag.OPEN.value,
    "-RRB-": Tag.CLOSE.value,
    "HYPH": Tag.HYPHEN.value,
    **dict.fromkeys(("$", "SYM", "NFP"), Tag.SYMBOL.value),
    **{symbol: symbol for symbol in ".,:"},
}

PLACEHOLDER_PATTERN = re.compile(
    r"@[A-Z]{2,20}\d{0,4}|[A-Z][A-Za-z]{1,20}(?:_[A-Z][A-Za-z]{1,20}){1,3}"
)
"""Anonymizers' placeholders for names: `@PERSON1`, `Generic_City`, `STUDENT_NAME`."""


def encode_penn_tag(label: str) -> str:
    """Return the character for the Penn Treebank tag `label`, or `Tag.OTHER` if it has none."""
    return _FROM_PENN.get(label, Tag.OTHER.value)


def is_placeholder(word: str) -> bool:
    """Return whether `word` is an anonymizer's placeholder for a name."""
    return PLACEHOLDER_PATTERN.fullmatch(word) is not None


def get_sentence_spans(tokens: Tokens) -> list[tuple[int, int]]:
    """Return the start and the exclusive end of each sentence of `tokens`, as token indices."""
    return list(pairwise((*tokens.sentences, len(tokens.tags))))
