"""The name finder: it finds the runs of capitalized words in a text, and selects the names."""

import re
from collections.abc import Iterator

from corater.numerics.cache import BoundedCache
from corater.stages.parse.names import context
from corater.stages.parse.names.context import NameSpan
from corater.stages.parse.names.rules import (
    MIN_LONE_TOPIC_FRACTION,
    NON_NAME_KINDS,
    NameToken,
    WordProfile,
    can_be_in_name,
    is_initial,
    is_topic_phrase,
    match_known_name,
    match_name,
)
from corater.stages.parse.names.uncased import find_uncased_names
from corater.stages.parse.names.word_kinds import WORD_KINDS, WORD_LISTS, WordKind, is_unlikely_name
from corater.stages.parse.topic_vocabulary import TopicVocabulary
from corater.text.spelling import to_american_spelling
from corater.text.tokenizer import LETTER

_MAX_NAME_WORDS = 7
"""A longer run is a title, or text in Title Case."""
_MAX_CAPITALIZED_FRACTION = 0.5
"""If over this fraction of a text is in capitalized runs, capitals do not indicate names."""
_MIN_TEXT_LENGTH = 150
"""The minimum denominator of that fraction, since a few names could fill half of a short text."""
_MAX_CACHE_SIZE = 5000
_WORD_TAIL = rf"(?:[a-zA-Z]++|{LETTER})*+(?:(?:-|'(?!(?i:s|t|d|m|ll|re|ve)\b))(?!\d){LETTER}++)*+"
"""The rest of a word, including hyphens and apostrophes but not a clitic such as "'s"."""
_CAPITAL = r"[^\W\d_a-z]"
_OPENER = "(?<=T)h(?:e[ny]?|is|at|ere|ese)|(?<=I)[tfn]?|(?<=W)(?:e|hen)|(?<=B)ut|(?<=A)"
"""The most common sentence openers, after their capital. Skipping them in the pattern is fast."""
_CAPITALIZED_RUN = re.compile(
    rf"[A-Z\xc0-\U0010ffff](?<![\w@].)(?<={_CAPITAL})(?!(?:{_OPENER}) [a-z]{{3}}){_WORD_TAIL}"
    rf"(?:(?:(?<=\b[A-Z])\. ?| (?:{context.PARTICLE}[ -]){{0,2}}){_CAPITAL}{_WORD_TAIL})*+"
)
"""Consecutive capitalized words, which initials or particles such as "van" may join."""
_CAPITALIZED_WORD = re.compile(
    rf"(?<![\w']){_CAPITAL}{_WORD_TAIL}|(?<=\b[dl]'){_CAPITAL}{_WORD_TAIL}"
)
_NAME_PREFIX = re.compile(
    rf"\b(?:(?:{'|'.join(sorted(WORD_LISTS.leading_particle))})[ -](?:{context.PARTICLE} )?"
    r"|[dl]'|St\.? )\Z"
)
_NAME_SUFFIX = re.compile(
    r",? (?:Jr|Sr)\b(?:\.(?=,| [a-z]|'s))?| I[IV]I?\b| [A-HJ-Z]\.(?=,| [a-z]|'s)"
    r"|(?:(?<= Inc| Ltd)|(?<= Corp)|(?<= Co))\.(?=,| [a-z]|'s)"
)
_NON_WORD_CONTINUATION = re.compile(r"_|'t\b|\.(?:com|org|edu|gov|net)\b|@[a-z]")
"""What follows a word in an identifier, a contraction, a URL or an email address."""
_PLACEHOLDER = re.compile(r"\b[A-Z][A-Za-z]{1,20}(?:_[A-Z][A-Za-z]{1,20}){1,3}\b")
"""An anonymization placeholder, such as "Generic_Name"."""
_ACRONYM = re.compile(r"\d|^[^a-z]+$|^[A-Z]{2,}s$")
_MAX_UNCASED_NAME_LENGTH = 10


