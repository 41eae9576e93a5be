"""Rules that decide whether a candidate, a sequence of capitalized words, is a name."""

from typing import NamedTuple

from corater.stages.parse.names import context
from corater.stages.parse.names.context import NameSpan, PersonEvidence
from corater.stages.parse.names.word_kinds import NAME_KINDS, WORD_LISTS, WordKind

MIN_LONE_TOPIC_FRACTION = 0.03
"""A word in less than this fraction of the training essays is topical only within a phrase."""
_MIN_PHRASE_TOPIC_FRACTION = 1e-9
"""Within a phrase, any word of the topic vocabulary is topical."""
_MIN_CORE_TOPIC_FRACTION = 0.4
"""A name in at least this fraction of the training essays is topical even when introduced."""

_ORDINARY_KINDS = (WordKind.WORD, WordKind.MISSPELLING)
NON_NAME_KINDS = (WordKind.FUNCTION, WordKind.TITLE, WordKind.IMPERSONAL)
"""A word of these kinds usually splits a run into separate candidates."""


class WordProfile(NamedTuple):
    """The properties of a word that do not depend on its context."""

    lower: str
    """The word in lower case and American spelling."""
    kind: WordKind
    is_unlikely_name: bool
    """Whether this is a dictionary word that is a name only with a cue such as "my friend"."""
    is_in_prompt: bool
    """Whether the prompt's question, passage or model answer contains the word."""
    is_prompt_term: bool
    """Whether the prompt uses the word in the same sense, which is uncertain for "hope"."""
    is_prompt_name: bool
    """Whether the prompt uses the word as a name."""
    essay_fraction: float
    """The fraction of the training essays that use the word, or 0 if it is not a topic word."""


class NameToken(NamedTuple):
    """One word of a candidate, at `text[start:end]`."""

    start: int
    end: int
    word: WordProfile


def is_initial(text: str, token: NameToken) -> bool:
    """Return whether `token` is a single letter that a period follows in `text`."""
    return token.end - token.start == 1 and text.startswith(".", token.end)


def can_be_in_name(text: str, token: NameToken, *, follows_name: bool, precedes_name: bool) -> bool:
    """Return whether a word of a capitalized run can be part of a name.

    Args:
        text: The normalized essay.
        token: The word to test.
        follows_name: Whether the previous word of the run can be part of a name.
        precedes_name: Whether the next word of the run, other than initials, can be a name.
    """
    word = token.word
    if word.lower in ("jr", "sr", "i") or word.kind is WordKind.TITLE:
        return False
    if word.kind not in NON_NAME_KINDS:
        return word.lower not in WORD_LISTS.month or not context.is_date(
            text, token.start, token.end
        )
    if is_initial(text, token):
        return precedes_name
    starts_sentence = context.is_sentence_start(text, token.start)
    if word.lower in WORD_LISTS.syllable:  # "Minh Do", "An Nguyen", but not "So Minh left"
        if not starts_sentence and (follows_name or precedes_name):
            return True
        if starts_sentence:
            return precedes_name and word.lower in ("an", "he")
    elif word.kind is WordKind.FUNCTION or starts_sentence:
        return False
    elif follows_name:  # "Mark French"
        return word.lower in WORD_LISTS.impersonal
    previous_word = context.find_previous_word(text, token.start)
    if previous_word == "" or text[token.start - 2] == ",":
        return False
    return previous_word == "dr" or context.is_after_relation(text, token.start, previous_word)


def is_topic_phrase(words: list[WordProfile]) -> bool:
    """Return whether some of `words` belong to the topic, and none of the rest can be a name."""
    min_fraction = MIN_LONE_TOPIC_FRACTION if len(words) == 1 else _MIN_PHRASE_TOPIC_FRACTION
    other_words = [
        word for word in words if not (word.is_prompt_term or word.essay_fraction >= min_fraction)
    ]
    return len(other_words) < len(words) and all(
        word.kind not in NAME_KINDS for word in other_words
    )


