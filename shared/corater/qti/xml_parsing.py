"""Parse an untrusted QTI file without entity expansion, and in bounded memory."""

from contextlib import suppress
from functools import cache

lazy from lxml import etree

from corater.documents.archive import ZIP_ERRORS, ArchiveMember
from corater.documents.errors import MAX_TEXT_BYTES, UnreadableDocumentError, check_size

MAX_MARKUP_COUNT = 500_000
"""The most tags and attributes in a file. An item has about 40; each uses up to 600 bytes."""


class _EndOfProlog(Exception):
    """Stops the parser at the root element, after which no DOCTYPE can occur."""


class _PrologTarget:
    """An lxml parser target that rejects a DOCTYPE before its declarations are parsed."""

    def doctype(self, *_identifiers: object) -> None:
        raise UnreadableDocumentError("has a DOCTYPE, which QTI results do not. Export it again.")

    def start(self, _tag: object, _attributes: object) -> None:
        raise _EndOfProlog

    def close(self) -> None:
        """Do nothing. lxml requires this method."""


@cache  # lxml takes longer to inspect a target than to parse a typical file
def _get_prolog_parser() -> etree.XMLParser:
    return etree.XMLParser(target=_PrologTarget(), resolve_entities=False)


def parse_xml(member: ArchiveMember) -> etree._Element:
    """Return the root element of `member`.

    Raises:
        UnreadableDocumentError: The file exceeds a limit, is not well-formed, or has a DOCTYPE.
    """
    check_size(member.size_bytes, MAX_TEXT_BYTES)
    try:
        data = member.read()
        _check_markup_count(data)
        with suppress(_EndOfProlog):
            etree.fromstring(data, _get_prolog_parser())
        # huge_tree lifts the limit of 10 MB on one text node, so that a long response or an
        # uploaded file does not fail the other items. Without a DOCTYPE there are no entities.
        return etree.fromstring(data, etree.XMLParser(resolve_entities=False, huge_tree=True))
    except (etree.XMLSyntaxError, OSError, *ZIP_ERRORS) as error:
        limit_codes = etree.ErrorTypes.ERR_RESOURCE_LIMIT, etree.ErrorTypes.ERR_NAME_TOO_LONG
        if isinstance(error, etree.XMLSyntaxError) and error.code in limit_codes:
            raise UnreadableDocumentError(
                "is over the XML parser's limit on nesting depth or markup length. Export it with "
                "each response escaped as text."
            ) from None
        raise UnreadableDocumentError("is damaged, or is not XML. Export it again.") from None


def _check_markup_count(data: bytes) -> None:
    """Reject `data` if its tags (`<`) and attributes (`=`) exceed `MAX_MARKUP_COUNT`."""
    if data.count(b"<") + data.count(b"=") > MAX_MARKUP_COUNT:
        raise UnreadableDocumentError(
            f"is over the limit of {MAX_MARKUP_COUNT:,} XML tags and attributes. Export fewer "
            "items in each file."
        )