class NameFinder:
    """Finds the names in essays, other than those that belong to the topic.

    Args:
        topic_vocabulary: The words that are content even when they are capitalized.
        prompt: The name of the prompt that the essays answer.
    """

    def __init__(self, topic_vocabulary: TopicVocabulary, prompt: str) -> None:
        self._topic_vocabulary, self._prompt = topic_vocabulary, prompt
        self._profiles = BoundedCache(self._profile_word, _MAX_CACHE_SIZE)
        self._needs_cue = BoundedCache(self._requires_cue, _MAX_CACHE_SIZE)

    def __call__(self, text: str) -> list[NameSpan]:
        """Return the names in the normalized `text`, in order."""
        runs = list(_CAPITALIZED_RUN.finditer(text))
        capitalized_length = len("".join([run[0] for run in runs]))
        if capitalized_length > _MAX_CAPITALIZED_FRACTION * max(len(text), _MIN_TEXT_LENGTH):
            runs = []

        # First pass: classify each candidate by its words and its local context.
        names: list[NameSpan] = []
        undecided_candidates: list[list[NameToken]] = []
        skipped_runs: list[re.Match[str]] = []
        for run in runs:
            # Two cached lookups reject most runs without applying any rule.
            if self._needs_cue[run[0]] and not context.has_name_cue(text, *run.span()):
                skipped_runs.append(run)
                continue
            for candidate in self._split_into_candidates(text, *run.span()):
                if name := match_name(text, candidate):
                    names.append(name)
                else:
                    undecided_candidates.append(candidate)

        # Second pass: other mentions of the names from the first pass.
        if names:
            name_words = {word for name in names for word in name.words}
            personal_words = {word for name in names if name.is_personal for word in name.words}
            for run in skipped_runs:
                if not name_words.isdisjoint(run[0].lower().split()):
                    undecided_candidates += self._split_into_candidates(text, *run.span())
            for candidate in undecided_candidates:
                if name := match_known_name(text, candidate, name_words, personal_words):
                    names.append(name)

        names = [_extend_name(text, name) for name in names]
        names += find_uncased_names(text, self._is_topic_word, is_cased=bool(runs))
        if "_" in text:
            names += [NameSpan(*match.span(), ()) for match in _PLACEHOLDER.finditer(text)]
        return _merge_names(text, names)

    def _profile_word(self, word: str) -> WordProfile:
        vocabulary, lower_word = self._topic_vocabulary, word.lower()
        kind = WORD_KINDS[lower_word]
        if not word.isascii():
            # A script without capitals may also lack spaces, so a long "word" may be a phrase.
            is_phrase = word == lower_word and len(word) > _MAX_UNCASED_NAME_LENGTH
            is_single_capital = len(word) == 1 and word != lower_word
            is_foreign_word = word[0].islower() or is_phrase or is_single_capital
            kind = WordKind.FUNCTION if is_foreign_word else WordKind.NAME
        elif kind is not WordKind.FUNCTION and _ACRONYM.search(word):
            kind = WordKind.IMPERSONAL
        # The tokenizer splits "Mars-like" and "Mercedes-Benz", so their parts are looked up.
        parts = [
            to_american_spelling(part.lower()) for part in word.split("-") if not part.islower()
        ]
        parts = parts or [lower_word]
        essay_fraction = min(
            max(map(vocabulary.get_essay_fraction, (part, lower_word))) for part in parts
        )
        is_in_prompt = kind not in NON_NAME_KINDS and all(map(self._is_in_prompt, parts))
        is_prompt_name = all(
            vocabulary.is_prompt_word(part.title(), self._prompt) for part in parts
        )
        is_unambiguous = essay_fraction > 0 or kind is not WordKind.EITHER
        return WordProfile(
            lower=to_american_spelling(lower_word),
            kind=kind,
            is_unlikely_name=kind is WordKind.WORD and is_unlikely_name(lower_word),
            is_in_prompt=is_in_prompt,
            is_prompt_term=is_prompt_name or (is_in_prompt and is_unambiguous),
            is_prompt_name=is_prompt_name,
            essay_fraction=essay_fraction,
        )

    def _requires_cue(self, run: str) -> bool:
        """Return whether `run` needs a cue to be a name in any position, as most runs do."""
        words = [self._profiles[word] for word in _CAPITALIZED_WORD.findall(run)]
        if len(words) != 1:
            return all(
                word.essay_fraction >= MIN_LONE_TOPIC_FRACTION and word.kind not in NON_NAME_KINDS
                for word in words
            )
        (word,) = words
        return word.kind in NON_NAME_KINDS or word.is_unlikely_name or is_topic_phrase(words)

    def _is_in_prompt(self, word: str) -> bool:
        vocabulary, prompt = self._topic_vocabulary, self._prompt
        return vocabulary.is_prompt_word(word, prompt) or vocabulary.has_prompt_stem(word, prompt)

    def _is_topic_word(self, word: str) -> bool:
        return is_topic_phrase([self._profiles[word]])

    def _split_into_candidates(self, text: str, start: int, end: int) -> Iterator[list[NameToken]]:
        """Yield the sequences of tokens in a run that could each be one name."""
        run = text[start:end]
        if run.isalpha():  # a single word needs no search
            tokens = [NameToken(start, end, self._profiles[run])]
        else:
            tokens = [
                NameToken(*match.span(), self._profiles[match[0]])
                for match in _CAPITALIZED_WORD.finditer(text, start, end)
            ]
        if _NON_WORD_CONTINUATION.match(text, end):
            del tokens[-1:]
        if len(tokens) > _MAX_NAME_WORDS + 1 or not (
            run.isascii() or context.is_in_latin_text(text, start, end)
        ):
            return
        candidate: list[NameToken] = []
        for index, token in enumerate(tokens):
            next_words = [
                next_token.word
                for next_token in tokens[index + 1 :]
                if not is_initial(text, next_token)
            ]
            precedes_name = bool(next_words) and next_words[0].kind not in NON_NAME_KINDS
            if can_be_in_name(
                text, token, follows_name=bool(candidate), precedes_name=precedes_name
            ):
                candidate.append(token)
            elif candidate:
                yield candidate
                candidate = []
        if candidate:
            yield candidate


def _extend_name(text: str, name: NameSpan) -> NameSpan:
    """Include a particle before the name, as in "al-Farsi", and a suffix such as "Jr."."""
    prefix = _NAME_PREFIX.search(text, max(name.start - 12, 0), name.start)
    suffix = _NAME_SUFFIX.match(text, name.end)
    return name._replace(
        start=prefix.start() if prefix else name.start,
        end=suffix.end() if suffix else name.end,
    )


def _merge_names(text: str, names: list[NameSpan]) -> list[NameSpan]:
    """Sort the names, and merge those that overlap or are adjacent.

    In a comma-separated list, all the names after the first are merged too, so that listing many
    names adds no words.
    """
    merged_names: list[NameSpan] = []
    comma_count = 0
    for name in sorted(names):
        gap = text[merged_names[-1].end : name.start] if merged_names else None
        is_adjacent = gap in ("", " ")
        if gap == ", ":
            comma_count += 1
        elif not is_adjacent:
            comma_count = 0
        if is_adjacent or comma_count > 1:
            previous = merged_names.pop()
            words = (previous.words + name.words)[:_MAX_NAME_WORDS]
            is_personal = previous.is_personal or name.is_personal
            name = NameSpan(previous.start, max(previous.end, name.end), words, is_personal)
        merged_names.append(name)
    return merged_names
