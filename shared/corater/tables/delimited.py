"""Read CSV and TSV files whose cells are quoted correctly, incorrectly or not at all.

A lenient parser lets one unclosed quotation mark consume the rows after it. Here each row is parsed
strictly by RFC 4180. If that fails, the row's first line is split at every delimiter, and in a CSV
file must then have as many cells as the header, or the row is reported.
"""

import csv
import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Self

from corater.errors import InputError
from corater.tables.columns import MAX_HEADER_SEARCH_ROWS, ColumnRequirements
from corater.tables.csv_injection import unescape_formula
from corater.tables.merged_rows import contains_merged_rows
from corater.tables.raw_table import RawRow, RawTable

MAX_CELL_LENGTH = 2**24
MAX_CELL_LINE_COUNT = 500_000
_MAX_HEADER_LINE_LENGTH = 20_000
_NO_DELIMITER = "\x1f"
"""A placeholder delimiter for a single-column file, whose commas are part of the essays."""
_DELIMITERS = (_NO_DELIMITER, ",", "\t", ";", "|")

log = logging.getLogger(__name__)


def read_delimited_table(
    iter_lines: Callable[[], Iterator[str]], requirements: ColumnRequirements, source_name: str
) -> RawTable:
    """Detect a file's header line and delimiter, and return its table.

    Args:
        iter_lines: Starts a new pass over the file's lines.
        requirements: The columns by which the header is recognized.
        source_name: The file's name in messages.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
    leading_lines = [
        line[:_MAX_HEADER_LINE_LENGTH] for line in islice(iter_lines(), MAX_HEADER_SEARCH_ROWS)
    ]
    candidates = [
        _DelimitedParser(
            source_name,
            iter_lines,
            delimiter,
            *_parse_header(leading_lines[index:], delimiter),
            header_line_index=index,
            has_space_after_delimiter=f"{delimiter} " in line,
        )
        for index, line in enumerate(leading_lines)
        for delimiter in _DELIMITERS
    ]
    if not candidates:
        raise InputError(f"{source_name} is empty.")
    headers = [(candidate.header_line_index + 1, candidate.header) for candidate in candidates]
    parser = candidates[requirements.find_header(headers, source_name)]
    return RawTable(parser.header, parser.iter_rows)


def _parse_header(lines: list[str], delimiter: str) -> tuple[list[str], int]:
    """Return the header's cells and its line count, since a quoted name may hold a line break."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return next(csv.reader(lines[:1], delimiter=delimiter, skipinitialspace=True)), 1


