"""The welfare classifier's vocabulary, training sentences and data augmentation."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from random import Random

import wordfreq

from corater import sample
from corater.data_files import parse_word_lists, read_data_file
from corater.referrals.welfare.classifier import CONCERNS, WINDOW_WORDS
from corater.referrals.welfare.rules import load_rules
from corater.referrals.welfare.vocabulary import WelfareVocabulary, WordIds
from corater.referrals.words import extract_sentences, extract_visible_text, split_words

from .. import treebank

COMMON_WORD_COUNT = 12_000
"""Every word below this frequency rank is in the vocabulary."""
MAX_WORD_RANK = 40_000
"""A rarer word below this rank is in the vocabulary if an example or a rule uses it."""

_UNKNOWN_WORD_ID = 0
_FIRST_PERSON_WORDS = frozenset(b"i im ive me my myself".split())


def build_vocabulary() -> WelfareVocabulary:
    """Collect the examples', the rules' and common words, sorted by frequency in the examples."""
    _, normalizer = load_rules(())
    word_counts = Counter(
        word.decode()
        for file_name in (*CONCERNS, "none")
        for sentence in _read_sentences(file_name)
        for word in sentence
    )
    words = [
        word
        for rank, word in enumerate(wordfreq.top_n_list("en", MAX_WORD_RANK))
        if rank < COMMON_WORD_COUNT or word in word_counts or word in normalizer.words
        if re.fullmatch("[a-z]+", word)
    ]
    return WelfareVocabulary(sorted(words, key=lambda word: -word_counts[word]), normalizer)


class TrainingCorpus:
    """The training sentences as word ids, with methods that generate variations of them."""

    def __init__(self, vocabulary: WelfareVocabulary, treebank_directory: Path) -> None:
        """Encode the examples, the sample and EWT, in `treebank_directory`, with `vocabulary`."""
        self._encode = vocabulary.encode_words
        self.disclosures = [
            (self._encode(sentence), label)
            for label, concern in enumerate(CONCERNS, 1)
            for sentence in _read_sentences(concern)
        ]
        """Each disclosure and its label, which is its concern's index in `CONCERNS` plus 1."""
        self.hard_negatives = list(map(self._encode, _read_sentences("none")))
        """Harmless sentences that resemble disclosures."""
        texts = [essay.text for essay in sample.essays()] + [
            "".join(word.form + " " * word.has_space_after for word in sentence)
            for split in ("train", "dev", "test")
            for sentence in treebank.read_split(treebank_directory, split)
        ]
        sentences = sorted(
            {tuple(words) for text in texts for words in extract_sentences(text) if len(words) > 3}
        )
        self.first_person_negatives = [
            self._encode(words) for words in sentences if _FIRST_PERSON_WORDS.intersection(words)
        ]
        """The sentences of the sample and the treebank that are in the first person."""
        self.easy_negatives = self.first_person_negatives + list(map(self._encode, sentences[::3]))
        """The first-person sentences, plus a third of all sample and treebank sentences."""

        word_lists = parse_word_lists(read_data_file(__package__, "variation"))
        groups = [self._encode_strings(entry.split(",")) for entry in word_lists["alike"]]
        self._interchangeable_ids = {word_id: group for group in groups for word_id in group}
        self._droppable_ids = self._encode_strings(word_lists["small"])
        self._plural_subject_ids = self._encode_strings(word_lists["subjects"])
        self._typos = self._parse_replacements(word_lists["mistyped"])
        self._person_changes = [
            self._parse_replacements(word_lists[pronoun]) for pronoun in ("they", "you", "she")
        ]
        (self._pronoun_i_id,) = self._encode_strings(["i"])
        self._disclosures_with_i = [
            word_ids for word_ids, _ in self.disclosures if self._pronoun_i_id in word_ids
        ]

    def augment_sentence(self, word_ids: WordIds, rng: Random) -> WordIds:
        """Copy `word_ids` with words that `rng` picks substituted, dropped, mistyped or masked."""
        word_ids = [
            rng.choice(self._interchangeable_ids.get(word_id, [word_id]))
            if rng.random() < 0.4
            else word_id
            for word_id in word_ids
        ]
        if rng.random() < 0.2:
            word_ids = [
                word_id
                for word_id in word_ids
                if word_id not in self._droppable_ids or rng.random() < 0.5
            ]
        if rng.random() < 0.2:
            word_ids = _replace_words(word_ids, self._typos)
        return [_UNKNOWN_WORD_ID if rng.random() < 0.03 else word_id for word_id in word_ids]

    def sample_other_person_negative(self, rng: Random) -> WordIds:
        """Turn a disclosure that `rng` picks into a harmless statement about other people."""
        word_ids = rng.choice(self._disclosures_with_i)
        person_change = rng.choice(self._person_changes)
        new_word_ids = _replace_words(word_ids, person_change)
        is_plural = person_change is self._person_changes[0]
        if is_plural and rng.random() < 0.7:
            new_word_ids[word_ids.index(self._pronoun_i_id)] = rng.choice(self._plural_subject_ids)
        return new_word_ids

    def sample_window_negative(self, rng: Random) -> WordIds:
        """Cut a window from the concatenation of two harmless sentences that `rng` picks."""
        first_pool = rng.choice([self.first_person_negatives, self.hard_negatives])
        word_ids = rng.choice(first_pool) + rng.choice(self.first_person_negatives)
        start = rng.randint(0, max(0, len(word_ids) - WINDOW_WORDS))
        return word_ids[start : start + WINDOW_WORDS]

    def sample_spliced_negative(self, rng: Random) -> WordIds:
        """Join the start and the end of two harmless sentences that `rng` picks.

        Like a garbled sentence of a real essay, the result may have the words of a disclosure
        without its meaning.
        """
        pools = rng.choices([self.first_person_negatives, self.hard_negatives], [1, 2], k=2)
        first, second = map(rng.choice, pools)
        return first[: rng.randint(3, 10)] + second[-rng.randint(3, 10) :]

    def _encode_strings(self, words: Iterable[str]) -> WordIds:
        return self._encode(map(str.encode, words))

    def _parse_replacements(self, entries: Iterable[str]) -> dict[int, WordIds]:
        """Parse entries of the form `word=first,second`, which replace a word by a sequence."""
        encoded_entries = (self._encode_strings(re.split("[=,]", entry)) for entry in entries)
        return {word_id: replacement for word_id, *replacement in encoded_entries}


def _read_sentences(file_name: str) -> list[list[bytes]]:
    return [
        split_words(extract_visible_text(line))
        for line in read_data_file(__package__, file_name).splitlines()
    ]


def _replace_words(word_ids: WordIds, replacements: dict[int, WordIds]) -> WordIds:
    return list(chain.from_iterable(replacements.get(word_id, [word_id]) for word_id in word_ids))
