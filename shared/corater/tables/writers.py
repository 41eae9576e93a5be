"""Write tables one row at a time, as CSV, TSV, JSON Lines, JSON or xlsx."""

import csv
import io
import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, BinaryIO, Protocol

lazy from xlsxwriter import Workbook
lazy from xlsxwriter.exceptions import FileCreateError

from corater.atomic_write import open_atomic, translate_disk_full_error
from corater.errors import InputError
from corater.qti.results import QtiResults
from corater.schema.outcome import Outcome
from corater.tables.csv_injection import escape_formula
lazy from corater.qti.writer import open_results_writer

type CellValue = str | float | tuple[str, ...] | Mapping[str, float] | None
type WriteRow = Callable[[Sequence[CellValue]], None]
type _OpenWriter = Callable[[BinaryIO, Sequence[str]], AbstractContextManager[WriteRow]]

_LEADING_FIELDS = (
    *("id", "prompt", "model_version", "status", "machine_score", "unrounded_score"),
    *("final_score", "advisories", "reason", "p_exact"),
)
_TRAILING_FIELDS = ("release", "condition_code", "referrals")
"""The `Outcome` fields written after the trait and input columns."""
_SERVICE_FIELDS = ("sitting", "candidate", "decided_by", "appeal_open")
_MAX_EXCEL_ROWS = 1_048_576
_MAX_EXCEL_CELL_LENGTH = 32_767
_EXCEL_COLUMN_WIDTH = 16


def _convert_whole_float(cell: CellValue) -> CellValue:
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _flatten_cell(cell: CellValue) -> CellValue:
    return ";".join(cell) if isinstance(cell, tuple) else _convert_whole_float(cell)


@contextmanager
def _open_delimited_writer(
    file: BinaryIO, header: Sequence[str], delimiter: str
) -> Iterator[WriteRow]:
    text_stream = SimpleNamespace(write=lambda line: file.write(line.encode(errors="replace")))
    writer = csv.writer(text_stream, delimiter=delimiter)

    def write_row(cells: Sequence[CellValue]) -> None:
        writer.writerow(
            escape_formula(cell) if isinstance(cell, str) else cell
            for cell in map(_flatten_cell, cells)
        )

    write_row(header)
    yield write_row


def _encode_json_row(header: Sequence[str], cells: Sequence[CellValue]) -> bytes:
    return json.dumps(dict(zip(header, map(_convert_whole_float, cells), strict=True))).encode()


@contextmanager
def _open_json_lines_writer(file: BinaryIO, header: Sequence[str]) -> Iterator[WriteRow]:
    def write_row(cells: Sequence[CellValue]) -> None:
        file.write(_encode_json_row(header, cells) + b"\n")

    yield write_row


@contextmanager
def _open_json_writer(file: BinaryIO, header: Sequence[str]) -> Iterator[WriteRow]:
    row_indices = count()

    def write_row(cells: Sequence[CellValue]) -> None:
        file.write((b",\n" if next(row_indices) else b"\n") + _encode_json_row(header, cells))

    file.write(b"[")
    yield write_row
    file.write(b"\n]\n")


class _ErrorDeferringFile(io.FileIO):
    """Stores a write error instead of raising it, because XlsxWriter would leave its zip open."""

    error: OSError | None = None

    def write(self, data: Any, /) -> int:
        """Write `data` unless a write has failed, and report it as fully written either way."""
        remainder = memoryview(data)
        try:
            while remainder and not self.error:
                remainder = remainder[super().write(remainder) :]
        except OSError as error:
            self.error = error
        return len(data)


@contextmanager
def _open_workbook(file: BinaryIO) -> Iterator[Any]:
    """Yield a workbook that is buffered and zipped in a temporary directory, then copied out."""
    with (
        TemporaryDirectory(prefix="corater-") as temporary_directory,
        _ErrorDeferringFile(Path(temporary_directory, "zipped"), "w+") as zip_file,
    ):
        with translate_disk_full_error(f"A copy in {temporary_directory}"):
            options = {"constant_memory": True, "tmpdir": temporary_directory, "use_zip64": True}
            try:
                with Workbook(zip_file, options) as workbook:
                    yield workbook
            except FileCreateError as error:
                raise error.args[0] from None
            if zip_file.error:
                raise zip_file.error
        zip_file.seek(0)
        shutil.copyfileobj(zip_file, file)


def _count_utf16_units(cell: CellValue) -> int:
    """Return a cell's length as Excel counts it, with an emoji as two characters."""
    return len(cell.encode("utf-16-le", "replace")) // 2 if isinstance(cell, str) else 0


@contextmanager
def _open_xlsx_writer(file: BinaryIO, header: Sequence[str]) -> Iterator[WriteRow]:
    row_indices = count()
    with _open_workbook(file) as workbook:
        sheet = workbook.add_worksheet("corater")
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, len(header) - 1, _EXCEL_COLUMN_WIDTH)

        def write_row(cells: Sequence[CellValue]) -> None:
            row = next(row_indices)
            for column, cell in enumerate(map(_flatten_cell, cells)):
                if row >= _MAX_EXCEL_ROWS or _count_utf16_units(cell) > _MAX_EXCEL_CELL_LENGTH:
                    raise InputError(
                        f"Row {row + 1} does not fit Excel's {_MAX_EXCEL_ROWS:,} rows and "
                        f"{_MAX_EXCEL_CELL_LENGTH:,} characters a cell. Write .csv or .jsonl "
                        "instead."
                    )
                if not isinstance(cell, str):
                    sheet.write(row, column, cell)
                elif cell.startswith("<r>") and cell.endswith("</r>"):
                    # XlsxWriter would treat this as its rich-text markup, and write it unescaped.
                    sheet.write_rich_string(row, column, *cell[:2], cell[2:])
                elif cell:
                    sheet.write_string(row, column, str(cell))

        write_row(header)
        yield write_row


