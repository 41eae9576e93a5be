"""The proofreader's training sentences: REALEC's with their error labels, and error-free ones."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from corater import sample
from corater.schema import tags
from corater.stages.parse.tagger import Tagger
from corater.text.lexicon import is_word
from corater.text.tokenizer import tokenize

from . import treebank
from .error_injection import TaggedSentence, Token

VALIDATION_SENTENCE_COUNT = 450
"""How many of the last sentences of REALEC's training split are reserved for validation."""

_IRREGULAR_RELATIONS = {"goeswith", "reparandum", "orphan", "list", "discourse"}
"""Dependency relations that suggest an error or a fragment."""
_MIN_CLEAN_ESSAY_SCORE = 5
_NO_SPACE_BEFORE = re.compile(r"[.,;:?!%)\-/]+|n't|'(?:s|m|d|re|ve|ll)?", re.IGNORECASE)


class LabeledSentence(NamedTuple):
    """A sentence with an error label for each word."""

    words: list[str]
    is_error: list[bool]
    """Whether a teacher annotated each word as an error."""


def read_realec(path: Path) -> list[LabeledSentence]:
    """Read REALEC's sentences from the MultiGED TSV file at `path`."""
    blocks = path.read_text(encoding="utf-8").strip().split("\n\n")
    rows_by_sentence = [[line.split("\t") for line in block.split("\n")] for block in blocks]
    return [
        LabeledSentence(
            [word.replace('\\"', '"') for word, _ in rows], [label == "i" for _, label in rows]
        )
        for rows in rows_by_sentence
    ]


def infer_space_flags(words: Sequence[str]) -> str:
    """Infer a flag for each of a sentence's `words`: "1" if a space follows it, else "0"."""
    flags, is_in_quotes = "", False
    for word, next_word in pairwise((*words, "")):
        is_in_quotes ^= word == '"'
        binds_right = word in ("(", "$", "-", "/") or (word == '"' and is_in_quotes)
        next_binds_left = _NO_SPACE_BEFORE.fullmatch(next_word) or (
            next_word == '"' and is_in_quotes
        )
        flags += "0" if binds_right or next_binds_left else "1"
    return flags


def collect_clean_sentences(
    treebank_directory: Path, realec_sentences: list[LabeledSentence], tagger: Tagger
) -> list[TaggedSentence]:
    """Collect error-free sentences from the treebank, REALEC and the best sample essays.

    Args:
        treebank_directory: The directory of UD English-EWT, whose well-formed sentences are used.
        realec_sentences: Labeled sentences, of which those with no error are used.
        tagger: Tags the sentences that are not from the treebank.
    """
    treebank_sentences = [
        [Token(word.form, tags.encode_penn_tag(word.tag)) for word in sentence]
        for split in ("train", "dev")
        for sentence in treebank.read_split(treebank_directory, split)
        if _is_well_formed(sentence)
    ]
    untagged_sentences = [
        sentence.words for sentence in realec_sentences if not any(sentence.is_error)
    ]
    for essay in sample.essays():
        if essay.score >= _MIN_CLEAN_ESSAY_SCORE:
            tokens = tokenize(essay.text)
            sentence_spans = pairwise((*tokens.sentences, len(tokens.words)))
            untagged_sentences += [tokens.words[start:end] for start, end in sentence_spans]
    essay_sentences = [
        list(map(Token, words, word_tags, strict=True))
        for words, word_tags in zip(untagged_sentences, tagger(untagged_sentences), strict=True)
    ]
    # These are closer to students' essays than the treebank is, so they count twice.
    return treebank_sentences + 2 * essay_sentences


def _is_well_formed(sentence: treebank.Sentence) -> bool:
    """Reject the fragments, comma splices and typos that the treebank's web text contains."""
    forms, relations = [word.form for word in sentence], {word.relation for word in sentence}
    is_comma_splice = "parataxis" in relations and not {";", ":", '"', "(", "-", "--"} & set(forms)
    is_informal = {"i", "u", "..", "..."} & set(forms)
    lowercase_forms = [form for form in forms if form.isalpha() and form.islower()]
    return (
        4 < len(forms) < 60
        and (forms[0][0].isupper() or forms[0] == '"')
        and forms[-1] in (".", "?", "!", '"')
        and any(word.tag in ("VBZ", "VBP", "VBD", "MD", "VB") for word in sentence)
        and not (is_comma_splice or relations & _IRREGULAR_RELATIONS or is_informal)
        and all(is_word(form) for form in lowercase_forms)
    )