@dataclass
class _DelimitedParser:
    """Parses a file's rows for one choice of header line and delimiter."""

    source_name: str
    iter_lines: Callable[[], Iterator[str]]
    delimiter: str
    header: list[str]
    header_line_count: int
    header_line_index: int
    has_space_after_delimiter: bool
    warned_row_numbers: set[int] = field(default_factory=set)

    def iter_rows(self) -> Iterator[RawRow]:
        """Yield the rows after the header, in a new pass over the file."""
        lines = _PushbackLines(self.iter_lines(), self.header_line_index + self.header_line_count)
        # Positive if the exporter appears to quote cells: +2 per valid quoted row, -1 per invalid.
        quoting_evidence = 0
        for row_number, line in enumerate(lines, self.header_line_index + 2):
            cells = self._split_line(line)
            if any(cell.lstrip(" ").startswith('"') for cell in cells if '"' in cell):
                if (strict_cells := self._parse_strictly(line, lines, row_number)) is not None:
                    cells, quoting_evidence = strict_cells, quoting_evidence + 2
                elif len(cells) != len(self.header) and self.delimiter != "\t":
                    raise InputError(
                        f"{self.source_name}, row {row_number}: a quotation mark is not closed, or "
                        'one inside a quoted cell is not doubled (""). Correct the row, or save '
                        "the file as xlsx."
                    )
                else:
                    cells = (
                        [_strip_quotes(cell) for cell in cells] if quoting_evidence > 0 else cells
                    )
                    quoting_evidence -= 1
                    if self.delimiter != "\t" and line.count('"') % 2:
                        self._warn_once(
                            row_number, "a quotation is not closed; the row ends with its line."
                        )
            yield row_number, [] if line.isspace() else [unescape_formula(cell) for cell in cells]

    def _warn_once(self, row_number: int, message: str) -> None:
        if row_number not in self.warned_row_numbers:  # a file is read several times
            self.warned_row_numbers.add(row_number)
            log.warning("Warning: %s, row %d: %s", self.source_name, row_number, message)

    def _split_line(self, line: str) -> list[str]:
        return line.removesuffix("\n").split(self.delimiter)

    def _parse_strictly(
        self, first_line: str, lines: _PushbackLines, row_number: int
    ) -> list[str] | None:
        """Parse the row that starts at `first_line` by RFC 4180, taking more `lines` as needed.

        On failure, return None and push back every line that was taken.
        """
        consumed_lines = [first_line]

        def consume_lines() -> Iterator[str]:
            yield first_line
            for line in islice(lines, MAX_CELL_LINE_COUNT):
                consumed_lines.append(line)
                yield line

        reader = csv.reader(
            consume_lines(),
            delimiter=self.delimiter,
            strict=True,
            skipinitialspace=self.has_space_after_delimiter,
        )
        try:
            cells: list[str] | None = next(reader)
        except csv.Error as error:
            is_over_limit = "field limit" in str(error) or len(consumed_lines) > MAX_CELL_LINE_COUNT
            if is_over_limit and self._is_oversized_cell(consumed_lines, lines.next_index - 1):
                raise InputError(
                    f"{self.source_name}, row {row_number}: a cell is over the limit of "
                    f"{MAX_CELL_LENGTH:,} characters or {MAX_CELL_LINE_COUNT:,} lines. Remove the "
                    "row; or if the cell has taken in later rows, correct its quotation marks."
                ) from None
            cells = None
        is_tsv, column_count = self.delimiter == "\t", len(self.header)
        is_complete_tsv_line = is_tsv and len(self._split_line(first_line)) == column_count
        if cells and is_complete_tsv_line and len(cells) < column_count:
            cells = None  # a quotation mark opened in one cell and closed in a later one
        if cells and is_tsv and self._is_row_per_line(consumed_lines):
            cells = None  # not applied to CSV, because prose has many commas but few tabs
        if cells is None:
            lines.push_back(consumed_lines[1:])
        elif contains_merged_rows(cells, self.delimiter):
            raise InputError(
                f"{self.source_name}, row {row_number}: a quoted cell holds what look like further "
                "rows, as when two quotation marks are not closed. Correct the rows; or if it is "
                "all one essay, save the file as xlsx."
            )
        return cells

    def _is_oversized_cell(self, consumed_lines: list[str], last_line_index: int) -> bool:
        """Return whether exceeding a limit on a cell is due to a long cell, not an unclosed quote.

        The closing quotation mark is sought in a separate pass, so that no more lines are buffered.
        """
        if len(consumed_lines[-1]) > MAX_CELL_LENGTH:
            return True
        if self.delimiter == "\t" and self._is_row_per_line(consumed_lines):
            return False
        min_delimiter_count = len(self.header) - 1
        if not any(
            line.strip() and line.count(self.delimiter) >= min_delimiter_count
            for line in consumed_lines[1:]
        ):
            return True  # no line could be a row, so the rest of the file need not be read
        for line in islice(self.iter_lines(), last_line_index, None):
            if '"' in line:
                _, quote, remainder = line.replace('""', "").partition('"')
                if quote:
                    return remainder[:1] in ("", "\n", self.delimiter)
        return False

    def _is_row_per_line(self, lines: list[str]) -> bool:
        """Return whether there are several non-blank lines, and each is a complete row."""
        nonblank_lines = [line for line in lines if line.strip()]
        return len(nonblank_lines) > 1 and all(
            len(cells) == len(self.header) and cells[0].strip()
            for cells in map(self._split_line, nonblank_lines)
        )


def _strip_quotes(cell: str) -> str:
    """Unquote a cell whose inner quotation marks may not have been doubled."""
    return cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


class _PushbackLines:
    """An iterator of lines to which consumed lines can be returned."""

    def __init__(self, lines: Iterable[str], start_index: int) -> None:
        self._lines = islice(lines, start_index, None)
        self.next_index = start_index
        self._pending_lines: deque[str] = deque()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        line = self._pending_lines.popleft() if self._pending_lines else next(self._lines)
        self.next_index += 1
        return line

    def push_back(self, lines: list[str]) -> None:
        """Make `lines` the next to be yielded, in order."""
        self._pending_lines.extendleft(reversed(lines))
        self.next_index -= len(lines)