_WRITER_BY_SUFFIX: Mapping[str, _OpenWriter] = frozendict(
    {
        "": partial(_open_delimited_writer, delimiter=","),
        ".csv": partial(_open_delimited_writer, delimiter=","),
        ".tsv": partial(_open_delimited_writer, delimiter="\t"),
        ".jsonl": _open_json_lines_writer,
        ".ndjson": _open_json_lines_writer,
        ".json": _open_json_writer,
        ".xlsx": _open_xlsx_writer,
    }
)


@contextmanager
def write_table(path: Path | str, header: Sequence[str]) -> Iterator[WriteRow]:
    """Yield a function that appends a row. The file is replaced atomically on exit.

    Args:
        path: The output, whose suffix selects the format. "-" writes CSV to standard output.
        header: The column names.
    """
    open_writer = _WRITER_BY_SUFFIX.get(Path(path).suffix.lower())
    if open_writer is None:
        raise InputError(f"{path}: end the name with .csv, .tsv, .jsonl, .json or .xlsx.")
    with open_atomic(path) as file, open_writer(file, header) as write_row:
        yield write_row


class WriteOutcome(Protocol):
    """The function that `write_outcomes` yields."""

    def __call__(self, outcome: Outcome, input_cells: Mapping[str, str] | None = None, /) -> None:
        """Append `outcome`, with the `input_cells` of the essay's input row, by column name."""


@contextmanager
def write_outcomes(
    path: Path | str,
    *,
    traits: Sequence[str] = (),
    input_columns: Sequence[str] = (),
    include_service_fields: bool = False,
    input_path: Path | str | None = None,
    qti_results: QtiResults | None = None,
) -> Iterator[WriteOutcome]:
    """Yield a function that appends an outcome to a table, or to a copy of QTI results.

    Args:
        path: The output, as in `write_table`.
        traits: The traits that each get a `trait_NAME` column. JSON has one `traits` object
            instead, as the API does.
        input_columns: The input's columns to copy. A name already in use is prefixed `input_`.
        include_service_fields: Whether to add `revision` and the other fields that only the
            service sets.
        input_path: The input, which must not be overwritten.
        qti_results: The QTI results that the essays came from. If `path` is then a .xml, a .zip or
            a directory, it receives a scored copy of them.
    """
    if input_path:
        check_not_input(Path(path), Path(input_path))
    if qti_results and _is_qti_output(Path(path)):
        with open_results_writer(Path(path), qti_results) as write_qti_outcome:
            yield lambda outcome, _input_cells=None, /: write_qti_outcome(outcome)
        return
    leading_fields = [*_LEADING_FIELDS, *(["revision"] if include_service_fields else [])]
    trailing_fields = (
        *_TRAILING_FIELDS,
        *(_SERVICE_FIELDS if include_service_fields else ()),
        *_list_unordered_fields(),
    )
    is_json = "json" in Path(path).suffix.lower()
    header = [*leading_fields, *(["traits"] if is_json else (f"trait_{name}" for name in traits))]
    for name in input_columns:
        while name in (*header, *trailing_fields):
            name = f"input_{name}"
        header.append(name)

    with write_table(path, [*header, *trailing_fields]) as write_row:

        def write_outcome(
            outcome: Outcome, input_cells: Mapping[str, str] | None = None, /
        ) -> None:
            write_row(
                [
                    *(getattr(outcome, name) for name in leading_fields),
                    *([outcome.traits] if is_json else map(outcome.traits.get, traits)),
                    *((input_cells or {}).get(name) for name in input_columns),
                    *(getattr(outcome, name) for name in trailing_fields),
                ]
            )

        yield write_outcome


def _list_unordered_fields() -> list[str]:
    """List any fields of `Outcome` with no fixed column. They go last, so that no column moves."""
    ordered_fields = {*_LEADING_FIELDS, *_TRAILING_FIELDS, *_SERVICE_FIELDS, "revision", "traits"}
    return [name for name in Outcome.model_fields if name not in ordered_fields]


def _is_qti_output(path: Path) -> bool:
    is_file_or_stream = str(path) == "-" or (path.exists() and not path.is_dir())
    return path.suffix.lower() in (".xml", ".zip") or not (path.suffix or is_file_or_stream)


def check_not_input(output_path: Path, input_path: Path) -> None:
    """Raise an `InputError` if `output_path` is `input_path`, or an existing file under it.

    A file in an input directory may be an essay, or the sidecar table of scores.
    """
    ancestors = (output_path, *output_path.resolve().parents)
    if output_path.is_file() and input_path.exists() and any(map(input_path.samefile, ancestors)):
        raise InputError(
            f"Writing to {output_path} would replace the input. Give --out another name."
        )
