"""Folds a document's words for referrals: to lower-case ASCII, without punctuation.

Stored fingerprints and the welfare classifier depend on this form.
"""

import re

from corater.schema.document import Document
from corater.schema.payload import MAX_CHARACTERS, fit_to_length_limit
from corater.schema.source_text import SourceText
from corater.text import normalize_text, split_lines, split_normalized_lines
from corater.text.characters import normalize_characters
from corater.text.document_builder import build_document, build_plain_document
from corater.text.html import unescape_entities, unwrap_edx_json
from corater.text.line_unwrapping import join_paragraphs

type SentenceWords = list[bytes]

_MAX_CHECKED_CHARACTERS = 10 * MAX_CHARACTERS
"""A longer text is truncated to this length by removing its middle."""

_DELETED_CHARACTERS = "'*"
"""Deleted from within a word, where other punctuation would split it."""
_TAG_PATTERN = re.compile(r"</?[A-Za-z][^<>]{0,200}>")
_CAPITALIZED_PATTERN = re.compile(r"[A-Z](?<=[a-z] .)[a-z]+(?=,? [a-z])")
"""A capitalized word between lower-case words. The pattern starts with the capital, for speed."""
_SENTENCE_OPENERS = frozenset(
    """Also Although And Another But Finally First For He However If In It Many Not One People She
    So Some Students That The Then There These They This We When You""".split()  # noqa: SIM905
)
"""When capitalized between lower-case words, these words indicate a missing full stop."""
_WORD_PATTERN = re.compile(rf"[0-9A-Za-z][0-9A-Za-z{_DELETED_CHARACTERS}]*")


def _build_translation_table(kept_characters: str) -> bytes:
    """Lower-case letters, keep digits and `kept_characters`, and map the rest to spaces."""
    replacements = (
        character.lower() if character.isalnum() or character in kept_characters else " "
        for character in map(chr, range(128))
    )
    return "".join(replacements).encode().ljust(256)


_WORD_TABLE = _build_translation_table("")
_LINE_TABLE = _build_translation_table(f"\n{_DELETED_CHARACTERS}")


def extract_visible_text(text: str) -> str:
    """Return the plain text that a rater sees of raw `text`, even if it is too long to score."""
    limited_text = fit_to_length_limit(text)
    return (
        strip_markup_without_parsing(text) if limited_text is None else normalize_text(limited_text)
    )


def strip_markup_without_parsing(text: str) -> str:
    """Return raw `text` as plain text, in linear time and without the HTML parser.

    Unlike `extract_visible_text`, this keeps struck-out and hidden text.
    """
    text = unwrap_edx_json(text.restore_spans() if isinstance(text, SourceText) else text)
    if len(text) > _MAX_CHECKED_CHARACTERS:
        half_limit = _MAX_CHECKED_CHARACTERS // 2
        text = f"{text[:half_limit]}\n{text[-half_limit:]}"
    plain_text = normalize_characters(unescape_entities(_TAG_PATTERN.sub(" ", text)))
    return join_paragraphs([line.rstrip() for line in plain_text.split("\n")])


def build_unparsed_document(text: str) -> Document:
    """Build the document of raw `text`, hidden parts included, without the HTML parser."""
    return build_plain_document(strip_markup_without_parsing(text))


def build_readings(document: Document) -> list[Document]:
    """Return `document`, and then a document with its excluded spans restored, if it has any."""
    if not document.source.excluded_spans:
        return [document]
    full_text = join_paragraphs(split_lines(document.source.restore_spans()))
    return [document, build_plain_document(full_text)]


def read_document(text: str) -> Document:
    """Build the document of raw `text`, even if it is too long to score."""
    limited_text = fit_to_length_limit(text)
    return build_unparsed_document(text) if limited_text is None else build_document(limited_text)


def extract_sentences(text: str) -> list[SentenceWords]:
    """Return the words of each visible sentence of raw `text`."""
    return fold_sentences(read_document(text))


def extract_spaced_words(text: str) -> bytes:
    """Return the visible words of raw `text`, in the form that `to_spaced_words` gives.

    This is faster than calling `extract_visible_text` first, since it skips paragraph detection.
    """
    limited_text = fit_to_length_limit(text)
    return to_spaced_words(
        strip_markup_without_parsing(text)
        if limited_text is None
        else " ".join(split_normalized_lines(limited_text))
    )


def to_spaced_words(plain_text: str) -> bytes:
    """Return the words of `plain_text` in lower case, without apostrophes, separated by spaces."""
    return _encode(plain_text).translate(_WORD_TABLE, _DELETED_CHARACTERS.encode())


def split_words(plain_text: str) -> list[bytes]:
    """Return the words of `plain_text` in lower case, without apostrophes."""
    return to_spaced_words(plain_text).split()


def find_word_spans(plain_text: str) -> list[tuple[int, int]]:
    """Return the character span in `plain_text` of each word that `split_words` gives."""
    return [match.span() for match in _WORD_PATTERN.finditer(plain_text)]


def fold_sentences(document: Document) -> list[SentenceWords]:
    """Return the folded words of each sentence of `document`, and of each line of boilerplate.

    A sentence is divided further where a capitalized opener shows that a full stop is missing.
    """
    characters = bytearray(_encode(document.text).translate(_LINE_TABLE))
    starts = document.token_starts[document.tokens.sentences[1:]].tolist()
    starts += [
        match.start()
        for match in _CAPITALIZED_PATTERN.finditer(document.text)
        if match[0] in _SENTENCE_OPENERS
    ]
    for start in starts:
        if characters[start - 1] == ord(" "):  # whitespace or folded punctuation
            characters[start - 1] = ord("\n")
    lines = bytes(characters).translate(None, _DELETED_CHARACTERS.encode()).split(b"\n")
    return list(filter(None, map(bytes.split, lines)))


def _encode(plain_text: str) -> bytes:
    """Encode each character as one byte, so that offsets are preserved."""
    return plain_text.encode("ascii", errors="replace")
