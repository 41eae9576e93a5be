"""Parse the XML parts of a Word or OpenDocument file, which is a zip."""

import re
import zipfile
from functools import lru_cache
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from corater.documents.archive import open_entry
from corater.documents.errors import (
    MAX_MARKUP_COUNT,
    MAX_TEXT_BYTES,
    UnreadableDocumentError,
    check_size,
)


class XmlPackage:
    """A zip of XML parts, whose total size and number of tags are limited."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        """Read parts from `archive`, which the caller closes."""
        self._archive = archive
        self._total_bytes = 0
        self._tag_count = 0

    def list_parts(self, pattern: str) -> list[str]:
        """Return the names that match the regular expression `pattern` in full, in sorted order."""
        return sorted(set(filter(re.compile(pattern).fullmatch, self._archive.namelist())))

    def parse_part(self, name: str) -> Element:
        """Parse the part `name`, and remove the namespace from every tag and attribute.

        Namespaces differ between versions of a format, while the local names do not.

        Raises:
            KeyError: There is no such part.
            UnreadableDocumentError: The parts parsed so far are over a limit.
        """
        entry = self._archive.getinfo(name)
        self._total_bytes += entry.file_size
        check_size(self._total_bytes, MAX_TEXT_BYTES)
        with open_entry(self._archive, entry) as file:
            data = file.read(MAX_TEXT_BYTES)
        self._tag_count += data.count(b"<")
        if self._tag_count > MAX_MARKUP_COUNT:
            raise UnreadableDocumentError(f"is over the limit of {MAX_MARKUP_COUNT:,} XML tags.")
        root = ElementTree.fromstring(data)
        for element in root.iter():
            element.tag = _strip_namespace(element.tag)
            if attributes := element.items():
                element.attrib = {_strip_namespace(key): value for key, value in attributes}
        return root

    def parse_optional_part(self, pattern: str) -> Element:
        """Parse the first part whose name matches `pattern`, or return an empty element."""
        names = self.list_parts(pattern)
        return self.parse_part(names[0]) if names else Element("absent")


@lru_cache(1024)
def _strip_namespace(name: str) -> str:
    return name.rpartition("}")[2]
