"""Atomic file writes: a file is either replaced completely or left unchanged."""

import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from corater.errors import InputError

_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def translate_disk_full_error(path: Path | str) -> Iterator[None]:
    """Turn a disk-full `OSError`, which names no file, into an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        if error.errno not in _DISK_FULL_ERRNOS:
            raise
        raise InputError(
            f"{path} cannot be written: {error.strerror}. Free some space, or use another disk."
        ) from None


def make_temporary_path(target: Path) -> Path:
    """Return a random hidden path in the directory of `target`, for a later rename onto it."""
    return target.with_name(f".corater-{secrets.token_hex(4)}.partial")


@contextmanager
def open_atomic(path: Path | str) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` only if the block raises no exception.

    Standard output ("-"), pipes and devices such as /dev/null cannot be replaced, and are written
    directly.

    Raises:
        InputError: `path` is a directory or cannot be created, or the disk is full.
    """
    if str(path) == "-":
        with translate_disk_full_error("Standard output"):
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        return
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a directory. Name a file to write.")
    if path.exists() and not path.is_file():
        with translate_disk_full_error(path), path.open("wb") as stream:
            yield stream
        return

    target = path.resolve()
    temporary_path = make_temporary_path(target)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary_path.touch(exist_ok=False)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
    try:
        with translate_disk_full_error(path), temporary_path.open("wb") as file:
            if target.exists():
                shutil.copymode(target, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
