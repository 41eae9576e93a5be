"""Remove the copies of rows that a database makes internally, which an UPDATE does not reach.

PostgreSQL's ANALYZE keeps sample values of each column, which `pg_stats` shows. SQLite, when it
moves rows between pages, can leave the old bytes in a page's unused space, even with secure_delete.
"""

import sqlalchemy as sa

from corater_services.coordinator.db.tables import TABLE_NAMES

_SAMPLED_TYPES = ("integer", "bigint", "boolean")
_SAMPLED_COLUMNS = (
    *("id", "essay_id", "prompt", "model_version", "audit_version", "status"),
    *("accepted_at", "waiting_since", "claimed_by", "claimed_until", "acknowledged_at"),
    *("sitting", "waits_for", "reader"),
)
"""Columns that keep statistics, like columns of `_SAMPLED_TYPES`, because queries filter on them.
None of them holds data that an erasure removes."""
_NEVER_SAMPLED_COLUMNS = (("referrals", "essay"), ("referrals", "other"))
"""These essay numbers would reveal that an erased essay had been referred."""
_COLUMNS_WITH_STATISTICS = sa.text(
    """
    SELECT attrelid::regclass::text, quote_ident(attname), format_type(atttypid, atttypmod)
    FROM pg_attribute
    WHERE attrelid = to_regclass(:table) AND attnum > 0 AND NOT attisdropped
        AND attstattarget IS DISTINCT FROM 0
    """
)
_TABLES_EXCLUDED_FROM_REWRITE = ("texts", "models", "trail")
"""Large tables whose new rows are only appended, so SQLite does not move rows between pages."""
_STATE_NEVER_REWRITTEN, _STATE_CLEAN = 0, 1
"""Erasure states, stored in SQLite's transactional `user_version`. Any other value is the time of
the first erasure since the last rewrite, in minutes since the epoch."""


def clear_legacy_copies(connection: sa.Connection) -> None:
    """Clear the copies that an earlier release left. Call it on `connection` after migrating."""
    if connection.dialect.name == "postgresql":
        for table in TABLE_NAMES:
            _disable_sampling(connection, table)
    elif _read_erasure_state(connection) == _STATE_NEVER_REWRITTEN:
        rewrite_tables(connection)


def record_erasure(connection: sa.Connection, now: float) -> None:
    """Record on `connection` that an erasure at the time `now` may have left copies in SQLite."""
    if connection.dialect.name == "sqlite" and _read_erasure_state(connection) == _STATE_CLEAN:
        _write_erasure_state(connection, int(now // 60))


def get_pending_erasure_time(connection: sa.Connection) -> float | None:
    """Read from `connection` the time of the first erasure whose copies may remain, if any.

    The time is in seconds since the epoch, rounded down to a minute.
    """
    if (
        connection.dialect.name == "sqlite"
        and (state := _read_erasure_state(connection)) != _STATE_CLEAN
    ):
        return state * 60
    return None


def rewrite_tables(connection: sa.Connection) -> None:
    """Empty and refill each SQLite table on `connection`, which overwrites the table's old pages.

    Unlike VACUUM, this runs in a transaction and skips the texts, models and audit log.
    """
    for table in (name for name in TABLE_NAMES if name not in _TABLES_EXCLUDED_FROM_REWRITE):
        for statement in (
            f'CREATE TABLE rewritten AS SELECT * FROM "{table}"',
            f'DELETE FROM "{table}"',
            f'INSERT INTO "{table}" SELECT * FROM rewritten',
            "DROP TABLE rewritten",
        ):
            connection.exec_driver_sql(statement)
    _write_erasure_state(connection, _STATE_CLEAN)


def _disable_sampling(connection: sa.Connection, table: str) -> None:
    """Disable statistics on all but the allowed columns, so a new column is private by default."""
    columns = connection.execute(_COLUMNS_WITH_STATISTICS, {"table": table}).all()
    for sql_table, column, sql_type in columns:
        is_allowed = sql_type in _SAMPLED_TYPES or column in _SAMPLED_COLUMNS
        if not is_allowed or (table, column) in _NEVER_SAMPLED_COLUMNS:
            # Setting a column to its own type drops its statistics, and rewrites nothing.
            connection.exec_driver_sql(f"ALTER TABLE {sql_table} ALTER {column} TYPE {sql_type}")
            connection.exec_driver_sql(f"ALTER TABLE {sql_table} ALTER {column} SET STATISTICS 0")


def _read_erasure_state(connection: sa.Connection) -> int:
    return int(connection.exec_driver_sql("PRAGMA user_version").scalar_one())


def _write_erasure_state(connection: sa.Connection, state: int) -> None:
    connection.exec_driver_sql(f"PRAGMA user_version = {state}")
