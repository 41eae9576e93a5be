"""Detect PDF corruption that PDFium ignores: it returns what it can read, perhaps half an essay."""

import base64
import re
import zlib

_STREAM_START_PATTERN = re.compile(rb">>\s*stream\r?\n")
_FLATE_FILTER_PATTERN = re.compile(rb"/Filter\s*\[?\s*(/ASCII85Decode\s*)?/FlateDecode")
_MAX_DICTIONARY_BYTES = 2000
_MAX_TRAILER_BYTES = 4096
_CHUNK_BYTES = 2**12


def is_intact(data: bytes) -> bool:
    """Return whether the PDF in `data` has its end marker, and valid compressed streams."""
    if b"%%EOF" not in data[-_MAX_TRAILER_BYTES:]:
        return False
    # Encrypted streams, as in a file that only forbids printing, cannot be checked here.
    if b"/Encrypt" in data:
        return True
    stream_end = 0
    while match := _STREAM_START_PATTERN.search(data, stream_end):
        dictionary = data[max(stream_end, match.start() - _MAX_DICTIONARY_BYTES) : match.start()]
        if (stream_end := data.find(b"endstream", match.end())) < 0:
            return False
        filters = _FLATE_FILTER_PATTERN.search(dictionary.rpartition(b" obj")[2])
        if filters and not _can_inflate(
            data[match.end() : stream_end], is_ascii85=bool(filters[1])
        ):
            return False
    return True


def _can_inflate(stream: bytes, *, is_ascii85: bool) -> bool:
    """Return whether a stream is empty, or decompresses to its end with a valid checksum."""
    decompressor = zlib.decompressobj()
    try:
        stream = base64.a85decode(stream.strip(), adobe=True) if is_ascii85 else stream
        for offset in range(0, len(stream), _CHUNK_BYTES):
            decompressor.decompress(stream[offset : offset + _CHUNK_BYTES])
    except zlib.error, ValueError:
        return False
    return decompressor.eof or not stream.strip()
