"""An index from each fingerprint to the first essay that had it, and to its frequency.

A fingerprint's frequency is the number of essays that have it independently, so a copy of a whole
essay does not count. A frequent fingerprint is a common phrase, or is from the source passage.

An essay is compared only with the first essays of its fingerprints. The cost is therefore linear in
the number of essays, and all copies of one essay match that one original.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from corater.numerics.hashing import SortedHashSet, mark_run_starts
from corater.referrals.similar.fingerprints import Fingerprints
from corater.schema.record import Bools, Ints

_WEIGHT_BY_FREQUENCY = np.array([1, 1, 1, 0.7, 0.4, 0.3, 0.2, 0])
"""The weight of a shared fingerprint, indexed by frequency."""
COMMON_FREQUENCY = len(_WEIGHT_BY_FREQUENCY) - 1
"""A fingerprint with this frequency has no weight. Frequencies saturate at it."""
_ESSAY_COUNTS, _MATCH_THRESHOLDS = (60, 500), (11, 7)
"""Interpolation points for the minimum total weight of a match, from about 30 shared words down to
20. The minimum is higher among few essays, which do not yet reveal which phrases are common."""
_COPY_FRACTION = 0.2
"""An essay is a copy of another if they share this fraction of the larger one's fingerprints."""
_NO_ESSAY = -1
"""Stored in `first_essays` for a common fingerprint whose first essay has been removed."""


class FingerprintMatch(NamedTuple):
    """Two essays that share fingerprints."""

    essay: int
    other_essay: int
    """An earlier essay."""
    shared_fraction: float
    """The fraction of the essay's fingerprints, excluding those that a third essay had first."""
    hashes: Ints
    """The shared fingerprints, in no particular order."""


class FingerprintTable(SortedHashSet):
    """Sorted fingerprints, with the first essay and the frequency of each."""

    first_essays: Ints = Field(alias="first")
    frequencies: Ints = Field(alias="users")

    @model_validator(mode="after")
    def _validate_columns(self) -> Self:
        for stored_name, column in (("first", self.first_essays), ("users", self.frequencies)):
            if column.shape != (len(self),) or column.dtype.kind not in "iu":
                raise ValueError(
                    f"{stored_name} has shape {column.shape} and dtype {column.dtype}; "
                    f"expected {len(self)} integers"
                )
        return self

    def select(self, mask: Bools) -> FingerprintTable:
        """Return the rows for which `mask` is true."""
        return FingerprintTable(
            keys=self.keys[mask],
            first_essays=self.first_essays[mask],
            frequencies=self.frequencies[mask],
        )

    def find_matches(self, fingerprints: Fingerprints) -> list[FingerprintMatch]:
        """Match the essays in `fingerprints` against those of this table, without adding them."""
        rows = self.find_indices(fingerprints.hashes)
        original_counts = fingerprints.select(rows < 0).count_by_essay()
        shared_fingerprints, rows = fingerprints.select(rows >= 0), rows[rows >= 0]
        return _collect_matches(
            shared_fingerprints,
            self.first_essays[rows],
            self.frequencies[rows],
            original_counts,
            self._match_threshold,
        )

    @cached_property
    def _match_threshold(self) -> float:
        return _compute_match_threshold(int(self.first_essays.max()))


