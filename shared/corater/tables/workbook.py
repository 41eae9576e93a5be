"""Read Excel and OpenDocument workbooks."""

import datetime
import io
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from xml.etree.ElementTree import ParseError

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetVisibleEnum,
)

from corater.documents.archive import ZIP_ERRORS, ArchiveMember
from corater.errors import InputError, format_list
from corater.tables.columns import MAX_HEADER_SEARCH_ROWS, ColumnRequirements, normalize_name
from corater.tables.ooxml_escapes import decode_escapes
from corater.tables.raw_table import RawRow, RawTable
from corater.tables.shared_strings import intern_shared_strings
from corater.tables.workbook_size import check_workbook_size


def read_workbook_table(
    member: ArchiveMember, requirements: ColumnRequirements, source_name: str
) -> RawTable:
    """Return the one sheet that has the required columns.

    If no sheet has them, return the closest match, for the missing-column error to describe.

    Args:
        member: The workbook file.
        requirements: The requested columns, and the sheet if the user named one.
        source_name: The file's name in messages.

    Raises:
        InputError: The workbook is damaged or too large, or several sheets have the columns.
            Reading only the first such sheet would silently drop rows.
    """
    requested_sheet = requirements.columns.sheet
    try:
        data = member.read()
        check_workbook_size(data, requested_sheet, source_name)
        data, text_by_placeholder = intern_shared_strings(data)
        interned_cells = {
            placeholder: _format_cell(decode_escapes(text))
            for placeholder, text in text_by_placeholder.items()
        }
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
            tables = {
                sheet_name: _read_sheet(
                    workbook.get_sheet_by_name(sheet_name, load_merged_cells=False),
                    interned_cells,
                    requirements,
                    source_name,
                )
                for sheet_name in _select_sheet_names(workbook, requested_sheet, source_name)
            }
    except (CalamineError, ParseError, KeyError, *ZIP_ERRORS):
        raise InputError(
            f"{source_name} cannot be opened as a workbook: it is damaged, has a password, or is "
            "something else. Save it again as xlsx or CSV."
        ) from None
    matching_names = [
        sheet_name
        for sheet_name, table in tables.items()
        if not requirements.find_missing_columns(table.header)
    ]
    if len(matching_names) > 1:
        raise InputError(
            f"{source_name} has several sheets with these columns: {format_list(matching_names)}. "
            "Choose one with --sheet NAME."
        )
    if matching_names:
        return tables[matching_names[0]]
    return max(
        tables.values(),
        key=lambda table: (requirements.count_known_names(table.header), len(table.header)),
    )


def _select_sheet_names(
    workbook: CalamineWorkbook, requested_sheet: str | None, source_name: str
) -> list[str]:
    """Return the requested sheet, or else the visible sheets, or else all of them."""
    if requested_sheet is None:
        visible_names = [
            sheet.name
            for sheet in workbook.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        ]
        sheet_names = visible_names or workbook.sheet_names
    else:
        sheet_names = [
            name
            for name in workbook.sheet_names
            if normalize_name(name) == normalize_name(requested_sheet)
        ]
    if not sheet_names:
        raise InputError(
            f"{source_name} has no such sheet. It has: {format_list(workbook.sheet_names, 40)}."
        )
    return sheet_names


def _read_sheet(
    sheet: CalamineSheet,
    interned_cells: Mapping[str, str],
    requirements: ColumnRequirements,
    source_name: str,
) -> RawTable:
    def iter_rows() -> Iterator[RawRow]:
        if sheet.start is not None:
            rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
            for row_number, values in enumerate(rows, 1):
                cells = [interned_cells.get(cell, cell) for cell in map(_format_cell, values)]
                yield row_number, cells if any(map(str.strip, cells)) else []

    nonblank_rows = (row for row in iter_rows() if any(row[1]))
    leading_rows = list(islice(nonblank_rows, MAX_HEADER_SEARCH_ROWS))
    if not leading_rows:
        return RawTable([], iter_rows)
    header_number, header = leading_rows[requirements.find_header(leading_rows, source_name)]
    return RawTable(header, lambda: islice(iter_rows(), header_number, None))


def _format_cell(value: object) -> str:
    """Format a value as Excel displays it: the id 17 is stored as 17.0."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.15g}"
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, datetime.date):
        return value.isoformat()
    return str(value).replace("\r\n", "\n")
