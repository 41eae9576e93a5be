"""`Document`: an essay, tokenized once for scoring, referrals, explanations and feedback."""

from dataclasses import dataclass, field
from typing import NamedTuple

from corater.schema.record import Ints
from corater.schema.source_text import SourceText, SpanKind


class TokenizedText(NamedTuple):
    """A text's tokens and their boundaries, before tagging."""

    words: list[str]
    spaces: str
    """For each token, `1` if whitespace follows it, else `0`."""
    sentences: list[int]
    """The index of each sentence's first token."""
    paragraphs: list[int]
    """The index of each paragraph's first sentence."""


class TextSpan(NamedTuple):
    """The characters `Document.text[start:end]`, which are not scored as they stand."""

    kind: SpanKind
    start: int
    end: int


@dataclass(frozen=True, repr=False)
class Document:
    """What the student wrote, with the offsets of its tokens. `corater.text` builds it."""

    source: SourceText
    """The text without markup, and its hidden, deleted and other excluded spans."""
    text: str
    """The visible text, normalized, with a blank line between paragraphs."""
    tokens: TokenizedText
    """The tokens to score: those of `text` outside boilerplate, with each name as one mask."""
    token_starts: Ints = field(compare=False)
    """The offset in `text` of each token's first character."""
    token_ends: Ints = field(compare=False)
    """The offset in `text` after each token's last character."""
    spans: tuple[TextSpan, ...] = ()
    """The boilerplate and the names in `text`, in text order."""

    def get_character_span(self, start: int, end: int) -> tuple[int, int]:
        """Return the offsets in `text` of the tokens from `start` up to `end`."""
        return int(self.token_starts[start]), int(self.token_ends[end - 1])

    def get_written_words(self) -> list[str]:
        """Return each token as the student wrote it."""
        spans = map(slice, self.token_starts.tolist(), self.token_ends.tolist(), strict=True)
        return list(map(self.text.__getitem__, spans))
