"""Spelling: British variants, and the words of which a non-word may be a misspelling."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from itertools import chain, groupby

from corater.text.lexicon import get_zipf, load_american_spellings

_MIN_VARIANT_ZIPF = 2.0
"""A rarer British spelling is not a model's topic word in practice."""
_SOFT_C_PATTERN = re.compile("c(?=[eiy])")
_PHONETIC_TABLE = str.maketrans("cqz", "kks", "aeiouyw")
"""Maps "c" and "q" to "k" and "z" to "s", and deletes vowels and semivowels."""


def to_american_spelling(word: str) -> str:
    """Return the American spelling of the lower-case `word`. A misspelling is left unchanged."""
    return load_american_spellings().get(word, word)


def respell_token(token: str, spelling: Callable[[str], str] = to_american_spelling) -> str:
    """Convert `token` with `spelling`, which maps lower-case words, and preserve its case.

    "Mr", "Mrs" and "Dr" gain the period that American usage gives them.
    """
    lower_token = token.lower()
    if lower_token in ("mr", "mrs", "dr") and token.istitle():
        return f"{token}."
    if not (token.isascii() and token.isalpha()):
        return token
    replacement = spelling(lower_token)
    if replacement == lower_token:
        return token
    if token.isupper():
        return replacement.upper()
    return replacement.title() if token[0].isupper() else replacement


def find_british_spellings(is_used: Callable[[str], bool]) -> dict[str, str]:
    """Map American to British spellings, where `is_used` accepts only the British spelling."""
    return {
        american_word: british_word
        for british_word, american_word in load_american_spellings().items()
        if get_zipf(british_word) >= _MIN_VARIANT_ZIPF
        and is_used(british_word)
        and not is_used(american_word)
    }


class TypoIndex:
    """Finds which of `words` a typed word resembles, without scanning them."""

    def __init__(self, words: Iterable[str]) -> None:
        self._words_by_length: dict[int, list[str]] = defaultdict(list)
        for word in words:
            self._words_by_length[len(word)].append(word)
        self._max_length = max(self._words_by_length, default=0)
        # Each length is indexed on first use, which keeps a short run's start-up low.
        self._get_words_by_deletion = cache(self._index_deletions)

    def find_similar(self, typed_word: str) -> set[str]:
        """Return the words that equal `typed_word` after at most one deletion from each.

        This is SymSpell's symmetric delete algorithm.
        """
        if len(typed_word) > self._max_length + 1:
            return set()
        return {
            word
            for key in _list_deletions(typed_word)
            for word in self._get_words_by_deletion(len(key)).get(key, ())
        }

    def find_within_one_edit(self, typed_word: str) -> set[str]:
        """Return the words within one typo of `typed_word`.

        A typo is an insertion, a deletion, a substitution or a transposition of adjacent letters.
        """
        return {
            word
            for word in self.find_similar(typed_word)
            if len(word) != len(typed_word) or _is_substituted_or_transposed(word, typed_word)
        }

    def find_homophones(self, typed_word: str) -> set[str]:
        """Return the words that have the phonetic key of `typed_word`."""
        return set(self._words_by_phonetic_key.get(to_phonetic_key(typed_word), ()))

    def _index_deletions(self, length: int) -> dict[str, tuple[str, ...]]:
        """Index the words by the strings of `length` letters that at most one deletion leaves."""
        index: dict[str, tuple[str, ...]] = {
            word: (word,) for word in self._words_by_length.get(length, ())
        }
        for word in self._words_by_length.get(length + 1, ()):
            for key in _list_deletions(word)[:-1]:
                index[key] = (*index.get(key, ()), word)
        return index

    @cached_property
    def _words_by_phonetic_key(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for word in chain(*self._words_by_length.values()):
            index[to_phonetic_key(word)].append(word)
        return index


def to_phonetic_key(word: str) -> str:
    """Return the consonant sounds of `word`, without repeats, after any initial vowel."""
    spelling = _SOFT_C_PATTERN.sub("s", word).replace("ph", "f").replace("gh", "")
    initial = spelling[:1].translate(_PHONETIC_TABLE) or spelling[:1]
    sounds = initial + spelling[1:].translate(_PHONETIC_TABLE)
    return "".join([sound for sound, _ in groupby(sounds)])


def _list_deletions(word: str) -> list[str]:
    """Return `word` with each one of its letters deleted, and then `word` itself."""
    return [word[:index] + word[index + 1 :] for index in range(len(word) + 1)]


def _is_substituted_or_transposed(first: str, second: str) -> bool:
    """Compare two words of equal length."""
    indices = [index for index, letter in enumerate(first) if letter != second[index]]
    return len(indices) < 2 or (
        indices == [indices[0], indices[0] + 1]
        and first[indices[0] : indices[1] + 1] == second[indices[1]] + second[indices[0]]
    )
