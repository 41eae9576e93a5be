"""Data augmentation: copies of training essays, padded in ways that screening cannot prove.

The learner is trained to score such a copy no higher than its original.
"""

import random
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import cycle
from math import ceil

import numpy as np

from corater.data_files import iter_sections, read_data_file
from corater.schema.payload import MAX_CHARACTERS, Payload
from corater.schema.record import Ints
from corater.schema.tags import COMMON_NOUN
from corater.stages.concept.thesaurus import Thesaurus

_MAX_COPIES = 400
_TOPIC_NOUN_COUNT = 10
_SYNONYM_PROBABILITY = 0.3
_COMMA_PROBABILITY = 0.06
_TOPIC_NOUN_PROBABILITY = 0.25
_SENTENCE_END = re.compile(r"(?<=[.?!])(?=\s)")
"""An empty match between a sentence terminator and whitespace."""
_LONG_WORD_PATTERN = re.compile(r"\w{4,}")
_NOUN_POSITION_PATTERN = re.compile(r"(?<=\bthe )\w+|(?<=\bof )\w+")
"""A word after "the" or "of", which is usually a noun."""


def build_augmented_copies(
    parsed_essays: Sequence[Payload], thesaurus: Thesaurus, seed: int
) -> tuple[list[Payload], Ints]:
    """Copy a random sample of the essays, adding one kind of padding to each.

    Args:
        parsed_essays: The training essays, after the parse stage.
        thesaurus: The source of synonyms for reworded sentences.
        seed: Seeds the sample and the padding.

    Returns:
        The unparsed copies, and the index of each copy's original in `parsed_essays`.
    """
    augmenter = _PaddingAugmenter(parsed_essays, thesaurus, random.Random(seed))
    # A transform that is listed several times is applied to more copies.
    transforms: list[Callable[[str], str]] = [
        augmenter.insert_off_topic_sentences,
        augmenter.append_filler_clauses,
        augmenter.wrap_in_filler,
        augmenter.insert_reworded_sentences,
        augmenter.insert_off_topic_sentences,
        augmenter.append_filler_ending,
        augmenter.insert_off_topic_sentences,
        augmenter.insert_commas,
    ]
    nonblank_indices = np.flatnonzero([bool(essay.tokens.tags) for essay in parsed_essays])
    original_indices = np.random.default_rng(seed).permutation(nonblank_indices)[:_MAX_COPIES]
    originals = (parsed_essays[index] for index in original_indices.tolist())
    copies = [
        Payload(
            id=essay.id,
            prompt=essay.prompt,
            text=transform(essay.tokens.to_text())[:MAX_CHARACTERS],
        )
        for essay, transform in zip(originals, cycle(transforms))
    ]
    return copies, original_indices


def load_off_topic_sentences() -> list[str]:
    """Return the bundled sentences on unrelated subjects."""
    return read_data_file(__package__, "stray-sentences").splitlines()


def _join_paragraphs(*texts: str) -> str:
    """Join with blank lines, or with spaces if the essay has no paragraph breaks."""
    return ("\n\n" if any("\n" in text for text in texts) else " ").join(texts)


