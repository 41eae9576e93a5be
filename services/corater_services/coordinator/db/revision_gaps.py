"""Gaps in the feed's numbering, which prevent a revision from being used twice.

A restored snapshot can look exactly like the ledger that it was taken from. Each coordinator that
takes over therefore assumes that changes were lost, and starts above any revision that can have
been allocated. A cursor inside the gap can only come from a lost change, and is rejected.

A gap that is known or likely to hold lost changes is a rewind, and raises an alert.
"""

import time
from typing import NamedTuple

import sqlalchemy as sa

from corater_services.coordinator.db.tables import gaps, tallies

_MAX_REVISIONS_PER_SECOND = 100_000
"""More than a coordinator can allocate. A restored ledger cannot know how many revisions it has
lost, but Unix time times this rate exceeds every lost revision, and is exact as a JSON number."""
_REWIND_COUNTER_KIND = "rewind"
"""The `kind` of the counter row that marks a gap as a rewind. Its label is the gap's `after`."""


class RevisionGap(NamedTuple):
    """The skipped revisions above `after`, up to and including `until`."""

    after: int
    """The last revision that the ledger still had."""
    until: int
    """The last skipped revision. The next change has revision `until + 1`."""

    @property
    def created_at(self) -> float:
        """When the gap's coordinator took over, in seconds since the epoch."""
        return self.until / _MAX_REVISIONS_PER_SECOND


def compute_revision_floor(max_known_revision: int) -> int:
    """Return a revision above `max_known_revision` and above any that can have been allocated."""
    return max(int(time.time() * _MAX_REVISIONS_PER_SECOND), max_known_revision + 1)


def insert_gap(connection: sa.Connection, gap: RevisionGap) -> None:
    """Insert `gap` on `connection`."""
    connection.execute(gaps.insert(), gap._asdict())


def get_gap_after(connection: sa.Connection, revision: int) -> RevisionGap:
    """Read from `connection` the gap that starts after `revision`, which must exist."""
    return RevisionGap(*connection.execute(gaps.select().where(gaps.c.after == revision)).one())


def mark_rewind(connection: sa.Connection, gap: RevisionGap) -> None:
    """Mark `gap` as a rewind on `connection`, unless it is already marked."""
    if gap not in list_rewinds(connection):
        counter_key = {
            "kind": _REWIND_COUNTER_KIND,
            "prompt": "",
            "model_version": "",
            "label": str(gap.after),
        }
        connection.execute(tallies.insert(), counter_key | {"total": 1})


def list_rewinds(connection: sa.Connection) -> list[RevisionGap]:
    """Read from `connection` the gaps that are rewinds, oldest first."""
    labels = sa.select(tallies.c.label).where(tallies.c.kind == _REWIND_COUNTER_KIND)
    query = gaps.select().where(sa.cast(gaps.c.after, sa.Text).in_(labels)).order_by(gaps.c.after)
    return [RevisionGap(*row) for row in connection.execute(query)]
