"""Reject a workbook that would take too much memory, before it is loaded.

Calamine allocates every cell in a sheet's bounding box, so one stray cell far from the table costs
gigabytes.
"""

import io
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import batched
from pathlib import PurePosixPath
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook
lazy from xlsxwriter.utility import xl_col_to_name

from corater.child_process import ChildDiedError, ChildProcess
from corater.documents.archive import open_entry
from corater.errors import InputError
from corater.tables.columns import normalize_name

MAX_UNCOMPRESSED_BYTES = 2**30
MAX_REPEATED_BYTES = 2**28
MAX_BINARY_WORKBOOK_MEMORY_BYTES = 2**30
BASE_CELL_LIMIT = 2_000_000
CELL_LIMIT_PER_FILLED_CELL = 20
"""A sheet's bounding box may have `BASE_CELL_LIMIT` cells, plus this many per filled cell."""
_XLSX_FILLED_CELL_PATTERN = re.compile(
    rb"""<(?:\w+:)?c\s(?>[^<>]*?\br=["']([A-Z]{1,3})(\d{1,9})["'])[^<>]*+(?<!/)>(?!</)"""
)
"""Captures the column letters and row number of a cell element that has content."""
_ODS_TAG_PATTERN = re.compile(rb"<table:(?:covered-)?(table|table-row|table-cell)(\s[^<>]*+|/)?>")
_ODS_REPEAT_PATTERN = re.compile(rb"""-repeated=["'](\d{1,18})""")
_ODS_SHEET_NAME_PATTERN = re.compile(rb"""table:name=("[^"]*"|'[^']*')""")
_CHUNK_BYTES = 2**20


@dataclass
class _SheetExtent:
    """The extent of a sheet's filled cells. A cell is a 1-based (column, row) pair."""

    sheet_name: str
    filled_count: int = 0
    repeated_bytes: int = 0
    """The size of the copies of cells that an ods file stores once, with a repeat count."""
    rightmost_cell: tuple[int, int] = (0, 0)
    bottom_cell: tuple[int, int] = (0, 0)

    def include_cell(self, column: int, row: int) -> None:
        """Grow the extent to include the cell at `column` and `row`."""
        self.rightmost_cell = max(self.rightmost_cell, (column, row))
        self.bottom_cell = (column, row) if row > self.bottom_cell[1] else self.bottom_cell


def check_workbook_size(data: bytes, requested_sheet: str | None, source_name: str) -> None:
    """Raise an `InputError` if a workbook is too large, or has a huge, sparse sheet.

    Args:
        data: The workbook file. A binary one, xls or xlsb, is checked by loading it.
        requested_sheet: The only sheet that will be loaded, or None to check all.
        source_name: The file's name in messages.
    """
    if not data.startswith(b"PK"):
        _check_memory_use(data, requested_sheet, source_name)
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNCOMPRESSED_BYTES:
            raise InputError(
                f"{source_name} is over the limit of {MAX_UNCOMPRESSED_BYTES >> 20} MB unpacked. "
                "Save it as CSV."
            )
        if "xl/workbook.bin" in map(str.lower, archive.namelist()):
            _check_memory_use(data, requested_sheet, source_name)
        is_ods = "content.xml" in archive.namelist()
        extents = _measure_ods_sheets(archive) if is_ods else list(_measure_xlsx_sheets(archive))
        # Calamine loads every sheet of an ods file, whichever is requested.
        if sum(extent.repeated_bytes for extent in extents) > MAX_REPEATED_BYTES:
            raise InputError(
                f"{source_name} is over the limit of {MAX_REPEATED_BYTES >> 20} MB of text in "
                "repeated rows and cells. Save it as xlsx or CSV."
            )
        for extent in extents:
            if requested_sheet is None or normalize_name(requested_sheet) == normalize_name(
                extent.sheet_name
            ):
                _check_extent(extent, source_name)


def _check_memory_use(data: bytes, requested_sheet: str | None, source_name: str) -> None:
    """Load a binary workbook, whose records are not scanned, in a process with limited memory."""
    with ChildProcess(
        _create_workbook_loader,
        environment={"OPENBLAS_NUM_THREADS": "1"},  # each thread's memory counts to the limit
        max_memory_bytes=MAX_BINARY_WORKBOOK_MEMORY_BYTES,
        discard_stderr=True,
    ) as process:
        try:
            process.call((data, requested_sheet))
        except ChildDiedError:
            raise InputError(
                f"{source_name} is damaged, or is over the limit of "
                f"{MAX_BINARY_WORKBOOK_MEMORY_BYTES >> 20} MB of memory for xls and xlsb. Save it "
                "as xlsx or CSV."
            ) from None


def _create_workbook_loader() -> Callable[[tuple[bytes, str | None]], int]:
    return _load_sheets


