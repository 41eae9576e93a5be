"""Select the essays among a directory's or zip's files, and read each by its format."""

import io
import logging
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from xml.etree import ElementTree

lazy from lxml import etree

from corater.documents import lms
from corater.documents.archive import (
    RTF_START_PATTERN,
    ZIP_ERRORS,
    ZIP_SIGNATURE,
    ArchiveMember,
    open_entry,
)
from corater.documents.encoding import detect_encoding, is_binary, read_lines
from corater.documents.errors import (
    MAX_TEXT_BYTES,
    ONLY_PICTURES_MESSAGE,
    UnreadableDocumentError,
    check_size,
)
from corater.documents.pdf import PdfReader
from corater.errors import InputError, format_list
lazy from corater.documents.docx import BODY_PART_PATTERN, extract_docx_text
lazy from corater.documents.google_docs import exclude_exported_notes
lazy from corater.documents.odt import extract_odt_text
lazy from corater.documents.package import XmlPackage
lazy from corater.documents.rtf import extract_rtf_text

HTML_SUFFIXES = (".html", ".htm", ".xhtml")
DOCUMENT_SUFFIXES = (".txt", ".docx", *HTML_SUFFIXES, ".pdf", ".odt", ".rtf")
"""In priority order: if two files share a stem, the earlier format gets the stem as its id."""
MAX_FILE_BYTES = 2**27
"""The limit for a file that may hold pictures: Word, OpenDocument, RTF or PDF."""
READ_ERRORS = (UnreadableDocumentError, InputError, OSError, *ZIP_ERRORS)
"""What `read_document` raises for a file that cannot be read."""
_AUXILIARY_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".toml", ".md", ".corater")
_FORMAT_NAMES = frozendict({".docx": "a Word", ".odt": "an OpenDocument", ".rtf": "an RTF"})
_ODT_TYPE = b"application/vnd.oasis.opendocument.text"
_MIN_TABLE_TEXT_FRACTION = 0.8

log = logging.getLogger(__name__)


def select_essay_files(members: Sequence[ArchiveMember], source_name: str) -> list[ArchiveMember]:
    """Return every file that may be a student's work, even in a format that cannot be read.

    The assets of a saved web page are skipped. An auxiliary file, such as a table or a README, is
    skipped if its directory has a document at any depth. Otherwise it may be a student's upload.

    Args:
        members: All the files of a directory or zip.
        source_name: The name of that directory or zip in messages.

    Raises:
        InputError: No file has a readable format.
    """
    asset_directories = {
        f"{member.path.with_suffix('')}_files"
        for member in members
        if member.suffix in HTML_SUFFIXES
    }
    members = [member for member in members if str(member.path.parent) not in asset_directories]
    document_paths = [
        member.path
        for member in members
        if member.suffix in DOCUMENT_SUFFIXES
        or (member.suffix not in _AUXILIARY_SUFFIXES and detect_document_format(member))
    ]
    if not document_paths:
        raise InputError(
            f"{source_name} holds no .txt, .docx, .odt, .rtf, .html or .pdf file, and no QTI "
            "results. To read a table, name its file."
        )
    essay_directories = {directory for path in document_paths for directory in path.parents}

    index_pages = lms.find_brightspace_indexes(members)

    def is_essay(member: ArchiveMember) -> bool:
        return member not in index_pages and (
            member.suffix not in _AUXILIARY_SUFFIXES or member.path.parent not in essay_directories
        )

    if skipped_paths := [member.path for member in members if not is_essay(member)]:
        log.warning(
            "Warning: %s: not essays, so not read: %s.", source_name, format_list(skipped_paths)
        )
    return list(filter(is_essay, members))


def assign_essay_ids(essay_files: Sequence[ArchiveMember]) -> list[str]:
    """Return a unique id for each of `essay_files`: its relative path without the suffix.

    On a collision, the suffix is kept. On a second collision, the file's 1-based index is appended.
    """

    def rank_format(index: int) -> int:
        suffix = essay_files[index].suffix
        is_supported = suffix in DOCUMENT_SUFFIXES
        return DOCUMENT_SUFFIXES.index(suffix) if is_supported else len(DOCUMENT_SUFFIXES)

    index_by_id: dict[str, int] = {}
    for index in sorted(range(len(essay_files)), key=rank_format):
        path = essay_files[index].path
        candidates = str(path.with_suffix("")), str(path), f"{path} ({index + 1})"
        essay_id = next(candidate for candidate in candidates if candidate not in index_by_id)
        index_by_id[essay_id] = index
    return sorted(index_by_id, key=index_by_id.__getitem__)


def merge_receipts(
    essay_files: Sequence[ArchiveMember], encoding: str | None
) -> dict[ArchiveMember, str]:
    """Map each of `essay_files` to the student's comment on its upload, or to "".

    A Blackboard receipt, which is read in `encoding`, is omitted if it only describes uploads
    among `essay_files`. Its comment goes to them, so that the welfare check reads it.
    """
    uploads = [member for member in essay_files if not lms.has_receipt_name(member)]
    upload_keys = set(map(lms.get_attempt_key, uploads))
    comment_by_key, merged_receipts = {}, set()
    for member in filter(lms.has_receipt_name, essay_files):
        if (key := lms.get_attempt_key(member)) in upload_keys:
            with suppress(*READ_ERRORS):  # the error is reported when the receipt's row is read
                receipt = lms.parse_receipt(_decode_text_file(member, encoding))
                if receipt and not receipt.typed_text:
                    comment_by_key[key] = receipt.comment
                    merged_receipts.add(member)
    return {
        member: comment_by_key.get(lms.get_attempt_key(member), "")
        for member in essay_files
        if member not in merged_receipts
    }


