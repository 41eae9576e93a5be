"""Evidence from the context of a name candidate. No rule here depends on which name it is.

In every function, `text` is the normalized essay, and `text[start:end]` is the candidate.
"""

import re
from enum import IntEnum
from typing import NamedTuple

from corater.numerics.cache import BoundedCache
from corater.stages.parse.names.word_kinds import WORD_LISTS

_MAX_RELATION_DISTANCE = 60
"""How many characters before a candidate are searched for a phrase such as "my best friend"."""


def _build_alternation(words: frozenset[str]) -> str:
    """Return a regular expression for any of the words, which prefers the longest."""
    return "(?:" + "|".join(sorted(words, key=lambda word: (-len(word), word))) + ")"


PARTICLE = _build_alternation(WORD_LISTS.particle)
RELATION = _build_alternation(WORD_LISTS.relation)
_RELATION_BEFORE = re.compile(rf"\b(?:my|our) (?:[a-z]+ ){{0,2}}{RELATION}s?,? \Z", re.IGNORECASE)
_RELATION_AFTER = re.compile(
    rf" (?:{_build_alternation(WORD_LISTS.adverb)} )?(?:told|tells|asked) me\b"
    rf"|, my [a-z ]{{0,20}}{RELATION}\b"
)
"""As in "X told me" and "X, my best friend"."""
_CUE_AFTER = re.compile(f" and I |{_RELATION_AFTER.pattern}")
_PERSON_AFTER = re.compile(
    rf"(?:'s?| (?:is|was) (?:an?|my|our)| and (?:his|her)) (?:[a-z]+ )?"
    rf"(?:{RELATION}|student|girl|boy|kid|man|woman|parent)s?\b"
)
"""As in "X's mother" and "X is a good student"."""
_ASIDE = re.compile(
    r", (?:who|(?:(?:my|our|an?|the|one|on the|for|like|in) [^,.?!]{2,50}|however|too), [a-z])"
    r"| (?:from|in) (?:my|our) (?:class|school|team|grade)"
)
"""As in "X, who", "X, however, is" and "X from my class"."""
_PRESENT_VERB = re.compile(r" [a-z]+[^\Wsu]s (?:the|an?|his|her|to) ")
"""As in "X takes the"."""
_NEXT_WORDS = re.compile(r"('s?)?(,?) ([A-Za-z]+)(?: ([a-z]+))?")
_PRONOUN_LATER = re.compile(r"[^.?!\n]{0,100}?\b(?:he|she|his|her|him)\b")
_LAST_WORD = re.compile(r"([A-Za-z']+)\.?,? \Z")
_LATIN_BEFORE = re.compile(r"(?:[A-Za-z],?|\b(?:Mrs?|Ms|Dr)\.) \Z")
_QUESTION = re.compile(r"[^.?!\n]{0,200}\?")
_DATE_AFTER = re.compile(r",? \d")
_DATE_BEFORE = re.compile(r"(?:\d(?:st|nd|rd|th)?|\b(?:[Ii]n|[Ss]ince|[Uu]ntil|[Ll]ast|next)) \Z")
_ABBREVIATED_TITLE = re.compile(
    r"\b(?:Mrs?|Ms|Mx|Dr|Prof|St|Mt|Gov|Sen|Rep|Capt|Sgt|Rev|vs|mrs?|dr)\. ?\Z"
)


class NameSpan(NamedTuple):
    """A name at `text[start:end]`."""

    start: int
    end: int
    words: tuple[str, ...]
    """The name's words in lower case."""
    is_personal: bool = False
    """Whether the writer introduces the name as an acquaintance."""


class PersonEvidence(IntEnum):
    """How strongly the text after a candidate suggests a person, in ascending order."""

    NONE = 0
    """The next word cannot follow a name."""
    POSSIBLE = 1
    SUBJECT = 2
    """The candidate is the grammatical subject, or a possessive."""
    BEFORE_PRONOUN = 3
    """As `SUBJECT`, with a pronoun such as "he" or "she" later in the sentence."""
    PERSON = 4
    """The candidate is described as a person, or has a verb that is typical of people."""


def is_sentence_start(text: str, start: int) -> bool:
    """Return whether offset `start` of `text` begins a sentence, a quotation or a parenthesis."""
    prefix = text[max(start - 8, 0) : start]
    if prefix[-1:] in "\"'(":  # also true for "", at the start of the text
        return True
    last_character = prefix.rstrip(" \"')")[-1:]
    return last_character in "?!:\n" or (
        last_character == "." and not _ABBREVIATED_TITLE.search(prefix)
    )


