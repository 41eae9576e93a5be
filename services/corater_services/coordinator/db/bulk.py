"""Bulk statements that take their rows as plain tuples, for writes that run once per essay.

SQLAlchemy's conversion of each value would take longer than the database's own work. Values must
therefore be what the driver accepts: a JSON column needs `serialize_json`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pydantic_core
import sqlalchemy as sa

MAX_QUERY_PARAMETERS = 10_000
"""Both databases limit the number of parameters in a statement."""


class BulkStatement(NamedTuple):
    """A statement that is executed once for each row of values."""

    sql: str
    """SQL with a question mark as the placeholder for each value."""

    def execute(self, connection: sa.Connection, rows: list[tuple[Any, ...]]) -> None:
        """Execute the statement on `connection` once for each of `rows`."""
        if rows:
            placeholder = "?" if connection.dialect.paramstyle == "qmark" else "%s"
            connection.exec_driver_sql(self.sql.replace("?", placeholder), rows)


def build_insert(table: sa.Table, columns: Sequence[str]) -> BulkStatement:
    """Build an INSERT into `table`, whose rows hold the values of `columns`."""
    column_list = ", ".join(f'"{name}"' for name in columns)
    placeholders = ", ".join("?" * len(columns))
    return BulkStatement(f"INSERT INTO {table.name} ({column_list}) VALUES ({placeholders})")


def build_update(table: sa.Table, columns: Sequence[str]) -> BulkStatement:
    """Build an UPDATE of `table`, whose rows hold the values of `columns`, then the primary key."""
    assignments = ", ".join(f'"{name}" = ?' for name in columns)
    key_condition = " AND ".join(f'"{column.name}" = ?' for column in table.primary_key)
    return BulkStatement(f"UPDATE {table.name} SET {assignments} WHERE {key_condition}")


def build_increment(table: sa.Table) -> BulkStatement:
    """Build an upsert into `table`, whose rows hold the primary key, then the `total` to add."""
    key_columns = [column.name for column in table.primary_key]
    return BulkStatement(
        f"{build_insert(table, [*key_columns, 'total']).sql} "
        f"ON CONFLICT ({', '.join(key_columns)}) "
        f"DO UPDATE SET total = {table.name}.total + excluded.total"
    )


def serialize_json(value: object) -> str:
    """Serialize `value` as compact JSON."""
    return pydantic_core.to_json(value).decode()
