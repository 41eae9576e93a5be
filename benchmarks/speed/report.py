"""Measurements, and their formatting as Markdown."""

import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class SummaryRow(NamedTuple):
    """One row of the report's first table."""

    label: str
    value: str

    def __str__(self) -> str:
        return f"{self.label}: {self.value}"


class MarkdownTable(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __str__(self) -> str:
        header_line, *lines = (f"| {' | '.join(row)} |" for row in (self.header, *self.rows))
        return "\n".join([header_line, "|---" * len(self.header) + "|", *lines])


type Measurement = SummaryRow | MarkdownTable


def format_report(measurements: Sequence[Measurement]) -> str:
    """Format `measurements` as a table of the summary rows, the other tables, and the hardware."""
    tables = [table for table in measurements if isinstance(table, MarkdownTable)]
    if rows := [row for row in measurements if isinstance(row, SummaryRow)]:
        tables.insert(0, MarkdownTable(("what", "measured"), rows))
    return "\n\n".join([*map(str, tables), _describe_hardware()])


def format_seconds(durations: Sequence[float]) -> str:
    """Join `durations` with slashes, each to two significant digits.

    >>> format_seconds([0.0123, 12.3])
    '0.012/12'
    """
    return "/".join(f"{float(f'{seconds:.2g}'):g}" for seconds in durations)


def _describe_hardware() -> str:
    match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu_name = match[1] if match else platform.machine()
    memory_gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {cpu_name}, {memory_gigabytes:.0f} GB, "
        f"{platform.system()}, Python {platform.python_version()}."
    )
