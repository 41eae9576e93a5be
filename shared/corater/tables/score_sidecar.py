"""The sidecar table: a file in a directory of documents, with a row of scores per document."""

from collections.abc import Iterator, Sequence

from corater.documents.archive import ArchiveMember
from corater.documents.reader import DOCUMENT_SUFFIXES
from corater.errors import InputError, format_list
from corater.tables.columns import ColumnRequirements, Columns
from corater.tables.document_rows import DOCUMENT_HEADER
from corater.tables.raw_table import RawRow, RawTable

_SIDECAR_SUFFIXES = (".csv", ".tsv", ".xlsx")


def find_sidecar(
    members: Sequence[ArchiveMember], requirements: ColumnRequirements, source_name: str
) -> ArchiveMember | None:
    """Return the one table among `members`, or None if documents alone meet `requirements`.

    Raises:
        InputError: A table is needed, and the directory or zip `source_name` has none or several.
    """
    if not (missing_names := requirements.find_missing_columns(DOCUMENT_HEADER)):
        return None
    tables = [member for member in members if member.suffix in _SIDECAR_SUFFIXES]
    if len(tables) > 1:
        paths = format_list([table.path for table in tables])
        raise InputError(
            f"{source_name} holds several tables: {paths}. Keep only the one of marks."
        )
    if not tables:
        raise InputError(
            f"{source_name}: documents have no column {format_list(missing_names)}. Put one CSV or "
            "xlsx file in the directory, with each file's name under `id` and those columns "
            "beside it."
        )
    return tables[0]


def build_sidecar_requirements(requirements: ColumnRequirements) -> ColumnRequirements:
    """Reduce `requirements` to what opening the sidecar needs: its sheet and its id column."""
    columns = Columns(id=requirements.columns.id, sheet=requirements.columns.sheet)
    return ColumnRequirements(columns, ["id"])


def join_sidecar(
    documents: RawTable, sidecar: RawTable, requirements: ColumnRequirements, sidecar_name: str
) -> RawTable:
    """Join each document to its row of the sidecar, by id.

    Args:
        documents: The table from `read_document_table`.
        sidecar: One row for each document. Its ids may include the file's suffix.
        requirements: The requested columns. If they include the score, an unreadable file with no
            sidecar row is dropped as not being an essay.
        sidecar_name: The sidecar's name in messages.

    Raises:
        InputError: An id is repeated, or a readable document and the sidecar do not match.
    """
    id_requirements = build_sidecar_requirements(requirements)
    id_requirements.check_header(sidecar.header, sidecar_name)
    id_name = id_requirements.get_column_name("id")
    id_index = id_requirements.find_column_index(sidecar.header, id_name, sidecar_name) or 0
    row_number_by_id = {cells[0]: row_number for row_number, cells in documents.iter_rows()}

    def resolve_essay_id(cell: str) -> str:
        file_name = cell.strip()
        stem, dot, suffix = file_name.rpartition(".")
        has_suffix = (dot + suffix).lower() in DOCUMENT_SUFFIXES
        return stem if has_suffix and file_name not in row_number_by_id else file_name

    width = len(sidecar.header)
    rows = [cells + [""] * (width - len(cells)) for _, cells in sidecar.iter_rows() if any(cells)]
    essay_ids = [resolve_essay_id(cells[id_index]) for cells in rows]
    cells_by_id = dict(zip(essay_ids, rows, strict=True))
    unmatched_ids = {
        essay_id
        for essay_id in cells_by_id.keys() ^ row_number_by_id.keys()
        if row_number_by_id.get(essay_id) not in documents.read_errors
    }
    if unmatched_ids or len(cells_by_id) < len(rows):
        invalid_ids = unmatched_ids or {
            essay_id for essay_id in essay_ids if essay_ids.count(essay_id) > 1
        }
        raise InputError(
            f"{sidecar_name} must have one row for each essay in its directory. Repeated, or only "
            f"in one of the two: {format_list(sorted(invalid_ids))}."
        )

    def iter_joined_rows() -> Iterator[RawRow]:
        for row_number, (essay_id, *document_cells) in documents.iter_rows():
            if essay_id in cells_by_id or "score" not in requirements.required_roles:
                cells = cells_by_id.get(essay_id, [""] * width)
                sidecar_cells = [*cells[:id_index], essay_id, *cells[id_index + 1 :]]
                yield row_number, document_cells + sidecar_cells

    header = [*documents.header[1:], *sidecar.header]
    return RawTable(header, iter_joined_rows, documents.read_errors)
