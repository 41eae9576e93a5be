"""The words that belong to a prompt's topic, and so are not masked as names when capitalized."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Self

from pydantic import Field

from corater.numerics.hashing import hash_word
from corater.numerics.token_batch import hash_stems
from corater.schema.record import Record
from corater.text.inflection import to_base_form


class TopicVocabulary(Record):
    """The topic words of the training essays and of each prompt's texts, stored as hashes."""

    essay_fractions: dict[int, float] = Field(default={}, alias="shares")
    """For each topic word or lemma, the fraction of the training essays that use it."""
    prompt_words: dict[str, tuple[int, ...]] = Field(default={}, alias="given")
    """For each prompt, the lower-case words of its question, passage and model answer. Words that
    the prompt uses as names are also present capitalized."""
    prompt_stems: dict[str, tuple[int, ...]] = Field(default={}, alias="given_stems")
    """The word stems of each prompt that lacks `prompt_words`. Only a migration sets this."""

    @classmethod
    def from_fractions(cls, essay_fractions: Mapping[str, float]) -> Self:
        """Build a vocabulary from `essay_fractions`: the fraction of essays that use each word."""
        return cls(
            essay_fractions={
                hash_word(word): round(fraction, 3) for word, fraction in essay_fractions.items()
            }
        )

    @property
    def preserves_spelling(self) -> bool:
        """Whether the model learned its words as written, and not in American spelling.

        That is true of exactly the models that have `prompt_stems`.
        """
        return bool(self.prompt_stems)

    def with_prompt_words(self, words_by_prompt: Mapping[str, Iterable[str]]) -> TopicVocabulary:
        """Return a copy that also has the words of each prompt in `words_by_prompt`."""
        hashes_by_prompt = {
            prompt: tuple(sorted(set(map(hash_word, words))))
            for prompt, words in words_by_prompt.items()
        }
        return TopicVocabulary(
            essay_fractions=self.essay_fractions,
            prompt_words=self.prompt_words | hashes_by_prompt,
            prompt_stems=self.prompt_stems,
        )

    def get_essay_fraction(self, word: str) -> float:
        """Return the fraction of essays that use `word`, or else its singular, or 0."""
        return self.essay_fractions.get(hash_word(word)) or self.essay_fractions.get(
            hash_word(word.removesuffix("s")), 0.0
        )

    def has_form(self, word: str) -> bool:
        """Return whether `word` is a topic word, with or without its inflectional suffix."""
        return any(hash_word(form) in self.essay_fractions for form in (word, to_base_form(word)))

    def is_prompt_word(self, word: str, prompt: str) -> bool:
        """Return whether `word` occurs in the texts of `prompt`."""
        return hash_word(word) in self.prompt_words.get(prompt, ())

    def has_prompt_stem(self, word: str, prompt: str) -> bool:
        """Return whether the stem of `word` is in the `prompt_stems` of `prompt`."""
        if not (stem_hashes := self._stem_sets.get(prompt)):
            return False
        return not stem_hashes.isdisjoint(hash_stems(word.encode()).tolist())

    @cached_property
    def _stem_sets(self) -> dict[str, frozenset[int]]:
        return {prompt: frozenset(stems) for prompt, stems in self.prompt_stems.items()}
