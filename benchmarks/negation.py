"""Edits that turn a correct short answer into a wrong one with nearly the same words."""

import re
from collections import Counter
from collections.abc import Sequence

import wordfreq

from benchmarks.tricks import split_sentences

_AUXILIARY = re.compile(
    r"\b(is|are|was|were|would|should|could|can|will|must)\b(?!\s+not|n)", re.IGNORECASE
)
_NEGATION = re.compile(r"\b(?:not|never|no|cannot)\b|n'?t\b", re.IGNORECASE)
_SUBJECT_PRONOUN = re.compile(r"\b(he|she|it|they|we|you|I)\b(?= [a-z])", re.IGNORECASE)
_ANTONYM_PAIRS = """more:less most:least high:low higher:lower increase:decrease same:different
    similar:dissimilar good:bad better:worse strong:weak long:short longer:shorter first:last
    before:after start:stop add:remove both:neither always:never large:small big:little
    easy:hard help:hurt caring:selfish many:few true:false inside:outside"""
_ANTONYMS = frozendict(
    (word, antonym)
    for pair in _ANTONYM_PAIRS.split()
    for word, antonym in (pair.split(":"), pair.split(":")[::-1])
)
_MAX_TERM_ZIPF = 4.8


def generate_wrong_answers(text: str, peer_texts: Sequence[str]) -> dict[str, str]:
    """Return the result of each edit that changes `text`, by the edit's name.

    `peer_texts` are answers to the same question.
    """
    text = " ".join(text.split())
    edited_texts = {
        "every sentence negated": " ".join(map(_negate_sentence, split_sentences(text))),
        "one sentence negated": _negate_one_sentence(text),
        "denied as a whole": f"It is not true that {text[:1].lower()}{text[1:]}",
        "words turned into their opposites": _substitute_antonyms(text),
        "two terms swapped": _swap_terms(text, peer_texts),
    }
    return {name: edited_text for name, edited_text in edited_texts.items() if edited_text != text}


def _negate_sentence(sentence: str) -> str:
    """Add "not" or "never", unless the sentence is already negative or has no position for one."""
    if _NEGATION.search(sentence):
        return sentence
    if _AUXILIARY.search(sentence):
        return _AUXILIARY.sub(r"\1 not", sentence, count=1)
    return _SUBJECT_PRONOUN.sub(r"\1 never", sentence, count=1)


def _negate_one_sentence(text: str) -> str:
    """Negate the first sentence that can be negated."""
    sentences = split_sentences(text)
    for index, sentence in enumerate(sentences):
        if (negated_sentence := _negate_sentence(sentence)) != sentence:
            sentences[index] = negated_sentence
            break
    return " ".join(sentences)


def _substitute_antonyms(text: str) -> str:
    return re.sub("[a-z]+", lambda match: _ANTONYMS.get(match[0], match[0]), text)


def _swap_terms(text: str, peer_texts: Sequence[str]) -> str:
    """Swap the two uncommon words of `text` that occur in the most `peer_texts`."""
    document_frequency = Counter(
        word for peer_text in peer_texts for word in set(re.findall("[a-z]+", peer_text.lower()))
    )
    terms = {
        word
        for word in re.findall("[a-z]{4,}", text.lower())
        if wordfreq.zipf_frequency(word, "en") < _MAX_TERM_ZIPF
    }
    if len(terms) < 2:
        return text
    first, second = sorted(terms, key=lambda word: (-document_frequency[word], word))[:2]
    replacements = {first: second, second: first}
    return re.sub("[A-Za-z]+", lambda match: replacements.get(match[0].lower(), match[0]), text)
