"""Read essays from any supported file as typed rows, and write outcomes to tables."""

from corater.tables.columns import Columns
from corater.tables.rows import Row
from corater.tables.table import Table, open_table, read_rows
from corater.tables.writers import write_outcomes, write_table

__all__ = ["Columns", "Row", "Table", "open_table", "read_rows", "write_outcomes", "write_table"]
