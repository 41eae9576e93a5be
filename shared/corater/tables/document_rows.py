"""Present a set of documents as a table with one row per document."""

from collections.abc import Iterator, Sequence

from corater.documents.archive import ArchiveMember
from corater.documents.lms import append_comment
from corater.documents.pdf import PdfReader
from corater.documents.reader import (
    READ_ERRORS,
    assign_essay_ids,
    describe_read_error,
    detect_document_format,
    merge_receipts,
    read_document,
)
from corater.tables.raw_table import RawRow, RawTable

DOCUMENT_HEADER = ("id", "text", "folder")


def read_document_table(essay_files: Sequence[ArchiveMember], encoding: str | None) -> RawTable:
    """Return a table with the columns `DOCUMENT_HEADER` and a row for each essay in `essay_files`.

    A file that cannot be read gets an empty text and an entry in the table's `read_errors`.
    `encoding` is that of text and HTML files, or None to detect it.
    """
    read_errors: dict[int, str] = {}
    pdf_text_cache: dict[int, str] = {}  # the rows are read several times, and PDFs are slow
    comment_by_file = merge_receipts(essay_files, encoding)
    essay_ids = assign_essay_ids(list(comment_by_file))

    def read_text(row_number: int, member: ArchiveMember, pdf_reader: PdfReader) -> str:
        if detect_document_format(member) != ".pdf":
            return read_document(member, encoding, pdf_reader)
        if row_number not in pdf_text_cache:
            pdf_text_cache[row_number] = read_document(member, encoding, pdf_reader)
        return pdf_text_cache[row_number]

    def iter_rows() -> Iterator[RawRow]:
        with PdfReader() as pdf_reader:
            for row_number, (essay_id, member) in enumerate(
                zip(essay_ids, comment_by_file, strict=True), 1
            ):
                text = ""
                try:
                    if row_number not in read_errors:
                        text = read_text(row_number, member, pdf_reader)
                except READ_ERRORS as error:
                    read_errors[row_number] = f"{member.path.name} {describe_read_error(error)}"
                if comment := comment_by_file[member]:
                    text = append_comment(text, comment)
                yield row_number, [essay_id, text, essay_id.rpartition("/")[0]]

    return RawTable(DOCUMENT_HEADER, iter_rows, read_errors)
