"""Load a long string that an xlsx workbook repeats, such as a reading passage, only once.

The file stores each distinct string once, but calamine copies it into every cell that refers to it.
So calamine is given a copy of the workbook with a short placeholder for each such string.
"""

import io
import re
import secrets
import shutil
import zipfile
from collections import Counter
from xml.etree import ElementTree

from corater.documents.archive import open_entry
from corater.tables.workbook_size import iter_xml_chunks

_STRINGS_ENTRY_NAME = "xl/sharedstrings.xml"
_MIN_ITEM_BYTES = 100
_MIN_SAVED_BYTES = 2**22
"""A smaller saving does not justify copying the workbook."""
_REFERENCE_PATTERN = re.compile(rb"""t=["']s["'][^<>]*+>\s*+<(?:\w+:)?v>\s*+(\d{1,9})""")
"""Captures the string index in a shared-string cell, `<c t="s"><v>INDEX`."""
_ITEM_TAG_PATTERN = re.compile(rb"<(/?)(?:\w+:)?si(?:\s[^<>]*?)?(/?)>")
"""Matches an `si` tag, capturing the slash of an end tag and of an empty element."""
_NAMESPACE_PREFIX_PATTERN = re.compile(rb"(</?)\w+:")


def intern_shared_strings(data: bytes) -> tuple[bytes, dict[str, str]]:
    """Replace the long, repeated strings of the workbook `data` with placeholders.

    Returns:
        The workbook to load, and the text of each placeholder, with its OOXML escapes undecoded.
        The workbook is `data` itself if it is not xlsx, or repeats little text.
    """
    if not data.startswith(b"PK"):
        return data, {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = {entry.filename.lower(): entry for entry in archive.infolist()}
        if (strings_entry := entries.get(_STRINGS_ENTRY_NAME)) is None:
            return data, {}
        reference_counts = Counter[int]()
        for name, entry in entries.items():
            if name.endswith(".xml") and entry is not strings_entry:
                for chunk in iter_xml_chunks(archive, entry):
                    reference_counts.update(map(int, _REFERENCE_PATTERN.findall(chunk)))
        with open_entry(archive, strings_entry) as file:
            strings_xml = file.read()
        if not (spans := _find_repeated_items(strings_xml, reference_counts)):
            return data, {}
        strings_xml, text_by_placeholder = _insert_placeholders(strings_xml, spans)
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy:
            copy.writestr(entries.pop(_STRINGS_ENTRY_NAME).filename, strings_xml)
            for entry in entries.values():
                with open_entry(archive, entry) as source, copy.open(entry.filename, "w") as target:
                    shutil.copyfileobj(source, target)
    return buffer.getvalue(), text_by_placeholder


def _find_repeated_items(strings_xml: bytes, reference_counts: Counter[int]) -> list[slice]:
    """Return the content span of each `si` element to replace, or none if the saving is small."""
    spans = []
    item_index = start = saved_bytes = 0
    for tag in _ITEM_TAG_PATTERN.finditer(strings_xml):
        is_end_tag, is_empty_element = tag.groups()
        size_bytes, copy_count = tag.start() - start, reference_counts[item_index] - 1
        if is_end_tag and size_bytes >= _MIN_ITEM_BYTES and copy_count > 0:
            spans.append(slice(start, tag.start()))
            saved_bytes += size_bytes * copy_count
        item_index += bool(is_end_tag or is_empty_element)
        start = tag.end()
    return spans if saved_bytes >= _MIN_SAVED_BYTES else []


def _insert_placeholders(strings_xml: bytes, spans: list[slice]) -> tuple[bytes, dict[str, str]]:
    prefix = secrets.token_hex(8)  # random, so that no real cell equals a placeholder
    parts, text_by_placeholder, offset = [], {}, 0
    for index, span in enumerate(spans):
        content = _NAMESPACE_PREFIX_PATTERN.sub(rb"\1", strings_xml[span])
        item = ElementTree.fromstring(b"<si>%b</si>" % content)
        # The text is plain or in formatted runs. A phonetic guide, `rPh/t`, is not displayed.
        elements = item.findall("{*}t") + item.findall("{*}r/{*}t")
        placeholder = f"{prefix}-{index}"
        text_by_placeholder[placeholder] = "".join(element.text or "" for element in elements)
        parts += [strings_xml[offset : span.start], f"<t>{placeholder}</t>".encode()]
        offset = span.stop
    return b"".join([*parts, strings_xml[offset:]]), text_by_placeholder