def _load_sheets(request: tuple[bytes, str | None]) -> int:
    """Hold the requested sheet, or every sheet, of a workbook in memory, and count them."""
    data, requested_sheet = request
    sheets = []
    # The parent meets the same error, and reports it.
    with suppress(CalamineError), CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
        sheets = [
            workbook.get_sheet_by_name(name, load_merged_cells=False)
            for name in workbook.sheet_names
            if requested_sheet is None or normalize_name(name) == normalize_name(requested_sheet)
        ]
    return len(sheets)


def _check_extent(extent: _SheetExtent, source_name: str) -> None:
    cell_count = extent.rightmost_cell[0] * extent.bottom_cell[1]
    if cell_count > BASE_CELL_LIMIT + CELL_LIMIT_PER_FILLED_CELL * extent.filled_count:
        corners = dict.fromkeys((extent.rightmost_cell, extent.bottom_cell))
        addresses = " and ".join(f"{xl_col_to_name(column - 1)}{row}" for column, row in corners)
        raise InputError(
            f"{source_name}, sheet {extent.sheet_name!r}, reaches as far as {addresses}, but is "
            "nearly all empty. Delete any stray cell there, or choose another sheet with --sheet."
        )


def _measure_xlsx_sheets(archive: zipfile.ZipFile) -> Iterator[_SheetExtent]:
    if "xl/workbook.xml" not in archive.namelist():
        return
    workbook, relationships = (
        ElementTree.fromstring(archive.read(f"xl/{entry_name}"))
        for entry_name in ("workbook.xml", "_rels/workbook.xml.rels")
    )
    targets = {link.get("Id"): link.get("Target", "") for link in relationships}
    entries = {entry.filename.lower(): entry for entry in archive.infolist()}
    for sheet in workbook.iterfind(".//{*}sheet"):
        link_id = next((value for name, value in sheet.items() if name.endswith("}id")), None)
        target = str(PurePosixPath("xl", targets.get(link_id, ""))).lstrip("/").lower()
        extent = _SheetExtent(sheet.get("name", ""))
        for chunk in iter_xml_chunks(archive, entries[target]) if target in entries else ():
            addresses = _XLSX_FILLED_CELL_PATTERN.findall(chunk)
            extent.filled_count += len(addresses)
            for letters, row in dict(addresses).items():  # the last cell of each column
                extent.include_cell(_parse_column_letters(letters), int(row))
        yield extent


def _parse_column_letters(letters: bytes) -> int:
    """Convert A to 1, Z to 26, AA to 27, and so on."""
    return sum(
        (letter - ord("A") + 1) * 26**exponent for exponent, letter in enumerate(reversed(letters))
    )


def _measure_ods_sheets(archive: zipfile.ZipFile) -> list[_SheetExtent]:
    """Return each sheet's extent, summing repeat counts because ODS cells have no address."""
    extents, row, column = [_SheetExtent("")], 0, 0
    row_repeat_count, copy_count = 1, 0
    for chunk in iter_xml_chunks(archive, archive.getinfo("content.xml")):
        # The bytes up to the next tag are the content of a cell, which may span several chunks.
        leading_content, *parts = _ODS_TAG_PATTERN.split(chunk)
        extents[-1].repeated_bytes += copy_count * len(leading_content)
        for tag, raw_attributes, content in batched(parts, 3, strict=True):
            attributes, copy_count = raw_attributes or b"", 0
            repeat_count = int(match[1]) if (match := _ODS_REPEAT_PATTERN.search(attributes)) else 1
            if tag == b"table":
                match = _ODS_SHEET_NAME_PATTERN.search(attributes)
                quoted_name = match[1] if match else b'""'
                # Parsing the name as an attribute decodes its XML entities.
                sheet_name = ElementTree.fromstring(b"<a b=%b/>" % quoted_name).attrib["b"]
                extents.append(_SheetExtent(sheet_name))
                row = 0
            elif tag == b"table-row":
                row, column, row_repeat_count = row + repeat_count, 0, repeat_count
            else:
                column += repeat_count
                if b"value" in attributes:
                    extents[-1].filled_count += 1
                    extents[-1].include_cell(column, row)
                    copy_count = max(row_repeat_count * repeat_count - 1, 0)
                    extents[-1].repeated_bytes += copy_count * (len(attributes) + len(content))
    return extents


def iter_xml_chunks(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    """Yield the XML `entry` of `archive` in chunks that end with `</`, splitting no start tag."""
    remainder = b""
    with open_entry(archive, entry) as file:
        while data := file.read(_CHUNK_BYTES):
            chunk, separator, remainder = (remainder[-_CHUNK_BYTES:] + data).rpartition(b"</")
            yield chunk + separator
