"""Learns the topic vocabulary from the training essays and from each prompt's texts."""

import re
from collections import Counter
from collections.abc import Iterable

lazy from wordfreq import word_frequency  # only training needs it

from corater.schema.prompt import Prompt
from corater.stages.parse.names.finder import NameFinder
from corater.stages.parse.topic_vocabulary import TopicVocabulary
from corater.text import normalize_text
from corater.text.document_builder import extract_body
from corater.text.spelling import to_american_spelling

_MIN_ESSAY_FRACTION = 0.015
_MIN_ESSAY_COUNT = 3
_MIN_FREQUENCY_RATIO = 7
"""The minimum ratio of a topic word's frequency in the essays to that in general English."""
_MAX_PERSONAL_FRACTION = 0.25
"""A name is not a topic word if it denotes an acquaintance in over this fraction of the essays that
use it, unless at least half of all essays use it."""
_WORD = re.compile(r"[^\W\d_]+")


def fit_topic_vocabulary(texts: Iterable[str]) -> TopicVocabulary:
    """Find the words that many of `texts` use, as names or far more often than English does."""
    find_names = NameFinder(TopicVocabulary(), "")
    occurrence_counts = Counter[str]()
    # The number of essays that use each word: at all, in a name, as a whole name, and in the name
    # of an acquaintance.
    essay_counts, name_counts, whole_name_counts, personal_counts = (
        Counter[str]() for _ in range(4)
    )
    total_essays = 0
    for body in map(extract_body, texts):
        total_essays += 1
        words, names = _WORD.findall(body.lower()), find_names(body)
        occurrence_counts.update(words)
        essay_counts.update(set(words))
        name_counts.update(_split_hyphenated(word for name in names for word in name.words))
        whole_name_counts.update(
            _split_hyphenated(name.words[0] for name in names if len(name.words) == 1)
        )
        personal_counts.update(
            _split_hyphenated(word for name in names if name.is_personal for word in name.words)
        )
    min_essay_count = max(_MIN_ESSAY_COUNT, _MIN_ESSAY_FRACTION * total_essays)
    total_words = occurrence_counts.total()

    def is_topic_word(word: str) -> bool:
        is_personal = personal_counts[word] > _MAX_PERSONAL_FRACTION * essay_counts[word]
        if is_personal and essay_counts[word] < total_essays / 2:
            return False
        if name_counts[word] >= min_essay_count:
            return True
        english_frequency = float(word_frequency(word, "en", minimum=1e-6))
        return occurrence_counts[word] / total_words >= _MIN_FREQUENCY_RATIO * english_frequency

    def compute_essay_fraction(word: str) -> float:
        # A name counts only where it stands alone, so that "Mona Lisa" does not unmask "Lisa".
        if name_counts[word] > essay_counts[word] / 2:
            return max(whole_name_counts[word] / total_essays, _MIN_ESSAY_FRACTION)
        return essay_counts[word] / total_essays

    common_words = sorted(word for word, count in essay_counts.items() if count >= min_essay_count)
    topic_words = filter(is_topic_word, common_words)
    return TopicVocabulary.from_fractions(
        {to_american_spelling(word): compute_essay_fraction(word) for word in topic_words}
    )


def extract_prompt_words(prompt: Prompt) -> set[str]:
    """Return the lower-case words of the texts of `prompt`, plus each name's capitalized form."""
    texts = prompt.question, prompt.passage, prompt.model_answer
    text = "\n\n".join(map(normalize_text, texts))
    names = NameFinder(TopicVocabulary(), "")(text)
    name_words = _split_hyphenated(word for name in names for word in name.words)
    words = set(map(to_american_spelling, _WORD.findall(text.lower()))) | name_words
    return words | {word.title() for word in name_words}


def _split_hyphenated(words: Iterable[str]) -> set[str]:
    return {part for word in words for part in word.split("-")}
