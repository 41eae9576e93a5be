"""Text normalization: one canonical form, however a text was typed, encoded or obfuscated."""

from corater.text.homoglyphs import replace_homoglyphs
from corater.text.line_unwrapping import join_paragraphs
from corater.text.markup import read_markup


def normalize_text(text: str) -> str:
    r"""Convert `text` to plain text, with single spaces and one blank line between paragraphs.

    >>> normalize_text("<p>It\u2019s \uff41 c\u0430t.</p><p>A&nbsp;d\u200bog.</p>")
    "It's a cat.\n\nA dog."
    """
    return join_paragraphs(split_normalized_lines(text))


def split_normalized_lines(text: str) -> list[str]:
    """Return the physical lines of `text`, with normalized characters and without markup."""
    return split_lines(read_markup(text))


def split_lines(text: str) -> list[str]:
    """Return the physical lines of `text`, a result of `read_markup`, without homoglyphs."""
    if not text.isascii():
        text = replace_homoglyphs(text)
    return [line.rstrip() for line in text.split("\n")]
