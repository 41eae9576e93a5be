"""The edits among which a tagger chooses one per token, as in GECToR (Omelianchuk et al. 2020)."""

from collections.abc import Callable
from enum import IntEnum

from corater.data_files import read_word_pairs
from corater.text import inflection

PREPOSITIONS = ("to", "of", "in", "on", "for", "with", "at", "from", "by", "about")


class Edit(IntEnum):
    """An edit of one token. The values index the shipped weights' outputs, and must not change."""

    KEEP = 0
    REWORD = 1
    DROP = 2
    AGREE = 3
    BASE = 4
    ING = 5
    PARTICIPLE = 6
    SINGULAR = 7
    PLURAL = 8
    ADVERB = 9
    ADJECTIVE = 10
    POSSESSIVE = 11
    CONFUSED = 12
    COMMA_AFTER = 13
    SPLICE = 14
    """This comma joins two sentences."""
    RUN_ON = 15
    """A new sentence starts with this word."""
    ADD_THE = 16
    """Each `ADD_` edit inserts a word before the token."""
    ADD_A = 17
    ADD_BE = 18
    ADD_SUBJECT = 19
    ADD_TO = 20
    ADD_OF = 21
    ADD_PREPOSITION = 22
    USE_TO = 23
    """Each `USE_` edit replaces the token by the preposition in the edit's name."""
    USE_OF = 24
    USE_IN = 25
    USE_ON = 26
    USE_FOR = 27
    USE_WITH = 28
    USE_AT = 29
    USE_FROM = 30
    USE_BY = 31
    USE_ABOUT = 32


def get_confusable_words(word: str) -> list[str]:
    """Return the words for which the lower-case `word` is often written by mistake."""
    entry = read_word_pairs(__package__, "forms", "confused").get(word)
    return entry.split(",") if entry else []


def _get_sole_confusable_word(word: str) -> str | None:
    confusable_words = get_confusable_words(word)
    return confusable_words[0] if len(confusable_words) == 1 else None


WORD_FORM_EDITS: frozendict[Edit, Callable[[str], str | None]] = frozendict(
    {
        Edit.AGREE: inflection.swap_verb_number,
        Edit.BASE: inflection.to_base_form,
        Edit.ING: inflection.to_ing_form,
        Edit.PARTICIPLE: inflection.to_past_participle,
        Edit.SINGULAR: inflection.to_singular,
        Edit.PLURAL: inflection.to_plural,
        Edit.ADVERB: inflection.to_adverb,
        Edit.ADJECTIVE: inflection.to_adjective,
        Edit.CONFUSED: _get_sole_confusable_word,
    }
)
"""The edits whose result is a function of the word. Their order is that of the input features."""
