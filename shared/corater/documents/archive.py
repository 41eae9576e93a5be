"""List and open the files of a directory or a zip through one type, without extracting to disk."""

import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Literal, Self

from corater.errors import InputError

MAX_UNCOMPRESSED_BYTES = 2**31
MAX_ZIP_ENTRIES = 200_000
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError)
"""What reading a zip raises if it is damaged or encrypted."""
ZIP_SIGNATURE = b"PK\x03\x04"
RTF_START_PATTERN = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{\\rtf\d* ?")
_SYSTEM_FILE_NAMES = ("Thumbs.db", "desktop.ini")
_UTF8_NAME_FLAG = 0x800
_HEAD_BYTES = 4096


@dataclass(frozen=True)
class ArchiveMember:
    """One file of a directory or a zip."""

    path: PurePosixPath
    """Relative to the directory or the zip's root."""
    size_bytes: int
    opener: Callable[[], IO[bytes]]

    @classmethod
    def from_path(cls, path: Path, directory: Path) -> Self:
        """Describe the file at `path` as a member of `directory`, one of its ancestors."""
        relative_path = os.fsencode(path.relative_to(directory).as_posix()).decode(errors="replace")
        size_bytes = path.stat().st_size if path.exists() else 0  # a broken link fails on reading
        return cls(PurePosixPath(relative_path), size_bytes, lambda: path.open("rb"))

    @property
    def suffix(self) -> str:
        """The file's suffix in lower case."""
        return self.path.suffix.lower()

    def open(self, _mode: Literal["rb"] = "rb", /) -> IO[bytes]:
        """Open the file for binary reading. `_mode` exists for compatibility with `Path.open`."""
        return self.opener()

    def read(self, max_bytes: int = -1) -> bytes:
        """Return the file's first `max_bytes` bytes, or by default all of them."""
        with self.open() as file:
            return file.read(max_bytes)

    def read_head(self) -> bytes:
        """Return enough of the file's first bytes to detect its format."""
        return self.read(_HEAD_BYTES)


def list_directory_members(directory: Path) -> list[ArchiveMember]:
    """List the non-hidden files at any depth under `directory`, in natural order."""

    def raise_error(error: OSError) -> None:
        raise error

    members = []
    for parent, subdirectories, names in os.walk(directory, onerror=raise_error, followlinks=True):
        subdirectories[:] = [name for name in subdirectories if not _is_hidden(name)]
        members += [ArchiveMember.from_path(Path(parent, name), directory) for name in names]
    return _sort_visible_members(members)


def list_zip_members(archive: zipfile.ZipFile, source_name: str) -> list[ArchiveMember]:
    """List the non-hidden files of `archive`, in natural order.

    Raises:
        InputError: The zip is over a size limit. The message calls it `source_name`.
    """
    entries = [entry for entry in archive.infolist() if not entry.filename.endswith("/")]
    total_bytes = sum(entry.file_size for entry in entries)
    if len(entries) > MAX_ZIP_ENTRIES or total_bytes > MAX_UNCOMPRESSED_BYTES:
        raise InputError(
            f"{source_name} is over the limit of {MAX_ZIP_ENTRIES:,} files or "
            f"{MAX_UNCOMPRESSED_BYTES >> 30} GB unpacked. If you trust it, unzip it and give the "
            "directory."
        )
    return _sort_visible_members(
        ArchiveMember(_sanitize_path(entry), entry.file_size, partial(open_entry, archive, entry))
        for entry in entries
    )


def open_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    """Open `entry` of `archive` for reading.

    Raises:
        zipfile.BadZipFile: The entry's offset is invalid, or it is neither stored nor deflated.
            Only for those two methods does Python limit decompression to the declared size.
    """
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile(
            f"compress_type must be stored (0) or deflated (8), got {entry.compress_type}"
        )
    if entry.header_offset < 0:
        raise zipfile.BadZipFile(f"header_offset must be >= 0, got {entry.header_offset}")
    return archive.open(entry)


@contextmanager
def translate_zip_errors(source_name: str) -> Iterator[None]:
    """Turn any of `ZIP_ERRORS` into an `InputError` that names `source_name`."""
    try:
        yield
    except ZIP_ERRORS:
        raise InputError(
            f"{source_name} is a zip that is damaged, is encrypted or uses a rare compression. "
            "Download it again, or unzip it and give the directory."
        ) from None


def _sanitize_path(entry: zipfile.ZipInfo) -> PurePosixPath:
    """Return an entry's path with no drive, root or `..`, since output may be written under it."""
    name = entry.filename
    if not entry.flag_bits & _UTF8_NAME_FLAG:  # macOS writes UTF-8 without setting the flag
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    parts = re.split(r"[/\\]", re.sub(r"^[A-Za-z]:", "", name))
    return PurePosixPath(*(part for part in parts if part.strip(".")))


def _sort_visible_members(members: Iterable[ArchiveMember]) -> list[ArchiveMember]:
    """Drop hidden files, and sort the rest in natural order (9 before 10)."""
    visible_members = (
        member
        for member in members
        if member.path.name and not any(map(_is_hidden, member.path.parts))
    )
    return sorted(
        visible_members,
        # Zero-padding each number makes string order equal numeric order.
        key=lambda member: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(member.path)),
    )


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$", "__MACOSX")) or name in _SYSTEM_FILE_NAMES