class _PaddingAugmenter:
    """Pads texts at random, using the vocabulary of `parsed_essays`."""

    def __init__(
        self, parsed_essays: Sequence[Payload], thesaurus: Thesaurus, rng: random.Random
    ) -> None:
        self._rng = rng
        self._off_topic_sentences = load_off_topic_sentences()
        self._filler_templates = dict(iter_sections(read_data_file(__package__, "filler")))
        noun_counts = Counter(
            lemma
            for essay in parsed_essays[:_MAX_COPIES]
            for lemma, tag in zip(essay.tokens.lemmas.split(), essay.tokens.tags, strict=True)
            if tag in COMMON_NOUN
        )
        top_nouns = [noun for noun, _ in noun_counts.most_common(_TOPIC_NOUN_COUNT)]
        self._topic_nouns = top_nouns or ["it"]
        vocabulary = {word for essay in parsed_essays for word in essay.tokens.lemmas.split()}
        self._synonyms = {
            word: synonyms
            for words in thesaurus.values()
            if len(synonyms := [word for word in words if word in vocabulary]) > 1
            for word in synonyms
        }

    def insert_off_topic_sentences(self, text: str) -> str:
        """Insert one to four unrelated sentences into `text`.

        Each is two bundled sentences joined, to match student length, and may get a topic noun.
        """
        clauses = iter(self._rng.sample(self._off_topic_sentences, 2 * self._rng.randint(1, 4)))
        sentences = [
            f"{first.rstrip('.')}, and {second[0].lower()}{second[1:]}"
            for first, second in zip(clauses, clauses, strict=True)
        ]
        return self._insert_sentences(text, list(map(self._substitute_topic_nouns, sentences)))

    def append_filler_clauses(self, text: str) -> str:
        """Append a filler clause to up to half of the sentences of `text`."""
        sentences = _SENTENCE_END.split(text)
        count = min(ceil(len(sentences) / 2), self._rng.randint(5, 10))
        indices = self._rng.sample(range(len(sentences)), count)
        for index, clause in zip(indices, self._sample_filler("clauses", count), strict=True):
            sentences[index] = f"{sentences[index].rstrip('.?!')}, {clause}."
        return "".join(sentences)

    def wrap_in_filler(self, text: str) -> str:
        """Add three filler sentences before `text`, and three after it."""
        sentences = self._sample_filler("frames", 6)
        return _join_paragraphs(" ".join(sentences[:3]), text, " ".join(sentences[3:]))

    def append_filler_ending(self, text: str) -> str:
        """Add six filler sentences after `text`."""
        return _join_paragraphs(text, " ".join(self._sample_filler("sentences", 6)))

    def insert_reworded_sentences(self, text: str) -> str:
        """Repeat a third of the sentences of `text`, with some words replaced by synonyms."""

        def substitute_synonym(match: re.Match[str]) -> str:
            synonyms = self._synonyms.get(match[0])
            if synonyms and self._draw_boolean(_SYNONYM_PROBABILITY):
                return self._rng.choice(synonyms)
            return match[0]

        sentences = _SENTENCE_END.split(text)
        reworded_sentences = [
            re.sub(_LONG_WORD_PATTERN, substitute_synonym, sentence.strip())
            for sentence in self._rng.sample(sentences, ceil(len(sentences) / 3))
        ]
        return self._insert_sentences(text, reworded_sentences)

    def insert_commas(self, text: str) -> str:
        """Insert commas after random words of `text`."""
        return re.sub(
            r"(?<=\w) ", lambda _: ", " if self._draw_boolean(_COMMA_PROBABILITY) else " ", text
        )

    def _substitute_topic_nouns(self, sentence: str) -> str:
        def choose_noun(match: re.Match[str]) -> str:
            if self._draw_boolean(_TOPIC_NOUN_PROBABILITY):
                return self._rng.choice(self._topic_nouns)
            return match[0]

        return re.sub(_NOUN_POSITION_PATTERN, choose_noun, sentence)

    def _draw_boolean(self, probability: float) -> bool:
        return self._rng.random() < probability

    def _sample_filler(self, section: str, count: int) -> list[str]:
        """Sample templates from a section of `filler.txt`, with a topic noun for each `_`."""
        return [
            re.sub("_", lambda _: self._rng.choice(self._topic_nouns), template)
            for template in self._rng.sample(self._filler_templates[section], count)
        ]

    def _insert_sentences(self, text: str, new_sentences: Sequence[str]) -> str:
        sentences = _SENTENCE_END.split(text)
        for sentence in new_sentences:
            sentences.insert(self._rng.randint(1, len(sentences)), f" {sentence}")
        return "".join(sentences)
