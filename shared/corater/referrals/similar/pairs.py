"""Comparison of all the essays in a file with each other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched
from typing import NamedTuple

from corater.referrals.similar import (
    BATCH_SIZE,
    EssayComparator,
    PromptContext,
    find_training_copies,
)
from corater.referrals.similar.index import FingerprintMatch
from corater.referrals.words import extract_spaced_words


class ComparedEssay(NamedTuple):
    """An essay to compare with other candidates' essays on its prompt in its sitting."""

    id: str
    text: str
    prompt: str = ""
    sitting: str | None = None
    candidate: str | None = None


class SimilarPair(NamedTuple):
    """A row of the output of `corater similar`, whose columns have these names."""

    id: str
    other_id: str
    """The ID of an earlier essay, or `training:N` for the model's Nth training essay."""
    share: float
    """The fraction of the essay's fingerprints that both essays have."""
    prompt: str


class _PairCollector:
    """Collects the similar pairs among the essays of one prompt in one sitting."""

    def __init__(self, prompt_name: str, context: PromptContext) -> None:
        self._prompt_name, self._training_fingerprints = prompt_name, context.training_fingerprints
        self._comparator = EssayComparator(context)
        self._essay_ids: list[str] = []
        self._provisional_matches: list[FingerprintMatch] = []
        self._training_pairs: list[SimilarPair] = []

    def add_essays(self, essays: Sequence[ComparedEssay]) -> None:
        """Compare `essays` with each other, with earlier essays, and with the training essays."""
        texts = [extract_spaced_words(essay.text) for essay in essays]
        candidates = (essay.candidate for essay in essays)
        self._essay_ids += (essay.id for essay in essays)
        self._provisional_matches += self._comparator.add_essays(texts, candidates)
        if self._training_fingerprints:
            for match in find_training_copies(texts, self._training_fingerprints):
                ids = essays[match.essay].id, f"training:{match.other_essay + 1}"
                self._training_pairs.append(
                    SimilarPair(*ids, match.shared_fraction, self._prompt_name)
                )

    def iter_pairs(self) -> Iterator[SimilarPair]:
        for match in filter(self._comparator.index.is_confirmed, self._provisional_matches):
            ids = self._essay_ids[match.essay], self._essay_ids[match.other_essay]
            yield SimilarPair(*ids, match.shared_fraction, self._prompt_name)
        yield from self._training_pairs


def find_similar_pairs(
    essays: Iterable[ComparedEssay], contexts: Mapping[str, PromptContext]
) -> list[SimilarPair]:
    """Return the similar pairs, most similar first. Each copy is paired with the first essay only.

    Args:
        essays: Consumed in batches, so that only their fingerprints stay in memory.
        contexts: Each prompt's context, by prompt name. A prompt may be missing.
    """
    collectors: dict[tuple[str, str | None], _PairCollector] = {}
    for batch in batched(essays, BATCH_SIZE, strict=False):
        groups = defaultdict(list)
        for essay in batch:
            groups[essay.prompt, essay.sitting].append(essay)
        for (prompt_name, sitting), group in groups.items():
            if (prompt_name, sitting) not in collectors:
                context = contexts.get(prompt_name, PromptContext())
                collectors[prompt_name, sitting] = _PairCollector(prompt_name, context)
            collectors[prompt_name, sitting].add_essays(group)
    pairs = [pair for collector in collectors.values() for pair in collector.iter_pairs()]
    return sorted(pairs, key=lambda pair: -pair.share)