def find_previous_word(text: str, start: int) -> str:
    """Return the word before offset `start` of `text`, in lower case.

    Return "" unless the word ends one space before `start`, ignoring a period or a comma.
    """
    match = _LAST_WORD.search(text[max(start - 16, 0) : start])
    return match[1].lower() if match else ""


def has_name_cue(text: str, start: int, end: int) -> bool:
    """Cheaply test whether `text[start:end]` may follow a title or satisfy `is_introduced`."""
    window_start = max(start - 20, 0)
    previous_chunk = text[text.rfind(" ", window_start, start - 1) + 1 or window_start : start]
    return _IS_CUE_WORD[previous_chunk] or _CUE_AFTER.match(text, end) is not None


def _is_cue_word(chunk: str) -> bool:
    word = find_previous_word(chunk, len(chunk))
    return (
        word in WORD_LISTS.title or word.removesuffix("s") in WORD_LISTS.relation or word == "named"
    )


_IS_CUE_WORD = BoundedCache(_is_cue_word)


def is_after_relation(text: str, start: int, previous_word: str) -> bool:
    """Return whether offset `start` of `text` follows a phrase such as "my friend" or "Mrs.".

    `previous_word` is the result of `find_previous_word`.
    """
    if previous_word.removesuffix("s") in WORD_LISTS.relation:
        return (
            _RELATION_BEFORE.search(text, max(start - _MAX_RELATION_DISTANCE, 0), start) is not None
        )
    return previous_word in ("mr", "mrs", "ms", "mx")


def is_introduced(text: str, start: int, end: int, previous_word: str) -> bool:
    """Return whether `text[start:end]` is someone the writer knows: "my friend X", "X and I".

    `previous_word` is the result of `find_previous_word`.
    """
    if is_after_relation(text, start, previous_word):
        return True
    is_joint_subject = text.startswith(" and I ", end) and is_sentence_start(text, start)
    return is_joint_subject or _RELATION_AFTER.match(text, end) is not None


def is_after_title(text: str, start: int, previous_word: str) -> bool:
    """Return whether offset `start` of `text` follows a title, a relation, "named" or "name is".

    `previous_word` is the result of `find_previous_word`.
    """
    if previous_word in WORD_LISTS.title or previous_word in WORD_LISTS.relation:
        return (
            text[start - 2] not in ".,"
            or _ABBREVIATED_TITLE.search(text, start - 6, start) is not None
        )
    return previous_word == "named" or (
        previous_word == "is" and text.endswith(" name is ", 0, start)
    )


def classify_following_text(text: str, end: int) -> PersonEvidence:
    """Return the evidence that `text`, from offset `end` on, gives for a person just before it."""
    if text.startswith((" Jr.", " Sr."), end):
        end += len(" Jr.")
    if _PERSON_AFTER.match(text, end):
        return PersonEvidence.PERSON
    if _ASIDE.match(text, end):
        return PersonEvidence.SUBJECT
    if not (match := _NEXT_WORDS.match(text, end)):
        return PersonEvidence.POSSIBLE
    possessive, comma, word, second_word = match.groups()
    if second_word and not possessive and (word in WORD_LISTS.adverb or word.endswith("ly")):
        word = second_word
    is_subject = possessive or (word == "and" and not second_word)
    if not is_subject:
        if comma or word.lower() in WORD_LISTS.after_no_name:
            return PersonEvidence.POSSIBLE if word[0].isupper() else PersonEvidence.NONE
        if word in WORD_LISTS.personal_verb:
            return PersonEvidence.PERSON
        if word not in WORD_LISTS.verb and not word.endswith("ed"):
            has_verb = _PRESENT_VERB.match(text, end)
            return PersonEvidence.SUBJECT if has_verb else PersonEvidence.POSSIBLE
    has_pronoun = _PRONOUN_LATER.match(text, end)
    return PersonEvidence.BEFORE_PRONOUN if has_pronoun else PersonEvidence.SUBJECT


def is_in_latin_text(text: str, start: int, end: int) -> bool:
    """Return whether `text[start:end]`, or a word next to it, has Latin letters."""
    return bool(
        re.search("[A-Za-z]", text[start:end])
        or re.match("[',]? ?[a-z]", text[end : end + 3])
        or _LATIN_BEFORE.search(text, max(start - 8, 0), start)
    )


def is_question(text: str, end: int) -> bool:
    """Return whether the sentence that continues at offset `end` of `text` ends with "?"."""
    return _QUESTION.match(text, end) is not None


def is_date(text: str, start: int, end: int) -> bool:
    """Return whether the month name at `text[start:end]` is part of a date."""
    date_prefix = _DATE_BEFORE.search(text, max(start - 8, 0), start)
    return bool(date_prefix or _DATE_AFTER.match(text, end))
