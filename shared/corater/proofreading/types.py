"""The proofreader's view of an essay, and its record of one error."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from corater.schema.document import Document
from corater.schema.payload import Tokens


@dataclass(frozen=True)
class ProofreadText:
    """An essay's scored tokens, aligned with the text that the student wrote."""

    document: Document
    tokens: Tokens

    @cached_property
    def words(self) -> list[str]:
        """Each token as the student wrote it."""
        return self.document.get_written_words()

    @cached_property
    def scored_words(self) -> list[str]:
        """Each token as it is scored: with names masked, and in American spelling."""
        return self.tokens.words.split()

    @cached_property
    def sentence_starts(self) -> frozenset[int]:
        """The index of each sentence's first token."""
        return frozenset(self.tokens.sentences)

    def get_character_span(self, start: int, end: int) -> tuple[int, int]:
        """Return the offsets in the student's text of the tokens from `start` up to `end`."""
        return self.document.get_character_span(start, end)

    def is_clitic(self, index: int) -> bool:
        """Return whether there is a token at `index` that continues a word, as "n't" does."""
        if not 0 < index < len(self.words) or self.tokens.spaces[index - 1] == "1":
            return False
        return self.words[index - 1].isalpha() and self.words[index].replace("'", "").isalpha()


class Finding(NamedTuple):
    """An error in the tokens from `start` up to `end`."""

    start: int
    end: int
    kind: str
    """The name of a table in `data/kinds.toml`."""
    correction: str | None = None
    is_certain: bool = True
    message_key: str = "message"
    """The message's key in the `kind` table. If the table lacks the key, `message` is used."""


def match_case(word: str, correction: str) -> str:
    """Return `correction` with the capitalization of `word`.

    >>> match_case("Thier", "their"), match_case("THIER", "their"), match_case("i", "I")
    ('Their', 'THEIR', 'I')
    """
    if word.isupper() and len(word) > 1:
        return correction.upper()
    return correction[:1].upper() + correction[1:] if word[:1].isupper() else correction
