"""Reconstruction of an essay's credited text, as input for the encoder."""

from typing import NamedTuple

from corater.schema.payload import Payload
from corater.schema.tags import get_sentence_spans, is_placeholder
from corater.schema.token_label import TokenLabel

type TokenIds = tuple[int, ...]
"""Text as IDs in the encoder's subword vocabulary."""

_NAME_PLACEHOLDER = "X"
"""Replaces every masked name. It is one subword token, whereas a mask would be four."""


class CreditedSentence(NamedTuple):
    """The text of one sentence, without its tokens that earn no credit."""

    text: str
    word_indices: list[int]
    """The indices of the parse stage's tokens that `text` contains."""
    word_offsets: list[int]
    """The character offset in `text` of each token in `word_indices`."""


def extract_credited_sentences(payload: Payload) -> list[CreditedSentence]:
    """Return each sentence of `payload`, without its tokens that earn no credit.

    The sentences are built from the parse stage's tokens, never from the raw text. So anything that
    does not change those tokens, such as a name or a heading, cannot change the encoder's input.
    """
    words, spaces = payload.tokens.words.split(" "), payload.tokens.spaces
    labels, earned_label = payload.token_labels, chr(TokenLabel.EARNED)
    sentences = []
    for span in get_sentence_spans(payload.tokens):
        word_indices = [index for index in range(*span) if labels[index] == earned_label]
        text, word_offsets = "", list[int]()
        for index in word_indices:
            if word_offsets and (spaces[index - 1] == "1" or labels[index - 1] != earned_label):
                text += " "
            word_offsets.append(len(text))
            text += _NAME_PLACEHOLDER if is_placeholder(words[index]) else words[index]
        if word_indices:
            sentences.append(CreditedSentence(text, word_indices, word_offsets))
    return sentences
