"""Running confusion matrices of audit ratings, from which agreement statistics are computed.

Each rating is counted in several facets: overall, under its rater, and under each of its groups.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
import sqlalchemy as sa

from corater.schema.record import Floats
from corater_services.coordinator.db import bulk
from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.monitoring.tables import audit_cells
from corater_services.coordinator.ratings.audit_sample import AuditRating, SampleKey

OVERALL_FACET = "all"
RATER_FACET = "rater"
GROUP_FACET_PREFIX = "group:"
"""A group facet's name is this prefix followed by the group column's name."""
OVERALL_MATRIX = (OVERALL_FACET, "")
"""The facet and name of the matrix that counts every rating."""

_ADD_TO_CELL = bulk.build_increment(audit_cells)


def update_counts(tx: Transaction, changes: Iterable[tuple[AuditRating, int]]) -> None:
    """Apply `changes` in `tx`. Each is a rating with 1 to add it, or -1 to remove it."""
    deltas: Counter[tuple[object, ...]] = Counter()
    for rating, sign in changes:
        group_matrices = [
            (GROUP_FACET_PREFIX + column, name) for column, name in rating.groups.items() if name
        ]
        for matrix in [OVERALL_MATRIX, (RATER_FACET, rating.rater), *group_matrices]:
            deltas[*rating.sample_key, *matrix, rating.rater_score, rating.machine_score] += sign
    _ADD_TO_CELL.execute(tx.connection, [(*cell, delta) for cell, delta in deltas.items() if delta])

    # Delete each decremented cell if its total is now 0.
    empty_rows = [
        dict(zip(audit_cells.c.keys(), (*cell, 0), strict=True))
        for cell, delta in deltas.items()
        if delta < 0
    ]
    if empty_rows:
        matches_row = (column == sa.bindparam(column.name) for column in audit_cells.c)
        tx.connection.execute(audit_cells.delete().where(*matches_row), empty_rows)


def load_matrices(
    connection: sa.Connection, key: SampleKey, facet: str | None = None
) -> defaultdict[tuple[str, str], Floats]:
    """Load a sample's confusion matrices.

    Args:
        connection: The connection to query.
        key: Identifies the sample.
        facet: Restricts the result to one facet.

    Returns:
        By facet and name, an array of shape (3, cell_count): scores on one rater's scale, machine
        scores and counts. A missing matrix has no cells.
    """
    query = sa.select(*audit_cells.c["facet", "name", "human", "machine", "total"]).where(
        audit_cells.c.prompt == key.prompt, audit_cells.c.model_version == key.model_version
    )
    if facet:
        query = query.where(audit_cells.c.facet == facet)
    cells_by_matrix = defaultdict(list)
    for row_facet, name, *cell in connection.execute(query):
        cells_by_matrix[row_facet, name].append(cell)
    matrices = {
        matrix: np.array(sorted(cells), dtype=float).T
        for matrix, cells in sorted(cells_by_matrix.items())
    }
    return defaultdict(lambda: np.zeros((3, 0)), matrices)
