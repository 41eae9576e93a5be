"""An essay's strengths, each illustrated by the best sentence that shows it."""

import re
from collections.abc import Collection, Iterator, Sequence

from corater.feedback.comments import build_comment
from corater.feedback.records import FeedbackComment, Quote
from corater.feedback.sentences import AnnotatedSentence
from corater.schema.cues import Relation
from corater.schema.token_label import TokenLabel

_MAX_STRENGTHS = 2
_GOOD_WORD_COUNTS = range(8, 46)
"""A shorter or longer sentence makes a poor example."""
_MAX_GOOD_ERROR_RATE, _MAX_FAIR_ERROR_RATE = 0.16, 0.35
"""The maximum expected errors per word of a preferred example and of a fallback example."""
_RANKING_PSEUDO_ERRORS, _MAX_RANKING_WORDS = 0.5, 25
"""Adding pseudo-errors ranks a longer sentence higher, up to `_MAX_RANKING_WORDS` words."""
_MIN_PARAGRAPHS = 3
_MIN_WORDS_TO_PRAISE_SPELLING = 100
_MIN_LONG_WORD_LENGTH = 9
_SPELLING_ERROR_KINDS = frozenset({"spelling", "compound", "confused_word"})
_EXAMPLE_CUES = ("for example", "for instance")
# At least three words in double quotes.
_QUOTATION = re.compile(r'"(?:[^" ]+ ){2,}[^" ]+"')
_SOURCE_REFERENCE = re.compile(
    r"\b(?:according to|states|stated|author|article|text|passage|paragraph|source|story)\b", re.I
)
# An opposing view ("some people may argue"), or an opening concession ("although").
_COUNTERARGUMENT = re.compile(
    r"\b(?:some|others|critics|opponents)(?: people| students)?"
    r"(?: may| might| would| will| could)? "
    r"(?:say|argue|think|believe|claim|feel)\b|^(?:although|even though|admittedly)\b",
    re.IGNORECASE,
)
# "because", but not "because of", with at least four words on each side.
_REASON = re.compile(r"(?:\S+ ){4,}because(?! of )(?: \S+){4,}", re.IGNORECASE)
_POSITION = re.compile(r"\b(?:I (?:\w+ly )?(?:think|believe|agree|disagree)|in my opinion)\b", re.I)


def select_strengths(
    sentences: Sequence[AnnotatedSentence],
    concept_words: Collection[str],
    criticized_quotes: Sequence[Quote],
) -> tuple[FeedbackComment, ...]:
    """Return one or two strengths, or none if no sentence earns credit.

    Args:
        sentences: The essay's sentences that may be commented on.
        concept_words: The words of the key concepts that the essay covers.
        criticized_quotes: The quotes in the next steps. A quoted sentence is praised only if no
            other sentence earns credit.
    """
    ranked_sentences = _rank_sentences(sentences, criticized_quotes)
    good_sentences = [
        sentence
        for sentence in ranked_sentences
        if len(sentence.words) in _GOOD_WORD_COUNTS
        and sentence.expected_error_count <= _MAX_GOOD_ERROR_RATE * len(sentence.words)
    ]
    # A weak essay may have no good sentence, and yet give a reason or an example.
    fair_sentences = [
        sentence
        for sentence in ranked_sentences
        if sentence.to_quote().text == sentence.text
        and sentence.expected_error_count <= _MAX_FAIR_ERROR_RATE * len(sentence.words)
    ]
    for candidates in (good_sentences, fair_sentences):
        comments_by_start: dict[int, FeedbackComment] = {}
        for kind, examples in _find_examples(candidates, sentences, concept_words):
            unused_examples = (
                example for example in examples if example.start not in comments_by_start
            )
            if example := next(unused_examples, None):
                comments_by_start[example.start] = build_comment(kind, [example.to_quote()])
        if comments_by_start:
            return tuple(comments_by_start.values())[:_MAX_STRENGTHS]
    for sentence in good_sentences:
        if not sentence.errors:
            return (build_comment("clear_sentence", [sentence.to_quote()]),)
    if fallbacks := good_sentences or ranked_sentences:
        return (build_comment("best_sentence", [fallbacks[0].to_quote()]),)
    return ()


