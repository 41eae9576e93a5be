"""Similarity indexes for each prompt and sitting that is receiving essays.

They exist only in memory, and are rebuilt from the ledger's texts when they are needed.
"""

import time
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from corater.referrals.similar import EssayComparator, PromptContext
from corater.referrals.words import (
    extract_spaced_words,
    strip_markup_without_parsing,
    to_spaced_words,
)
from corater.schema.referral import Referral
from corater_services.coordinator.db.database import Database
from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.referrals import referral_cursor
from corater_services.coordinator.referrals.referral_cursor import EssayReference
from corater_services.coordinator.referrals.repository import NewReferral

COMPARISON_BATCH_SIZE = 500
_WINDOW_SIZE_IN_SITTING, _WINDOW_SIZE_WITHOUT_SITTING = 100_000, 10_000
"""The minimum number of earlier essays to compare with. A group is rebuilt at twice this size."""
_IDLE_TIMEOUT_SECONDS = 3600

type _GroupKey = tuple[str, str | None]
"""A prompt and a sitting."""


class _ComparisonGroup:
    """The essays of one prompt and sitting, which are compared with each other."""

    def __init__(self, earlier_essays: list[EssayReference], window_size: int) -> None:
        self.unloaded_essays = earlier_essays
        """Essays from before the group was created that are not indexed yet, latest first."""
        self.window_size = window_size
        self.comparator = EssayComparator(PromptContext())
        self.essay_numbers: list[int] = []
        """In the order of the comparator's indices."""
        self.essay_number_set: set[int] = set()
        self.last_use_time = time.monotonic()

    def add_essays(
        self, essays: Sequence[EssayReference], texts: Mapping[int, str]
    ) -> list[NewReferral]:
        """Index the new `essays` that have `texts`, and return two referrals for each match."""
        new_essays = [
            essay
            for essay in essays
            if essay.number in texts and essay.number not in self.essay_number_set
        ]
        tokenized_texts = [_tokenize_text(texts[essay.number]) for essay in new_essays]
        matches = self.comparator.add_essays(
            tokenized_texts, (essay.candidate for essay in new_essays)
        )
        self.essay_numbers += (essay.number for essay in new_essays)
        self.essay_number_set.update(essay.number for essay in new_essays)
        referrals = []
        for match in sorted(matches, key=lambda match: (match.essay, -len(match.hashes))):
            if self.comparator.index.is_confirmed(match):
                pair = self.essay_numbers[match.essay], self.essay_numbers[match.other_essay]
                for number, other_number in (pair, pair[::-1]):
                    referrals.append(
                        NewReferral(
                            number,
                            Referral.SIMILAR,
                            other=other_number,
                            share=match.shared_fraction,
                        )
                    )
        return referrals


class ComparisonCache:
    """The comparison groups that are in use. It is not thread-safe."""

    def __init__(
        self, database: Database, get_prompt_context: Callable[[str, str], PromptContext]
    ) -> None:
        """Read essays from `database`. `get_prompt_context` takes a prompt and a model version."""
        self._database, self._get_prompt_context = database, get_prompt_context
        self._groups: dict[_GroupKey, _ComparisonGroup] = {}

    def prepare_groups(self, essays: Sequence[EssayReference], revision: int) -> bool:
        """Return whether the groups of `essays` have indexed the earlier essays up to `revision`.

        If a group is incomplete, index one more batch of its essays and return False.
        """
        for key, essay in {(essay.prompt, essay.sitting): essay for essay in essays}.items():
            group = self._groups.get(key)
            if group is None or len(group.essay_numbers) > 2 * group.window_size:
                has_sitting = essay.sitting is not None
                window_size = (
                    _WINDOW_SIZE_IN_SITTING if has_sitting else _WINDOW_SIZE_WITHOUT_SITTING
                )
                with self._database.read() as connection:
                    earlier_essays = referral_cursor.list_earlier_essays(
                        connection, essay, revision, window_size
                    )
                group = self._groups[key] = _ComparisonGroup(earlier_essays, window_size)
            if group.unloaded_essays:
                oldest_essays = group.unloaded_essays[-COMPARISON_BATCH_SIZE:][::-1]
                self._add_to_group(group, oldest_essays, essay)
                del group.unloaded_essays[-COMPARISON_BATCH_SIZE:]
                return False
        return True

    def compare_essays(self, essays: Sequence[EssayReference]) -> list[NewReferral]:
        """Add `essays` to their prepared groups, and return the referrals for their matches."""
        essays_by_group: dict[_GroupKey, list[EssayReference]] = {}
        for essay in essays:
            essays_by_group.setdefault((essay.prompt, essay.sitting), []).append(essay)
        return [
            referral
            for key, group_essays in essays_by_group.items()
            for referral in self._add_to_group(self._groups[key], group_essays, group_essays[-1])
        ]

    def evict(self, essay_numbers: Collection[int]) -> None:
        """Remove the fingerprints of the erased `essay_numbers`, and the groups that are idle."""
        for key, group in list(self._groups.items()):
            if time.monotonic() > group.last_use_time + _IDLE_TIMEOUT_SECONDS:
                del self._groups[key]
            elif erased_numbers := group.essay_number_set.intersection(essay_numbers):
                group.comparator.index.remove_essays(
                    np.isin(group.essay_numbers, list(erased_numbers))
                )

    def clear(self) -> None:
        self._groups.clear()

    def _add_to_group(
        self,
        group: _ComparisonGroup,
        essays: Sequence[EssayReference],
        latest_essay: EssayReference,
    ) -> list[NewReferral]:
        group.comparator.context = self._get_prompt_context(
            latest_essay.prompt, latest_essay.model_version
        )
        group.last_use_time = time.monotonic()
        with self._database.read() as connection:
            texts = essay_repository.load_texts(
                connection, {essay.number for essay in essays} - group.essay_number_set
            )
        return group.add_essays(essays, texts)


def _tokenize_text(text: str) -> bytes:
    try:
        return extract_spaced_words(text)
    except Exception:  # an essay that failed in scoring for this reason must not block the rest
        return to_spaced_words(strip_markup_without_parsing(text))
