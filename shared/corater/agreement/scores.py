"""The human and machine scores of a set of essays, as columns."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from corater.schema.prompt import DEFAULT_PROMPT
from corater.schema.record import Floats, Ints
from corater.serialization.manifest import Baseline

MIN_GROUP_SIZE = 30
"""A smaller group's metrics are suppressed: they are noisy, and could identify a student."""


@dataclass(frozen=True)
class PairedScores:
    """Parallel columns with one entry per essay."""

    human: Floats
    machine: Floats
    """Rounded to the scale."""
    unrounded: Floats
    """The machine score before rounding."""
    human2: Floats
    """The second rating, or NaN."""
    prompts: tuple[str, ...]
    groups: Mapping[str, tuple[str | None, ...]] = field(default_factory=dict)
    """Each essay's group, or None, by group column."""

    @classmethod
    def from_baseline(cls, baseline: Baseline) -> Self:
        """Load the cross-validation scores that a model stores in `baseline`."""
        second_ratings = baseline.human2 or (None,) * len(baseline.human)
        human, machine, unrounded, human2 = (
            np.array(column, dtype=float)
            for column in (baseline.human, baseline.machine, baseline.unrounded, second_ratings)
        )
        prompts = baseline.prompts or (DEFAULT_PROMPT,) * len(human)
        return cls(human, machine, unrounded, human2, prompts, baseline.groups)

    def __len__(self) -> int:
        return len(self.human)

    def select_rows(self, rows: Ints) -> Self:
        """Return the essays at the indices `rows`."""
        groups = {name: tuple(values[row] for row in rows) for name, values in self.groups.items()}
        scores = (self.human[rows], self.machine[rows], self.unrounded[rows], self.human2[rows])
        return type(self)(*scores, tuple(self.prompts[row] for row in rows), groups)

    def select_double_scored(self) -> Self:
        """Return the essays that have a second rating."""
        return self.select_rows(np.flatnonzero(~np.isnan(self.human2)))

    def split_by_prompt(self) -> dict[str, Self]:
        """Return the essays of each prompt."""
        rows_by_prompt = group_rows_by_label(self.prompts)
        return {prompt: self.select_rows(rows) for prompt, rows in rows_by_prompt.items()}

    def split_by_group(self, column: str) -> dict[str, Self]:
        """Return the essays of each group in `column`, omitting essays with no group."""
        rows_by_group = group_rows_by_label(self.groups[column])
        return {name: self.select_rows(rows) for name, rows in rows_by_group.items()}


def group_rows_by_label(labels: Iterable[str | None]) -> dict[str, Ints]:
    """Map each distinct non-empty value of `labels`, in sorted order, to its indices."""
    rows_by_label = defaultdict(list)
    for row, label in enumerate(labels):
        if label:
            rows_by_label[label].append(row)
    return {label: np.array(rows_by_label[label]) for label in sorted(rows_by_label)}
