"""Detection of essays that share much of their text with another essay or a training essay."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import batched
from typing import NamedTuple, Self

import numpy as np

from corater.referrals.similar.fingerprints import compute_fingerprints
from corater.referrals.similar.index import (
    COMMON_FREQUENCY,
    FingerprintIndex,
    FingerprintMatch,
    FingerprintTable,
)
from corater.referrals.similar.prompt_ngrams import (
    PromptNgrams,
    hash_prompt_texts,
    load_prompt_ngrams,
)
from corater.referrals.words import extract_spaced_words
from corater.schema.prompt import Prompt
from corater.serialization.manifest import FINGERPRINTS
from corater.serialization.model_file import ModelFile

BATCH_SIZE = 500
"""The number of essays that are fingerprinted together."""


class PromptContext(NamedTuple):
    """A prompt's n-grams and training fingerprints, used in comparing its essays."""

    prompt_ngrams: Sequence[PromptNgrams] = ()
    """The n-grams of the texts that every candidate received."""
    training_fingerprints: FingerprintTable | None = None
    """The fingerprints of the model's training essays."""

    @classmethod
    def from_model(cls, model_file: ModelFile, prompt_name: str) -> Self:
        """Load the context of `prompt_name` from `model_file`."""
        return cls(
            load_prompt_ngrams(model_file, prompt_name), load_training_fingerprints(model_file)
        )

    def with_prompts(self, prompts: Iterable[Prompt]) -> Self:
        """Return a copy that also excludes the texts of `prompts` from comparisons."""
        return type(self)(
            [*self.prompt_ngrams, *hash_prompt_texts(prompts)], self.training_fingerprints
        )


class EssayComparator:
    """Compares the essays of one prompt in one sitting, numbered from 0 in insertion order."""

    def __init__(self, context: PromptContext) -> None:
        """Start with no essays. `context` determines the fingerprints that are ignored."""
        self.context = context
        self.index = FingerprintIndex()

    def add_essays(
        self, texts: Sequence[bytes], candidates: Iterable[Hashable | None]
    ) -> list[FingerprintMatch]:
        """Add essays, and return their provisional matches with earlier essays.

        Pass each match to `index.is_confirmed`, which uses all essays added by then to discount
        common phrases.

        Args:
            texts: The essays, from `extract_spaced_words`.
            candidates: Each essay's author. Essays by one author never match, and each None counts
                as a distinct author.
        """
        fingerprints = compute_fingerprints(texts, self.context.prompt_ngrams)
        if training_fingerprints := self.context.training_fingerprints:
            rows = training_fingerprints.find_indices(fingerprints.hashes)
            is_uncommon = (rows < 0) | (training_fingerprints.frequencies[rows] < COMMON_FREQUENCY)
            fingerprints = fingerprints.select(is_uncommon)
        author_ids = [
            essay_number if candidate is None else hash((candidate,))
            for essay_number, candidate in enumerate(candidates, self.index.essay_count)
        ]
        return self.index.add_essays(fingerprints, np.array(author_ids, np.int64))


def fingerprint_training_essays(
    texts: Iterable[str], prompts: Iterable[Prompt]
) -> FingerprintTable:
    """Fingerprint the training essays' raw `texts`, excluding the texts of `prompts`.

    The result holds only hashes, from which no text can be reconstructed.
    """
    comparator = EssayComparator(PromptContext().with_prompts(prompts))
    for batch in batched(map(extract_spaced_words, texts), BATCH_SIZE, strict=False):
        comparator.add_essays(batch, [None] * len(batch))
    table = comparator.index.to_table()
    # int16 halves the column, and holds the index of any training essay.
    return table.model_copy(update={"first_essays": table.first_essays.astype(np.int16)})


def load_training_fingerprints(model_file: ModelFile) -> FingerprintTable | None:
    """Return the training essays' fingerprints, or None if `model_file` has none."""
    return (
        model_file.load_part(FINGERPRINTS, FingerprintTable)
        if model_file.manifest.has_fingerprints
        else None
    )


def find_training_copies(
    texts: Sequence[bytes], training_fingerprints: FingerprintTable
) -> list[FingerprintMatch]:
    """Match each of `texts`, independently of the others, against `training_fingerprints`.

    The texts are from `extract_spaced_words`. A match's `other_essay` indexes the training essays.
    """
    return training_fingerprints.find_matches(compute_fingerprints(texts))
