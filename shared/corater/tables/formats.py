"""Detect the format of a path, and open it as a `RawTable`."""

import re
import zipfile
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from corater.documents.archive import (
    ZIP_ERRORS,
    ZIP_SIGNATURE,
    ArchiveMember,
    list_directory_members,
    list_zip_members,
    translate_zip_errors,
)
from corater.documents.encoding import detect_encoding, is_binary, read_lines
from corater.documents.errors import MAX_TEXT_BYTES
from corater.documents.reader import (
    DOCUMENT_SUFFIXES,
    HTML_SUFFIXES,
    detect_document_format,
    is_exported_table,
    select_essay_files,
)
from corater.errors import InputError
from corater.qti.results import is_results_file
from corater.tables.columns import ColumnRequirements, normalize_name
from corater.tables.delimited import read_delimited_table
from corater.tables.document_rows import DOCUMENT_HEADER, read_document_table
from corater.tables.json_rows import read_json_table
from corater.tables.qti_rows import read_qti_table
from corater.tables.raw_table import RawTable
from corater.tables.score_sidecar import build_sidecar_requirements, find_sidecar, join_sidecar
from corater.tables.workbook import read_workbook_table

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
"""The start of a legacy Office file, such as xls."""
_UNSUPPORTED_SIGNATURES = (b"\x1f\x8b", b"PAR1")
"""The starts of gzip and Parquet files."""
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_DELIMITED_SUFFIXES = (".csv", ".tsv", ".txt")
_TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", *_WORKBOOK_SUFFIXES)
_HTML_START_PATTERN = re.compile(r"<(!doctype html|html|head|body|table|meta)\b", re.IGNORECASE)
_READ_CHUNK_BYTES = 2**20
_SAMPLED_ROW_COUNT = 20
_MIN_COMPLETE_ROW_FRACTION = 0.75


def open_raw_table(
    path: Path, requirements: ColumnRequirements, source_name: str, stack: ExitStack
) -> RawTable:
    """Open a file, directory or zip with the reader for its format.

    Args:
        path: An existing path that can be read repeatedly, so not a pipe.
        requirements: The requested columns, which also help to detect the format.
        source_name: The input's name in messages.
        stack: Keeps a zip open for as long as the table is read.

    Raises:
        InputError: The format is not supported, or the file is damaged.
    """
    if path.is_dir():
        return _read_collection(list_directory_members(path), requirements, source_name)
    file = ArchiveMember.from_path(path, path.parent)
    if detect_document_format(file) or (
        file.suffix != ".zip" and (file.suffix == ".docx" or not _is_plain_zip(path))
    ):
        return _read_file(file, requirements, source_name)
    with translate_zip_errors(source_name):
        members = list_zip_members(stack.enter_context(zipfile.ZipFile(path)), source_name)
        if len(members) == 1 and members[0].suffix in _TABLE_SUFFIXES:
            with members[0].open() as stream:  # the checksum is verified only at the end
                while stream.read(_READ_CHUNK_BYTES):
                    pass
            return _read_file(members[0], requirements, source_name)
        # Zipping a directory prefixes every path with the directory's name.
        if all(member.path.parts[:-1][:1] == (path.stem,) for member in members):
            members = [
                replace(member, path=member.path.relative_to(path.stem)) for member in members
            ]
        return _read_collection(members, requirements, source_name)


def _is_plain_zip(path: Path) -> bool:
    """Return whether a file is a zip of files, and not an office document, which is also a zip."""
    with path.open("rb") as file:
        if file.read(len(ZIP_SIGNATURE)) != ZIP_SIGNATURE:
            return False
    try:
        with zipfile.ZipFile(path) as archive:
            return not {"[Content_Types].xml", "mimetype"} & set(archive.namelist())
    except ZIP_ERRORS:
        return False