class FingerprintIndex:
    """A log-structured merge tree: sorted tables, each at least twice the size of the next."""

    def __init__(self) -> None:
        self._tables: list[FingerprintTable] = []
        self._fingerprint_counts = np.zeros(0, np.int32)
        """Indexed by essay number, like `_author_ids`."""
        self._author_ids = np.zeros(0, np.int64)

    def __len__(self) -> int:
        """Return the number of distinct fingerprints."""
        return sum(map(len, self._tables))

    @property
    def essay_count(self) -> int:
        return len(self._fingerprint_counts)

    def add_essays(self, fingerprints: Fingerprints, author_ids: Ints) -> list[FingerprintMatch]:
        """Add a batch, and return its provisional matches for `is_confirmed` to test.

        Args:
            fingerprints: The new essays' fingerprints. The essays are numbered from `essay_count`.
            author_ids: An ID for each new essay. Essays with the same ID never match.
        """
        first_number = np.int32(self.essay_count)
        new_counts = fingerprints.count_by_essay().astype(np.int32)
        self._fingerprint_counts = np.append(self._fingerprint_counts, new_counts)
        self._author_ids = np.append(self._author_ids, author_ids)

        # Find the first essay and frequency of each distinct hash, in the index or in this batch.
        starts_hash = mark_run_starts(fingerprints.hashes)
        hashes, hash_ids = fingerprints.hashes[starts_hash], np.cumsum(starts_hash) - 1
        first_essays = fingerprints.essays[starts_hash] + first_number
        frequencies, is_new = np.ones(len(hashes), int), np.ones(len(hashes), bool)
        locations = list(self._locate_hashes(hashes))
        for table, hash_indices, rows in locations:
            first_essays[hash_indices] = table.first_essays[rows]
            frequencies[hash_indices] = table.frequencies[rows]
            is_new[hash_indices] = False

        # A fingerprint is shared if another author had it first.
        other_essays = first_essays[hash_ids]
        has_first_essay = other_essays != _NO_ESSAY
        is_same_author = self._author_ids[other_essays] == author_ids[fingerprints.essays]
        is_original, is_shared = has_first_essay & is_same_author, has_first_essay & ~is_same_author
        shared_fingerprints = fingerprints.select(is_shared)
        other_essays, hash_ids = other_essays[is_shared], hash_ids[is_shared]

        # A shared fingerprint's frequency increases, unless the essay is a copy of its first essay.
        _, pair_ids, pair_counts = np.unique(
            _pack_pairs(shared_fingerprints.essays, other_essays),
            return_inverse=True,
            return_counts=True,
        )
        larger_count = np.maximum(
            self._fingerprint_counts[shared_fingerprints.essays + first_number],
            self._fingerprint_counts[other_essays],
        )
        is_independent = pair_counts[pair_ids] < _COPY_FRACTION * larger_count
        increments = np.bincount(hash_ids[is_independent], minlength=len(hashes))
        frequencies = np.minimum(frequencies + increments, COMMON_FREQUENCY)
        for table, hash_indices, rows in locations:
            table.frequencies[rows] = frequencies[hash_indices]
        table = FingerprintTable(
            keys=hashes, first_essays=first_essays, frequencies=frequencies.astype(np.uint8)
        )
        self._append_table(table.select(is_new))

        matches = _collect_matches(
            shared_fingerprints,
            other_essays,
            frequencies[hash_ids],
            fingerprints.select(is_original).count_by_essay(),
            min(_MATCH_THRESHOLDS),
        )
        return [match._replace(essay=match.essay + int(first_number)) for match in matches]

    def is_confirmed(self, match: FingerprintMatch) -> bool:
        """Return whether `match` reaches the threshold, given the current frequencies."""
        frequencies = np.concatenate(
            [table.frequencies[rows] for table, _, rows in self._locate_hashes(match.hashes)]
        )
        total_weight = _WEIGHT_BY_FREQUENCY[frequencies].sum()
        return bool(total_weight >= _compute_match_threshold(self.essay_count))

    def remove_essays(self, essay_mask: Bools) -> None:
        """Remove the authors of the essays in `essay_mask`, and the fingerprints they had first.

        A common fingerprint remains, with no first essay, so that it still has no weight.
        """
        # Reset each author ID to the essay number, as for an essay with no candidate.
        self._author_ids[essay_mask] = np.flatnonzero(essay_mask)
        is_removed = np.append(essay_mask, False)  # `_NO_ESSAY` indexes the last entry
        for table in self._tables:
            is_common = table.frequencies == COMMON_FREQUENCY
            table.first_essays[is_removed[table.first_essays] & is_common] = _NO_ESSAY
        self._tables = [table.select(~is_removed[table.first_essays]) for table in self._tables]

    def to_table(self) -> FingerprintTable:
        return _merge_tables(self._tables)

    def _locate_hashes(self, hashes: Ints) -> Iterator[tuple[FingerprintTable, Ints, Ints]]:
        """Yield each table, the indices of the `hashes` that it contains, and their rows in it."""
        for table in self._tables:
            # A batch's hashes are sorted, so binary search is fast. The bucket index that
            # `find_indices` builds would double a table's memory.
            rows = np.searchsorted(table.keys, hashes)
            if len(table):
                hash_indices = np.flatnonzero(table.keys.take(rows, mode="clip") == hashes)
            else:
                hash_indices = rows[:0]
            yield table, hash_indices, rows[hash_indices]

    def _append_table(self, table: FingerprintTable) -> None:
        tables = [table]
        while self._tables and len(self._tables[-1]) < 2 * sum(map(len, tables)):
            tables.append(self._tables.pop())
        self._tables.append(_merge_tables(tables))


def _merge_tables(tables: list[FingerprintTable]) -> FingerprintTable:
    order = np.argsort(np.concatenate([table.keys for table in tables]), kind="stable")
    return FingerprintTable(
        keys=np.concatenate([table.keys for table in tables])[order],
        first_essays=np.concatenate([table.first_essays for table in tables])[order],
        frequencies=np.concatenate([table.frequencies for table in tables])[order],
    )


def _compute_match_threshold(essay_count: int) -> float:
    return float(np.interp(essay_count, _ESSAY_COUNTS, _MATCH_THRESHOLDS))


def _pack_pairs(essays: Ints, other_essays: Ints) -> Ints:
    """Pack each pair of essay numbers into one integer, which sorts faster than two columns."""
    pairs: Ints = essays.astype(np.int64) << 32 | other_essays.astype(np.uint32)
    return pairs


def _collect_matches(
    fingerprints: Fingerprints,
    other_essays: Ints,
    frequencies: Ints,
    original_counts: Ints,
    threshold: float,
) -> list[FingerprintMatch]:
    """Group shared fingerprints by pair of essays, and return the pairs that reach `threshold`.

    Args:
        fingerprints: The batch's fingerprints that an essay by another author had first.
        other_essays: That first essay, for each of `fingerprints`.
        frequencies: The frequency of each of `fingerprints`.
        original_counts: By essay, the number of fingerprints that its author had first.
        threshold: The minimum total weight of a match.
    """
    pairs = _pack_pairs(fingerprints.essays, other_essays)
    order = np.argsort(pairs)
    starts = np.flatnonzero(mark_run_starts(pairs[order]))
    ends = np.append(starts[1:], len(order))
    weights = _WEIGHT_BY_FREQUENCY[np.clip(frequencies[order], 0, COMMON_FREQUENCY)]
    matches = []
    for pair_index in np.flatnonzero(np.add.reduceat(weights, starts) >= threshold):
        rows = order[starts[pair_index] : ends[pair_index]]
        essay, other_essay = int(fingerprints.essays[rows[0]]), int(other_essays[rows[0]])
        shared_fraction = len(rows) / (len(rows) + int(original_counts[essay]))
        matches.append(
            FingerprintMatch(essay, other_essay, shared_fraction, fingerprints.hashes[rows])
        )
    return matches