def detect_document_format(member: ArchiveMember) -> str | None:
    """Return ".pdf", ".rtf", ".docx" or ".odt" if that is `member`'s content, whatever its name."""
    with suppress(OSError, ValueError, *ZIP_ERRORS):
        head = member.read_head()
        if head.startswith(b"%PDF-"):
            return ".pdf"
        if RTF_START_PATTERN.match(head):
            return ".rtf"
        if head.startswith(ZIP_SIGNATURE) and member.size_bytes <= MAX_FILE_BYTES:
            with member.open() as file, zipfile.ZipFile(file) as archive:
                if XmlPackage(archive).list_parts(BODY_PART_PATTERN):
                    return ".docx"
                if "mimetype" in archive.namelist():
                    with open_entry(archive, archive.getinfo("mimetype")) as entry:
                        return ".odt" if entry.read(len(_ODT_TYPE)) == _ODT_TYPE else None
    return None


def read_document(member: ArchiveMember, encoding: str | None, pdf_reader: PdfReader) -> str:
    """Return a document's text, or raise one of `READ_ERRORS`.

    The text is a `SourceText` if the format can exclude spans. HTML is returned with its markup,
    which scoring reads.

    Args:
        member: The file. Its content selects the format, or failing that its suffix.
        encoding: The encoding of a text or HTML file, or None to detect it.
        pdf_reader: Extracts the text of a PDF.
    """
    suffix = detect_document_format(member) or member.suffix
    if suffix not in DOCUMENT_SUFFIXES:
        raise UnreadableDocumentError(
            "is not a format that corater reads. Save it as .docx, .pdf or .txt."
        )
    if suffix in HTML_SUFFIXES:
        html = _decode_text_file(member, encoding)
        _check_html_essay(html)
        return lms.exclude_canvas_heading(html) if member.path.stem.endswith("_text") else html
    if suffix == ".txt":
        return _read_plain_text(member, encoding)
    check_size(member.size_bytes, MAX_FILE_BYTES)
    if suffix == ".pdf":
        return pdf_reader.extract_text(member.read())
    try:
        if suffix == ".rtf":
            return extract_rtf_text(member.read())
        with zipfile.ZipFile(io.BytesIO(member.read())) as archive:
            extract_text = extract_docx_text if suffix == ".docx" else extract_odt_text
            return extract_text(XmlPackage(archive))
    except ElementTree.ParseError, LookupError, ValueError, OverflowError, RecursionError:
        raise UnreadableDocumentError(
            f"is damaged, or is not {_FORMAT_NAMES[suffix]} file. Ask for it again."
        ) from None


def _decode_text_file(member: ArchiveMember, encoding: str | None) -> str:
    check_size(member.size_bytes, MAX_TEXT_BYTES)
    if not encoding and is_binary(member.read_head()):
        raise UnreadableDocumentError("is damaged, or is not a text file. Ask for it again.")
    return "".join(read_lines(member, encoding or detect_encoding(member), str(member.path)))


def _read_plain_text(member: ArchiveMember, encoding: str | None) -> str:
    text = _decode_text_file(member, encoding)
    if receipt := lms.parse_receipt(text):
        return lms.extract_typed_text(receipt)
    if lms.has_receipt_name(member):
        raise UnreadableDocumentError(
            "is named as a Blackboard receipt, but is not one in English. If it holds an essay, "
            "save that as a file of its own."
        )
    return exclude_exported_notes(text)


def describe_read_error(error: Exception) -> str:
    """Describe `error`, one of `READ_ERRORS`, as the rest of a sentence after the file's name."""
    if isinstance(error, UnreadableDocumentError):
        return str(error)
    if isinstance(error, InputError):
        return "is not text in the encoding tried. Save it as UTF-8, or give --encoding."
    if isinstance(error, OSError) and error.strerror:
        return f"cannot be opened: {error.strerror}."
    return "is damaged, or has a password. Ask for it again."


def is_exported_table(html: str) -> bool:
    """Return whether `html` is nearly all one multi-column table, as an export of responses is."""
    page = _parse_html(html)
    # Outermost tables with two cells in row 2, and a header cell or three cells in row 1.
    tables = page.xpath(
        "//table[not(ancestor::table)][(tr | */tr)[2]/*[2]][(tr | */tr)[1][th or *[3]]]"
    )
    table_length = max((len(table.xpath("normalize-space()")) for table in tables), default=0)
    page_length = len(page.xpath("normalize-space(//body)"))
    return table_length > _MIN_TABLE_TEXT_FRACTION * page_length


def _check_html_essay(html: str) -> None:
    if not html:  # the page of a blank response would still have its tags
        raise UnreadableDocumentError("is empty, as after a failed download. Ask for it again.")
    if is_exported_table(html):
        raise UnreadableDocumentError("is a table in HTML. Export it as CSV or xlsx instead.")
    page = _parse_html(html)
    if any(map(_is_redirect, page.iter("meta"))):
        raise UnreadableDocumentError("is only a link to another page. A reader must score it.")
    if page.xpath("//img") and not page.xpath("normalize-space(//body)"):
        raise UnreadableDocumentError(ONLY_PICTURES_MESSAGE)


def _is_redirect(meta: etree._Element) -> bool:
    is_refresh = meta.get("http-equiv", "").lower() == "refresh"
    return is_refresh and "url" in meta.get("content", "").lower()


def _parse_html(html: str) -> etree._Element:
    parser = etree.HTMLParser(encoding="utf-8")
    return etree.fromstring(f"<html>{html}".encode(errors="replace"), parser)