def _read_collection(
    members: list[ArchiveMember], requirements: ColumnRequirements, source_name: str
) -> RawTable:
    """Read a directory's or zip's files as QTI results, or as documents with any sidecar table."""
    document_count = sum(member.suffix in DOCUMENT_SUFFIXES for member in members)
    if sum(map(is_results_file, members)) >= max(document_count, 1):
        return read_qti_table(members, requirements.columns.items, source_name)
    sidecar = find_sidecar(members, requirements, source_name)
    essay_files = select_essay_files(
        [member for member in members if member is not sidecar], source_name
    )
    document_table = read_document_table(essay_files, requirements.columns.encoding)
    if sidecar is None:
        return document_table
    sidecar_name = f"{source_name}/{sidecar.path}"
    sidecar_table = _read_file(sidecar, build_sidecar_requirements(requirements), sidecar_name)
    return join_sidecar(document_table, sidecar_table, requirements, sidecar_name)


def _read_file(file: ArchiveMember, requirements: ColumnRequirements, source_name: str) -> RawTable:
    """Read one file in the format that its suffix, signature and first line indicate."""
    encoding = requirements.columns.encoding

    def read_single_essay(suffix: str) -> RawTable:
        return read_document_table([replace(file, path=file.path.with_suffix(suffix))], encoding)

    if file.suffix in (".docx", ".odt", ".rtf", ".pdf") or detect_document_format(file):
        return read_document_table([file], encoding)
    head = file.read_head()
    has_workbook_signature = head.startswith((ZIP_SIGNATURE, _OLE_SIGNATURE))
    if has_workbook_signature and file.suffix in (*_WORKBOOK_SUFFIXES, *_DELIMITED_SUFFIXES, ""):
        return read_workbook_table(file, requirements, source_name)
    if is_results_file(file):
        return read_qti_table([file], requirements.columns.items, source_name)
    has_unsupported_signature = head.startswith((*_UNSUPPORTED_SIGNATURES, ZIP_SIGNATURE))
    if has_unsupported_signature or (is_binary(head) and not encoding):
        raise _build_unsupported_error(source_name)

    iter_lines = partial(read_lines, file, encoding or detect_encoding(file), source_name)
    first_line = next(filter(None, map(str.strip, iter_lines())), "")
    is_txt = file.suffix == ".txt"
    if file.suffix in HTML_SUFFIXES or (not is_txt and _HTML_START_PATTERN.match(first_line)):
        if file.size_bytes <= MAX_TEXT_BYTES and is_exported_table("".join(iter_lines())):
            raise _build_unsupported_error(f"{source_name}, a table in HTML,")
        return read_single_essay(".html")
    if file.suffix == ".xml" or (not is_txt and first_line.startswith("<?xml")):
        raise _build_unsupported_error(source_name)
    if file.suffix in (".json", ".jsonl") or (
        first_line[:1] in ("{", "[") and file.suffix not in _DELIMITED_SUFFIXES
    ):
        return read_json_table(iter_lines, requirements, source_name)
    if is_txt and not first_line:
        return read_single_essay(".txt")
    table = read_delimited_table(iter_lines, requirements, source_name)
    if is_txt and not _is_txt_table(table, requirements, first_line):
        return read_single_essay(".txt")
    return table


def _is_txt_table(table: RawTable, requirements: ColumnRequirements, first_line: str) -> bool:
    """Return whether a .txt file is a table, as Excel can save one, and not a single essay.

    An essay may have a tab in its heading, or a column's name between two commas, but its other
    lines do not have the same number of cells.
    """
    known_name_count = requirements.count_known_names(table.header)
    if known_name_count > 1 or requirements.find_missing_columns(DOCUMENT_HEADER):
        return True
    if len(table.header) == 1:
        return normalize_name(first_line) == normalize_name(requirements.get_column_name("text"))
    if not (known_name_count or "\t" in first_line or " " not in first_line):
        return False
    try:
        rows = islice((cells for _, cells in table.iter_rows() if cells), _SAMPLED_ROW_COUNT)
        is_complete = [len(cells) == len(table.header) and cells[0].strip() != "" for cells in rows]
    except InputError:
        return known_name_count > 0
    return sum(is_complete) > _MIN_COMPLETE_ROW_FRACTION * len(is_complete)


def _build_unsupported_error(source_name: str) -> InputError:
    return InputError(
        f"{source_name} is not a format that corater reads. Give a table (CSV, TSV, JSON, JSON "
        "Lines, xlsx, xls or ods), QTI results, or essays as .txt, .docx, .odt, .rtf, .html or "
        ".pdf, alone or in a directory or a zip."
    )
