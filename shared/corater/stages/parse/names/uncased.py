"""Detection of names without a capital, where the writer introduces them: "my friend aisha"."""

import re
from collections.abc import Callable, Iterator

from corater.stages.parse.names import context
from corater.stages.parse.names.context import NameSpan, PersonEvidence
from corater.stages.parse.names.word_kinds import WORD_KINDS, WORD_LISTS, WordKind
from corater.text import lexicon

_WORD = r"(?![A-Z])[^\W\d_]++(?:(?:-|'(?![st]\b))[^\W\d_]++)*+(?!\w|'t)"
_CUES = (
    re.compile(rf"y (?<=\b[Mm]y )(?:[a-z]+ )?{context.RELATION} ({_WORD})"),
    re.compile(rf"name(?:d| is) ({_WORD})"),
    re.compile(rf"r(?:(?<=\b[MmDd]r)|s(?<=\b[Mm]rs))\.? ({_WORD})"),
)
"""Each pattern starts with a literal, to which `re` can skip quickly, and then looks behind."""
_NEXT_WORD = re.compile(rf" (?:{context.PARTICLE} ){{0,2}}({_WORD})")
_ANY_WORD = re.compile(rf"(?<![\w@]){_WORD}")


def find_uncased_names(
    text: str, is_topic_word: Callable[[str], bool], *, is_cased: bool
) -> Iterator[NameSpan]:
    """Yield every mention of each lower-case name that the writer introduces.

    Args:
        text: The normalized essay.
        is_topic_word: Whether a word belongs to the topic, and so is not to be masked.
        is_cased: Whether capitals indicate names in this text. If false, case is ignored.
    """
    if not is_cased:
        text = text.lower()  # after normalization, lowering never changes the offsets
    name_words = set()
    for cue in (cue for pattern in _CUES for cue in pattern.finditer(text)):
        word, end = cue[1], cue.end()
        evidence = context.classify_following_text(text, end)
        next_word = _NEXT_WORD.match(text, end)
        # This rejects a misspelled verb, as in "my friend dosent care".
        is_name_position = (
            evidence >= PersonEvidence.SUBJECT
            or not next_word
            or lexicon.is_name(word)
            or WORD_KINDS[next_word[1]] is WordKind.NAME
        )
        if is_name_position and _is_name(word, evidence) and not is_topic_word(word):
            name_words.add(word)
            while (next_word := _NEXT_WORD.match(text, end)) and _is_name(
                next_word[1], PersonEvidence.NONE
            ):
                name_words.add(next_word[1])
                end = next_word.end()
    if not name_words:
        return
    end = 0
    for match in _ANY_WORD.finditer(text):
        if match[0] in name_words and match.start() >= end and _is_used_as_name(text, match):
            end = match.end()
            while (next_word := _NEXT_WORD.match(text, end)) and next_word[1] in name_words:
                end = next_word.end()
            yield NameSpan(match.start(), end, (match[0],), is_personal=True)


def _is_name(word: str, evidence: PersonEvidence) -> bool:
    if WORD_KINDS[word] is not WordKind.NAME:
        is_ambiguous = WORD_KINDS[word] in (WordKind.EITHER, WordKind.UNKNOWN)
        is_common = (
            word in WORD_LISTS.verb or word in WORD_LISTS.relation or word in WORD_LISTS.opener
        )
        return is_ambiguous and not is_common and evidence >= PersonEvidence.SUBJECT
    is_verb_like = len(word) > 6 and word.endswith(("ed", "ing"))
    return not is_verb_like or lexicon.is_name(word)


def _is_used_as_name(text: str, match: re.Match[str]) -> bool:
    """Return whether `match` is used as a name. An ambiguous word ("hope") must be a subject."""
    if WORD_KINDS[match[0]] is not WordKind.EITHER:
        return True
    return context.classify_following_text(text, match.end()) >= PersonEvidence.SUBJECT
