"""Normalization of contractions, slang and misspellings to the words of the patterns."""

import re
from collections.abc import Collection, Mapping

from corater.referrals.welfare.patterns import TokenForms
from corater.text.lexicon import is_word
from corater.text.spelling import TypoIndex

_MIN_DELETION_LENGTH = 4
"""A shorter typed word is corrected only by inserting a letter."""
_CORRECTABLE_PATTERN = re.compile(r"[a-z]\w{1,14}[a-z]")
"""3 to 16 characters, starting and ending with a letter."""
_MIN_PHONETIC_LENGTH = 6
"""A word of at least this many letters is also matched by its phonetic key."""


class TokenNormalizer:
    """Maps a typed word to tokens that the patterns can match."""

    def __init__(
        self,
        pattern_words: set[str],
        replacements: Mapping[str, Collection[str]],
        confusions: Mapping[str, Collection[str]],
    ) -> None:
        """Index the patterns' words for spelling correction.

        Args:
            pattern_words: The words to which misspellings are corrected.
            replacements: Maps a typed word to the sequence of words that replaces it.
            confusions: Maps a typed word to other words that it is often typed for.
        """
        self.words, self._replacements, self._confusions = pattern_words, replacements, confusions
        self._typo_index = TypoIndex(pattern_words)

    def __call__(self, typed_word: bytes) -> tuple[TokenForms, ...]:
        """Return the tokens of `typed_word`."""
        word = typed_word.decode()
        if word in self._replacements:
            return tuple(frozenset([replacement]) for replacement in self._replacements[word])
        alternatives = self._confusions.get(word) or (
            () if word in self.words else self._find_corrections(word)
        )
        return (frozenset([word, *alternatives]),)

    def _find_corrections(self, word: str) -> set[str]:
        """Return the pattern words that a non-dictionary word is one typo from, or sounds like."""
        if word.endswith("in") and word + "g" in self.words:  # a dropped "g", as in "hurtin"
            return {word + "g"}
        if is_word(word) or not _CORRECTABLE_PATTERN.fullmatch(word):
            return set()
        corrections = {
            candidate
            for candidate in self._typo_index.find_similar(word)
            if candidate[0] == word[0]
            and (len(word) >= _MIN_DELETION_LENGTH or len(candidate) > len(word))
        }
        if corrections or len(word) < _MIN_PHONETIC_LENGTH:
            return corrections
        homophones = self._typo_index.find_homophones(word)
        return {candidate for candidate in homophones if len(candidate) >= _MIN_PHONETIC_LENGTH}