def match_name(text: str, tokens: list[NameToken]) -> NameSpan | None:
    """Return the name in `tokens`, if their words and their context in `text` show it to be one."""
    starts_sentence = context.is_sentence_start(text, tokens[0].start)
    if starts_sentence and len(tokens) > 1 and _is_sentence_opener(text, tokens[0]):
        tokens, starts_sentence = tokens[1:], False
    words, start, end = [token.word for token in tokens], tokens[0].start, tokens[-1].end
    is_ordinary = all(word.kind in _ORDINARY_KINDS or _is_single_letter(word) for word in words)
    is_unlikely = words[-1].is_unlikely_name
    if starts_sentence and is_ordinary and (is_unlikely or words[0].lower in WORD_LISTS.relation):
        return None

    previous_word = "" if starts_sentence else context.find_previous_word(text, start)
    is_introduced = context.is_introduced(text, start, end, previous_word)
    if is_topic_phrase(words):
        # An acquaintance may share a name with something in the topic.
        can_be_person = previous_word in WORD_LISTS.title or not is_ordinary
        is_name = is_introduced and can_be_person and not any(map(_is_core_topic_word, words))
        return _build_name(tokens, is_personal=True) if is_name else None
    if is_introduced or context.is_after_title(text, start, previous_word):
        return _build_name(tokens, is_personal=is_introduced)

    if starts_sentence and len(tokens) == 1:
        evidence = context.classify_following_text(text, end)
        has_enough_evidence = evidence >= _get_required_evidence(words[0])
        is_name = has_enough_evidence and not _is_question_modal(text, tokens[0], evidence)
    elif is_ordinary:
        is_name = (
            not is_unlikely
            and previous_word not in WORD_LISTS.determiner
            and _is_name_position(text, end, previous_word)
        )
    else:
        is_name = True
    return _build_name(tokens) if is_name else None


def match_known_name(
    text: str, tokens: list[NameToken], name_words: set[str], personal_words: set[str]
) -> NameSpan | None:
    """Return the name in a candidate whose words are a name elsewhere in the essay.

    Args:
        text: The normalized essay.
        tokens: A candidate that `match_name` did not accept.
        name_words: The lower-case words of the names that `match_name` found in the essay.
        personal_words: The subset of `name_words` that the writer introduces as acquaintances. A
            candidate with a strongly topical word is a name only if all its words are in this set.
    """
    starts_sentence = len(tokens) > 1 and context.is_sentence_start(text, tokens[0].start)
    if starts_sentence and _is_sentence_opener(text, tokens[0]):
        tokens, starts_sentence = tokens[1:], False
    words = [token.word for token in tokens]
    if starts_sentence and words[0].kind is WordKind.WORD:
        del words[0]
    known_words = personal_words if any(map(_is_strongly_topical, words)) else name_words
    if not all(word.lower in known_words for word in words):
        return None
    if (
        len(tokens) == 1
        and words[0].kind is not WordKind.NAME
        and context.is_sentence_start(text, tokens[0].start)
    ):
        evidence = context.classify_following_text(text, tokens[0].end)
        if evidence is PersonEvidence.NONE or _is_question_modal(text, tokens[0], evidence):
            return None
    return _build_name(tokens)


def _build_name(tokens: list[NameToken], *, is_personal: bool = False) -> NameSpan:
    words = tuple(token.word.lower for token in tokens)
    return NameSpan(tokens[0].start, tokens[-1].end, words, is_personal)


def _is_single_letter(word: WordProfile) -> bool:
    return len(word.lower) == 1 and word.kind is WordKind.IMPERSONAL


def _is_name_position(text: str, end: int, previous_word: str) -> bool:
    """Return whether capitalized ordinary words are where a person's name would be."""
    if previous_word in WORD_LISTS.before_person or previous_word in WORD_LISTS.leading_particle:
        return True
    if previous_word in WORD_LISTS.before_final_name and text[end : end + 1] in ".,?!":
        return True
    return context.classify_following_text(text, end) >= PersonEvidence.SUBJECT


def _is_strongly_topical(word: WordProfile) -> bool:
    return word.is_prompt_term or word.essay_fraction >= _MIN_CORE_TOPIC_FRACTION


def _is_core_topic_word(word: WordProfile) -> bool:
    """Return whether a word is topical even when introduced. "Park" in "Mr. Park" is not."""
    return word.is_prompt_name or (_is_strongly_topical(word) and word.kind is not WordKind.EITHER)


def _get_required_evidence(word: WordProfile) -> PersonEvidence:
    """Return the evidence that a single word at the start of a sentence needs to be a name."""
    if word.kind is WordKind.NAME:
        return PersonEvidence.POSSIBLE
    if word.kind in NAME_KINDS and word.lower not in WORD_LISTS.opener and not word.is_in_prompt:
        return PersonEvidence.SUBJECT
    return PersonEvidence.PERSON if word.kind is WordKind.WORD else PersonEvidence.BEFORE_PRONOUN


def _is_question_modal(text: str, token: NameToken, evidence: PersonEvidence) -> bool:
    """Return whether the word is a modal verb that starts a question: "Will students learn?"."""
    is_modal = token.word.lower in ("will", "may")
    return is_modal and evidence < PersonEvidence.SUBJECT and context.is_question(text, token.end)


def _is_sentence_opener(text: str, token: NameToken) -> bool:
    """Return whether a sentence's first word is separate from the name that follows it."""
    word = token.word
    if word.kind is WordKind.WORD:
        return word.is_unlikely_name or word.lower in WORD_LISTS.relation
    return word.lower in ("will", "may") and context.is_question(text, token.end)
