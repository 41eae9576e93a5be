"""Classification of a capitalized word, without its context, by whether it can be a name."""

import re
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from corater.data_files import parse_word_lists, read_data_file
from corater.numerics.cache import BoundedCache
from corater.text.inflection import to_base_form, to_singular
from corater.text.lexicon import is_name, is_ordinary_word, is_word, list_frequent_words
from corater.text.spelling import TypoIndex, to_american_spelling

# Cut-offs in the frequency ranking of ordinary words.
_COMMON_WORD_COUNT = 7000
_BASIC_WORD_COUNT = 2500
_TOP_WORD_COUNT = 430

_MIN_MEDIUM_WORD_LENGTH = 6
_MIN_LONG_WORD_LENGTH = 8
_MAX_WORD_LENGTH = 30
_ENGLISH_SUFFIX = re.compile(
    r"(?<=\w{3})(?:ness|less|[st]ions?|ments?|full?y?|ally|[ai]ble|ous|ated)$"
)


class WordKind(Enum):
    """What the word lists and the dictionary say about a word."""

    FUNCTION = auto()
    """A function word, such as "the"."""
    TITLE = auto()
    """An honorific, such as "Mrs"."""
    IMPERSONAL = auto()
    """A day, a language or the like; also an acronym or a single letter."""
    WORD = auto()
    """In the dictionary only in lower case."""
    MISSPELLING = auto()
    EITHER = auto()
    """In the dictionary both as a word and as a name."""
    UNKNOWN = auto()
    """Not in the dictionary, but similar to a dictionary word, as many short names are."""
    NAME = auto()
    """In the dictionary only as a name, or unlike any dictionary word."""


NAME_KINDS = (WordKind.NAME, WordKind.UNKNOWN, WordKind.EITHER)


class _NameWordLists(NamedTuple):
    """The sections of `data/names.txt`, which documents them."""

    function: frozenset[str]
    syllable: frozenset[str]
    title: frozenset[str]
    relation: frozenset[str]
    impersonal: frozenset[str]
    month: frozenset[str]
    particle: frozenset[str]
    leading_particle: frozenset[str]
    opener: frozenset[str]
    also_name: frozenset[str]
    determiner: frozenset[str]
    after_no_name: frozenset[str]
    before_final_name: frozenset[str]
    before_person: frozenset[str]
    personal_verb: frozenset[str]
    verb: frozenset[str]
    adverb: frozenset[str]


WORD_LISTS = _NameWordLists(
    **{
        name: frozenset(entries)
        for name, entries in parse_word_lists(
            read_data_file("corater.stages.parse", "names")
        ).items()
    }
)


def _classify_word(word: str) -> WordKind:
    """Classify a lower-case word."""
    if word in WORD_LISTS.function:
        return WordKind.FUNCTION
    if word in WORD_LISTS.title:
        return WordKind.TITLE
    if word in WORD_LISTS.impersonal or (len(word) == 1 and word.isascii()):
        return WordKind.IMPERSONAL
    if "-" in word:
        first_part, *other_parts = word.split("-")
        kinds = {WORD_KINDS[part] for part in other_parts}
        if kinds & {WordKind.NAME, WordKind.UNKNOWN} or (
            first_part in WORD_LISTS.syllable and kinds == {WordKind.EITHER}
        ):
            return WordKind.NAME
        return WORD_KINDS[first_part] if WORD_KINDS[first_part] in NAME_KINDS else WordKind.WORD
    word = to_american_spelling(word)
    if is_ordinary_word(word):
        return WordKind.EITHER if is_name(word) or word in WORD_LISTS.also_name else WordKind.WORD
    if is_word(word) or is_name(word):
        return WordKind.NAME
    word = word.replace("'", "")
    if word in WORD_LISTS.function or _is_misspelling(word):
        return WordKind.MISSPELLING
    is_word_like = _is_two_words(word) or _get_typo_index(_COMMON_WORD_COUNT).find_similar(word)
    return WordKind.UNKNOWN if is_word_like else WordKind.NAME


WORD_KINDS: BoundedCache[str, WordKind] = BoundedCache(_classify_word)
"""The kind of any lower-case word, computed on first use."""


def is_unlikely_name(word: str) -> bool:
    """Return whether the dictionary word `word` is very common, inflected or an adverb."""
    word = to_american_spelling(word)
    if word.endswith("ly") or word in _load_common_words(_BASIC_WORD_COUNT):
        return True
    has_suffix = word.endswith(("s", "ed", "ing"))
    return has_suffix and (to_base_form(word) != word or to_singular(word) is not None)


def _is_misspelling(word: str) -> bool:
    """Return whether the unknown `word` is close to a common word.

    Many short names are close to some word. So the shorter `word` is, the closer and the more
    frequent the other word must be. For a long word, an English suffix is enough.
    """
    is_short = len(word) < _MIN_MEDIUM_WORD_LENGTH
    index = _get_typo_index(_TOP_WORD_COUNT if is_short else _COMMON_WORD_COUNT)
    if len(word) >= _MIN_LONG_WORD_LENGTH:
        return bool(_ENGLISH_SUFFIX.search(word) or index.find_similar(word))
    return len(word) > 2 and bool(index.find_within_one_edit(word))


def _is_two_words(word: str) -> bool:
    """Return whether the long `word` is two words without their space."""
    return _MIN_LONG_WORD_LENGTH <= len(word) <= _MAX_WORD_LENGTH and any(
        is_ordinary_word(word[:index]) and is_ordinary_word(word[index:])
        for index in range(2, len(word) - 2)
    )


@cache
def _get_typo_index(word_count: int) -> TypoIndex:
    return TypoIndex(_load_common_words(word_count))


@cache
def _load_common_words(count: int) -> frozenset[str]:
    return frozenset(word for word in list_frequent_words(count) if len(word) > 2)