def _rank_sentences(
    sentences: Sequence[AnnotatedSentence], criticized_quotes: Sequence[Quote]
) -> list[AnnotatedSentence]:
    """Return the sentences that may be praised, by ascending error rate."""
    credited_sentences = [
        sentence
        for sentence in sentences
        if sentence.token_label is TokenLabel.EARNED and sentence.words
    ]
    criticized_texts = [quote.text.lower() for quote in criticized_quotes]
    uncriticized_sentences = [
        sentence
        for sentence in credited_sentences
        if not any(text in sentence.text.lower() for text in criticized_texts)
    ]
    return sorted(uncriticized_sentences or credited_sentences, key=_estimate_error_rate)


def _estimate_error_rate(sentence: AnnotatedSentence) -> float:
    error_count = sentence.expected_error_count + _RANKING_PSEUDO_ERRORS
    return error_count / min(len(sentence.words), _MAX_RANKING_WORDS)


def _find_examples(
    candidates: list[AnnotatedSentence],
    sentences: Sequence[AnnotatedSentence],
    concept_words: Collection[str],
) -> Iterator[tuple[str, list[AnnotatedSentence]]]:
    """Yield each kind of strength, the rarest first, with the candidates that show it."""

    def filter_candidates(*patterns: re.Pattern[str]) -> list[AnnotatedSentence]:
        return [
            sentence
            for sentence in candidates
            if all(pattern.search(sentence.text) for pattern in patterns)
        ]

    yield "other_side", filter_candidates(_COUNTERARGUMENT)
    yield "quotation", filter_candidates(_QUOTATION, _SOURCE_REFERENCE)
    yield "example", [sentence for sentence in candidates if _has_example_cue(sentence)]
    yield "reason", filter_candidates(_REASON)
    yield "paragraphs", _find_paragraph_transitions(candidates, sentences)
    yield "position", filter_candidates(_POSITION)
    if _has_accurate_spelling(sentences):
        yield "accurate_spelling", sorted(candidates, key=_count_long_words, reverse=True)
    prefixes = tuple(concept_words)
    yield "key_idea", [sentence for sentence in candidates if _has_prefix(sentence, prefixes)]


def _find_paragraph_transitions(
    candidates: list[AnnotatedSentence], sentences: Sequence[AnnotatedSentence]
) -> list[AnnotatedSentence]:
    """Return the candidates that open a later paragraph with a cue, other than a summary's.

    The list is empty unless there are `_MIN_PARAGRAPHS` or more, averaging at least two sentences.
    """
    paragraph_starts = {
        sentence.paragraph_index: sentence.start for sentence in reversed(sentences)
    }
    if not _MIN_PARAGRAPHS <= len(paragraph_starts) <= len(sentences) / 2:
        return []
    return [
        sentence
        for sentence in candidates
        if sentence.paragraph_index > 0
        and sentence.start == paragraph_starts[sentence.paragraph_index]
        and sentence.has_initial_cue
        and not sentence.has_relation(Relation.SUMMARY)
    ]


def _has_accurate_spelling(sentences: Sequence[AnnotatedSentence]) -> bool:
    error_kinds = {error.kind for sentence in sentences for error in sentence.errors}
    word_count = sum(len(sentence.words) for sentence in sentences)
    return word_count >= _MIN_WORDS_TO_PRAISE_SPELLING and not error_kinds & _SPELLING_ERROR_KINDS


def _has_example_cue(sentence: AnnotatedSentence) -> bool:
    return any(cue.phrase in _EXAMPLE_CUES for cue in sentence.cues)


def _has_prefix(sentence: AnnotatedSentence, prefixes: tuple[str, ...]) -> bool:
    return any(word.startswith(prefixes) for word in sentence.words)


def _count_long_words(sentence: AnnotatedSentence) -> int:
    return sum(len(word) >= _MIN_LONG_WORD_LENGTH for word in sentence.words)
