"""Grouped, stratified cross-validation, and the training targets that it splits."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from corater.schema.record import Bools, Floats, Ints

FOLD_COUNT = 5


def assign_folds(group_names: Sequence[str], scores: Floats, seed: int) -> Ints:
    """Return a fold index for each essay, stratified by score.

    Args:
        group_names: Each essay's group. The essays of one group get the same fold.
        scores: Each essay's score.
        seed: Breaks ties between groups with equal mean scores.
    """
    return _rank_groups(group_names, scores, seed) % FOLD_COUNT


def iter_splits(folds: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Yield the train indices and the test indices for each distinct value in `folds`."""
    for fold in np.unique(folds):
        yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def _rank_groups(group_names: Sequence[str], scores: Floats | Ints, seed: int) -> Ints:
    """Return the rank of each essay's group by ascending mean score, breaking ties at random."""
    index_by_name: dict[str, int] = {}
    groups = np.array([index_by_name.setdefault(name, len(index_by_name)) for name in group_names])
    mean_scores = np.bincount(groups, scores) / np.bincount(groups)
    order = np.lexsort((np.random.default_rng(seed).random(len(index_by_name)), mean_scores))
    ranks: Ints = np.argsort(order)[groups]
    return ranks


@dataclass(frozen=True)
class TrainingTargets:
    """The scores and cross-validation groups of the training essays, with one row for each.

    A row may be a copy of a genuine essay: an augmented copy, or its screened variant. A copy
    shares the targets and the fold of its original. Copies are excluded from the train indices,
    since they are not samples of how students write.
    """

    scores: Floats
    """One column for the holistic score, then one for each trait."""
    ranks: Ints
    """The 1-based position of the holistic score on the scale."""
    groups: Ints
    """Essays of one group are held out together: duplicates of a text, or one pooled prompt."""
    original_rows: Ints
    """For a copy, the row of its original. For a genuine essay, its own row."""
    is_augmented: Bools
    seed: int

    @classmethod
    def from_scores(
        cls, scores: Floats, ranks: Ints, group_names: Sequence[str], seed: int
    ) -> Self:
        """Create the targets of genuine essays.

        Args:
            scores: Shape (essays, 1 + traits).
            ranks: The 1-based position of each holistic score on the scale.
            group_names: Each essay's group. The essays of one group are held out together.
            seed: Breaks ties when the groups are assigned to folds.
        """
        groups = _rank_groups(group_names, ranks, seed)
        return cls(scores, ranks, groups, np.arange(len(ranks)), np.zeros(len(ranks), bool), seed)

    def __len__(self) -> int:
        return len(self.ranks)

    @property
    def folds(self) -> Ints:
        """Each row's fold. Groups are numbered by mean score, so the folds are stratified."""
        return self.groups % FOLD_COUNT

    @property
    def is_genuine(self) -> Bools:
        """Whether each row is a student's own essay rather than a copy."""
        is_genuine: Bools = self.original_rows == np.arange(len(self))
        return is_genuine

    def with_copies(self, rows: Ints, *, is_augmented: bool = False) -> Self:
        """Return the targets with a copy of each of `rows` appended.

        A copy is augmented if `is_augmented` is set, or if the row that it copies is augmented.
        """
        source_rows = np.append(np.arange(len(self)), rows)
        return type(self)(
            self.scores[source_rows],
            self.ranks[source_rows],
            self.groups[source_rows],
            self.original_rows[source_rows],
            np.append(self.is_augmented, self.is_augmented[rows] | is_augmented),
            self.seed,
        )

    def select_rows(self, rows: Ints) -> Self:
        """Return the targets of `rows`, which must ascend and include each copy's original."""
        return type(self)(
            self.scores[rows],
            self.ranks[rows],
            self.groups[rows],
            np.searchsorted(rows, self.original_rows[rows]),
            self.is_augmented[rows],
            self.seed,
        )

    def iter_splits(self) -> Iterator[tuple[Ints, Ints]]:
        """Yield each fold's train indices (genuine essays only) and test indices (copies too)."""
        is_genuine = self.is_genuine
        for train_indices, test_indices in iter_splits(self.folds):
            yield train_indices[is_genuine[train_indices]], test_indices

    def estimate_out_of_fold(
        self, estimate: Callable[[Ints, Ints], dict[str, Floats]]
    ) -> dict[str, Floats]:
        """Call `estimate(train_indices, test_indices)` for each fold, and merge the results.

        `estimate` returns named columns with one value for each test index.
        """
        return self.merge_columns(
            (test_indices, estimate(train_indices, test_indices))
            for train_indices, test_indices in self.iter_splits()
        )

    def merge_columns(
        self, partial_columns: Iterable[tuple[Ints, dict[str, Floats]]]
    ) -> dict[str, Floats]:
        """Merge `partial_columns`, pairs of row indices and their columns, into full columns.

        A row that no pair covers is 0.
        """
        merged_columns: dict[str, Floats] = {}
        for rows, columns in partial_columns:
            for name, values in columns.items():
                merged_columns.setdefault(name, np.zeros(len(self)))[rows] = values
        return merged_columns
