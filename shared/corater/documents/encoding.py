"""Detect a file's text encoding, and decode it."""

import io
from collections.abc import Iterator
from typing import IO, Literal, Protocol

lazy from ftfy import guess_bytes

from corater.errors import InputError

_CHUNK_BYTES = 2**18
_CONTROL_BYTES = bytes([*range(9), *range(14, 32)])
"""The ASCII control characters below the space, except tab to carriage return (9 to 13)."""


class ReadableFile(Protocol):
    """A `Path` or an `ArchiveMember`."""

    def open(self, mode: Literal["rb"], /) -> IO[bytes]:
        """Open the file in `mode`, which is always binary reading."""


def detect_encoding(file: ReadableFile) -> str:
    """Guess UTF-8, UTF-16 or Windows-1252 from the first chunk of `file` that is not ASCII."""
    with file.open("rb") as stream:
        while (chunk := stream.read(_CHUNK_BYTES)).isascii():
            if not chunk:
                return "utf-8"
        # Trim a multi-byte character that the sample's end may split, which would mislead ftfy.
        sample = chunk + stream.read(_CHUNK_BYTES)
        sample = sample.rstrip(bytes(range(128, 256))) if stream.read(1) else sample
    try:
        # The newlines keep ftfy from taking classic Mac line endings as evidence of MacRoman.
        return guess_bytes((sample or chunk) + b"\n\n")[1].removesuffix("-variants")
    except UnicodeError:  # raised only after a UTF-16 byte-order mark
        return "utf-16"


def read_lines(file: ReadableFile, encoding: str, source_name: str) -> Iterator[str]:
    """Yield the lines of `file`, with universal newlines and no byte-order or end-of-file marks.

    Raises:
        InputError: `encoding` is unknown, or does not decode the file. The message calls the file
            `source_name`.
    """
    try:
        with file.open("rb") as stream, io.TextIOWrapper(stream, encoding) as lines:
            for index, line in enumerate(lines):
                # A first line that is at least one third NULs is UTF-16 that was decoded bytewise.
                if index == 0 and 3 * line.count("\0") >= len(line):
                    raise UnicodeError
                yield line.removeprefix("\ufeff").removesuffix("\x1a")
    except LookupError:
        raise InputError(f"{encoding!r} is not an encoding. Try utf-8 or cp1252.") from None
    except UnicodeError:
        raise InputError(
            f"{source_name} is not all text in the encoding {encoding}. Save it again as UTF-8, or "
            "give its encoding, as in --encoding cp1252 or --encoding utf-16-le."
        ) from None


def is_binary(head: bytes) -> bool:
    """Return whether `head`, a file's first bytes, has too many control bytes to be text."""
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        return False
    # UTF-16 without a byte-order mark has its NULs mostly at even, or mostly at odd, offsets.
    min_nul_count, max_nul_count = sorted(head[offset::2].count(0) for offset in (0, 1))
    if max_nul_count > 10 * min_nul_count + len(head) / 4:
        return False
    control_count = len(head) - len(head.translate(None, _CONTROL_BYTES))
    # Text may have 2 control bytes, or 5% of its length if that is more.
    return control_count > max(2, len(head) / 20)
