"""The audit sample's ratings: which of them count towards agreement, and in what order."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import sqlalchemy as sa
from pydantic import Field

from corater.schema.record import Floats, Record
from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.essays.tables import essays
from corater_services.coordinator.ratings.review_state import UNCOUNTED, ReviewState
from corater_services.coordinator.ratings.tables import cases

_HELD_MARGIN_STDS = 3
"""By how many Poisson standard deviations held essays' ratings may exceed their expected count."""


class SampleKey(NamedTuple):
    """The prompt and model version that an audit sample, and its drift monitor, belong to."""

    prompt: str
    model_version: str


@dataclass(frozen=True)
class AuditRating:
    """A rating of an audited essay, with the machine score that it checks."""

    sample_key: SampleKey
    essay_number: int
    position: int
    rater: str
    rater_score: float
    """On one rater's scale."""
    machine_score: float
    groups: Mapping[str, str]

    @classmethod
    def from_state(cls, state: ReviewState, groups: Mapping[str, str]) -> Self | None:
        """Return the counted audit rating in `state`, with the essay's `groups`, if it has one."""
        audit = state.audit
        if not audit.is_counted:
            return None
        match (
            audit.model_version,
            audit.position,
            audit.rater,
            audit.rater_score,
            audit.machine_score,
        ):
            case str(version), int(position), str(rater), float(score), float(machine_score):
                key = SampleKey(state.prompt, version)
                return cls(key, state.essay_number, position, rater, score, machine_score, groups)
        return None


class AuditSample(Record):
    """The numbers of essays drawn and ratings counted in one audit sample, stored as JSON."""

    drawn_count: int = Field(default=0, alias="drawn")
    drawn_held_count: int = Field(default=0, alias="drawn_held")
    """How many of the drawn essays the engine held."""
    rating_count: int = Field(default=0, alias="counted")
    """How many ratings have been counted, which is also the last position assigned."""
    held_rating_count: int = Field(default=0, alias="counted_held")
    invalidated_count: int = Field(default=0, alias="invalidated")
    """How many of the counted ratings have been invalidated, so that their essays are unrated."""
    invalidated_held_count: int = Field(default=0, alias="invalidated_held")

    def with_essays(self, states: Sequence[ReviewState], sign: int = 1) -> Self:
        """Return a copy with `states` added to the drawn counts, or subtracted if `sign` is -1."""
        held_count = sum(state.audit.is_held for state in states)
        return self.model_copy(
            update={
                "drawn_count": self.drawn_count + sign * len(states),
                "drawn_held_count": self.drawn_held_count + sign * held_count,
            }
        )

    def with_invalidated_ratings(self, states: Sequence[ReviewState]) -> Self:
        """Return a copy that counts as invalidated the counted audit ratings of `states`."""
        audits = [state.audit for state in states if state.audit.is_counted]
        held_count = sum(audit.is_held for audit in audits)
        return self.model_copy(
            update={
                "invalidated_count": self.invalidated_count + len(audits),
                "invalidated_held_count": self.invalidated_held_count + held_count,
            }
        )


def assign_positions(
    tx: Transaction, key: SampleKey, sample: AuditSample
) -> tuple[list[AuditRating], AuditSample]:
    """Assign positions to the uncounted ratings that may be counted now, in essay order.

    A held essay is rated soon because its student is waiting, while the rest of the sample may
    stay unrated. So held essays' ratings count only up to about their fraction of the sample.

    Args:
        tx: The transaction to write in.
        key: Identifies the sample.
        sample: The sample's current counts.

    Returns:
        The newly counted ratings as they were loaded, and the sample's new counts.
    """
    is_uncounted = cases.c.audit_position == UNCOUNTED
    released_ratings = _load_ratings(tx, key, is_uncounted & ~cases.c.audit_held)
    held_rated_count = sample.held_rating_count - sample.invalidated_held_count
    rated_count = sample.rating_count - sample.invalidated_count
    released_rated_count = rated_count - held_rated_count + len(released_ratings)
    released_drawn_count = sample.drawn_count - sample.drawn_held_count
    rated_fraction = released_rated_count / released_drawn_count if released_drawn_count else 1
    expected_count = sample.drawn_held_count * rated_fraction
    max_held_count = math.ceil(expected_count + _HELD_MARGIN_STDS * math.sqrt(expected_count + 1))
    held_limit = max(max_held_count - held_rated_count, 0)
    held_ratings = _load_ratings(tx, key, is_uncounted & cases.c.audit_held, held_limit)

    ratings = sorted(released_ratings + held_ratings, key=lambda rating: rating.essay_number)
    if ratings:
        tx.connection.execute(
            cases.update().where(cases.c.essay == sa.bindparam("essay_number")),
            [
                {"essay_number": rating.essay_number, "audit_position": position}
                for position, rating in enumerate(ratings, sample.rating_count + 1)
            ],
        )
    new_counts = {
        "rating_count": sample.rating_count + len(ratings),
        "held_rating_count": sample.held_rating_count + len(held_ratings),
    }
    return ratings, sample.model_copy(update=new_counts)


def load_counted_ratings(
    tx: Transaction, key: SampleKey, after: int, last: int
) -> list[AuditRating]:
    """Load in `tx` the ratings of sample `key` whose positions are above `after`, up to `last`."""
    return _load_ratings(tx, key, _build_position_filter(after, last))


def count_scores_by_rater(
    connection: sa.Connection, key: SampleKey, after: int, last: int
) -> dict[str, Floats]:
    """Compute each rater's confusion counts over a range of counted ratings.

    Args:
        connection: The connection to query.
        key: Identifies the sample.
        after: The position after which the range starts.
        last: The last position in the range.

    Returns:
        By rater, an array of shape (3, cell_count): rater scores, machine scores and counts.
    """
    cell_columns = cases.c["audit_rater", "audit_score", "audit_machine"]
    query = (
        sa.select(*cell_columns, sa.func.count())
        .where(*_build_sample_filter(key), _build_position_filter(after, last))
        .group_by(*cell_columns)
    )
    cells_by_rater = defaultdict(list)
    for rater, *cell in connection.execute(query):
        cells_by_rater[rater].append(cell)
    return {
        rater: np.array(sorted(cells), dtype=float).T for rater, cells in cells_by_rater.items()
    }


def _build_sample_filter(key: SampleKey) -> list[sa.ColumnElement[bool]]:
    return [cases.c.prompt == key.prompt, cases.c.audit_version == key.model_version]


def _build_position_filter(after: int, last: int) -> sa.ColumnElement[bool]:
    return cases.c.audit_position.between(max(after, UNCOUNTED) + 1, last)


def _load_ratings(
    tx: Transaction, key: SampleKey, condition: sa.ColumnElement[bool], limit: int | None = None
) -> list[AuditRating]:
    columns = cases.c["essay", "audit_position", "audit_rater", "audit_score", "audit_machine"]
    query = (
        sa.select(*columns, essays.c.groups)
        .join_from(cases, essays, essays.c.number == cases.c.essay)
        .where(*_build_sample_filter(key), condition)
        .order_by(cases.c.audit_position, cases.c.essay)
        .limit(limit)
    )
    rows: Sequence[Any] = tx.connection.execute(query).all()
    return [
        AuditRating(key, essay_number, position, rater, rater_score, machine_score, groups or {})
        for essay_number, position, rater, rater_score, machine_score, groups in rows
    ]
