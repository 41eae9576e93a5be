"""Highlights of the text that caused a referral, for the person who reviews it."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter

from corater.referrals.similar.fingerprints import find_shared_words
from corater.referrals.similar.prompt_ngrams import PromptNgrams
from corater.referrals.welfare import get_detector
from corater.referrals.words import (
    build_readings,
    extract_spaced_words,
    extract_visible_text,
    find_word_spans,
    fold_sentences,
    read_document,
    to_spaced_words,
)
from corater.schema.document import Document
from corater.schema.referral import Highlight, HighlightedText

_SHARED_LABEL = "shared"


def highlight_disclosures(text: str, phrases: tuple[str, ...] = ()) -> HighlightedText:
    """Highlight each disclosure in `text`, and each match of the custom `phrases`.

    Struck-out and hidden text is included only if that gives more highlights.
    """
    results = (
        _highlight_document(reading, phrases) for reading in build_readings(read_document(text))
    )
    return max(results, key=lambda result: len(result.marks))


def _highlight_document(document: Document, phrases: tuple[str, ...]) -> HighlightedText:
    sentences = fold_sentences(document)
    word_labels: list[str | None] = [None] * sum(map(len, sentences))
    # In reverse, so that the first disclosure's concern labels any overlap.
    for concern, span in reversed(get_detector(phrases).find_disclosures([sentences])[0]):
        word_labels[span.start : span.stop] = [concern] * len(span)
    return _build_highlights(document.text, word_labels)


def highlight_shared_text(
    text: str, other_text: str, prompt_ngrams: Sequence[PromptNgrams] = ()
) -> HighlightedText:
    """Highlight the words that `text` shares with `other_text`, except those in `prompt_ngrams`."""
    plain_text = extract_visible_text(text)
    shared_mask = find_shared_words(
        to_spaced_words(plain_text), extract_spaced_words(other_text), prompt_ngrams
    )
    word_labels = (_SHARED_LABEL if is_shared else None for is_shared in shared_mask)
    return _build_highlights(plain_text, word_labels)


def _build_highlights(plain_text: str, word_labels: Iterable[str | None]) -> HighlightedText:
    """Merge consecutive words that have the same label into one highlight."""
    highlights = []
    labelled_spans = zip(word_labels, find_word_spans(plain_text), strict=True)
    for label, group in groupby(labelled_spans, itemgetter(0)):
        if label:
            spans = [span for _, span in group]
            highlights.append(Highlight(start=spans[0][0], end=spans[-1][1], label=label))
    return HighlightedText(text=plain_text, marks=highlights)
