"""A prompt's question, source passage, model answer and known texts, as sets of hashes."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field

from corater.numerics.hashing import SortedHashSet, hash_ngrams
from corater.numerics.token_batch import TokenBatch
from corater.schema.payload import Payload
from corater.schema.record import Bools, Floats, Ints, Record
from corater.screening.word_attributes import WordAttributes
from corater.screening.word_frequencies import WordFrequencies

KNOWN_NGRAM_LENGTH = 4


class PromptTexts(NamedTuple):
    """A prompt's parsed texts. A missing text is a payload with no tokens."""

    question: Payload
    passage: Payload
    model_answer: Payload
    known_texts: tuple[Payload, ...] = ()


class PromptHashes(Record):
    """Hashes of a prompt's texts, from which the texts cannot be reconstructed."""

    question: SortedHashSet
    """The stems of the question's words."""
    passage: SortedHashSet
    """The stems of the passage's words."""
    answer: SortedHashSet
    """The stems of the model answer's words."""
    answer_weight: float
    """The total rarity weight of `answer`."""
    answer_only_weight: float = Field(alias="own_weight")
    """The total rarity weight of the stems in `answer` that are not in `question`."""
    answer_bigrams: SortedHashSet = Field(alias="answer_pairs")
    answer_words: int
    """The number of words in the model answer."""
    ngrams: SortedHashSet
    """The word n-grams of the question, and the passage's n-grams not in the model answer."""
    known: SortedHashSet = Field(
        default_factory=lambda: SortedHashSet.from_hashes(np.zeros(0, np.uint32))
    )
    """The stem n-grams of the known texts, of `KNOWN_NGRAM_LENGTH` words."""

    @property
    def stem_count(self) -> int:
        """The sum of the three texts' numbers of distinct stems."""
        return len(self.question) + len(self.passage) + len(self.answer)

    @classmethod
    def from_texts(
        cls, texts: PromptTexts, frequencies: WordFrequencies, ngram_length: int
    ) -> Self:
        """Hash the texts of one prompt.

        Args:
            texts: The question, passage, model answer and known texts.
            frequencies: The source of each word's rarity weight.
            ngram_length: The number of words in each of `ngrams`.
        """
        payloads = [texts.question, texts.passage, texts.model_answer, *texts.known_texts]
        words = WordAttributes.from_batch(TokenBatch(payloads), frequencies)
        batch, stems = words.batch, words.batch.stem_hash
        in_question, in_passage, in_answer = (
            words.is_word & (batch.essay_index == index) for index in range(3)
        )
        in_known_text = words.is_word & ~(in_question | in_passage | in_answer)
        answer_weights = to_rarity_weight(words.zipf) * batch.mark_first_occurrences(
            stems, in_answer
        )
        source_ngrams, answer_ngrams, question_ngrams = (
            hash_ngrams(batch.word_hash[mask], ngram_length)
            for mask in (in_question | in_passage, in_answer, in_question)
        )
        answer_only_ngrams = np.setdiff1d(answer_ngrams, question_ngrams)
        return cls(
            question=SortedHashSet.from_hashes(stems[in_question]),
            passage=SortedHashSet.from_hashes(stems[in_passage]),
            answer=SortedHashSet.from_hashes(stems[in_answer]),
            answer_weight=answer_weights.sum(),
            answer_only_weight=answer_weights[~np.isin(stems, stems[in_question])].sum(),
            answer_bigrams=SortedHashSet.from_hashes(hash_ngrams(stems[in_answer], 2)),
            answer_words=in_answer.sum(),
            ngrams=SortedHashSet.from_hashes(np.setdiff1d(source_ngrams, answer_only_ngrams)),
            known=SortedHashSet.from_hashes(hash_ngrams(stems[in_known_text], KNOWN_NGRAM_LENGTH)),
        )


def match_prompt_hashes(
    prompt_hashes: Mapping[str, PromptHashes],
    select_set: Callable[[PromptHashes], SortedHashSet],
    batch: TokenBatch,
    hashes: Ints,
    token_indices: Ints,
) -> Bools:
    """Return whether each hash is in a hash set of its essay's prompt.

    Args:
        prompt_hashes: The hashed texts of each prompt in `batch`, by name.
        select_set: Returns the set to search, from one prompt's hashes.
        batch: The essays, which may answer different prompts.
        hashes: The stems or n-grams to look up.
        token_indices: The token of `batch` at which each of `hashes` starts.
    """
    is_match = np.zeros(len(hashes), dtype=bool)
    for name, essay_mask in batch.iter_prompts():
        if len(hash_set := select_set(prompt_hashes[name])):
            mask = essay_mask[batch.essay_index[token_indices]]
            is_match[mask] = hash_set.contains(hashes[mask])
    return is_match


def find_prompt_words(words: WordAttributes, prompt_hashes: Mapping[str, PromptHashes]) -> Bools:
    """Mask the topical `words` whose stem is in their prompt's entry of `prompt_hashes`."""
    batch, is_prompt_word = words.batch, np.zeros(len(words.batch), dtype=bool)
    indices = np.flatnonzero(words.is_topical)
    stems = batch.stem_hash[indices]
    for select_set in (
        lambda prompt: prompt.question,
        lambda prompt: prompt.passage,
        lambda prompt: prompt.answer,
    ):
        is_prompt_word[indices] |= match_prompt_hashes(
            prompt_hashes, select_set, batch, stems, indices
        )
    return is_prompt_word


def to_rarity_weight(zipf: Floats) -> Floats:
    """Convert `zipf` frequencies to weights, from 1 for a rare word down to 1/30 for "the"."""
    return np.clip(7 - zipf, 0.1, 3) / 3
