"""Sending a table to a browser as a file."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, Literal

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from corater.errors import InputError
from corater_services.coordinator.settings import Settings
from corater_services.coordinator.web.dependencies import get_service
from corater_services.coordinator.web.rendering import PAGE_HEADERS
from corater_services.schemas.errors import InvalidRequestError, UnavailableError

type TableFormat = Literal["csv", "xlsx", "tsv", "jsonl", "json"]

_CHUNK_BYTES = 2**18


def send_table(
    request: Request, title: str, table_format: TableFormat, write_table: Callable[[Path], object]
) -> Response:
    """Write a table to a temporary file in the state directory, and stream it as an attachment.

    The whole file is written first, so that a failure gives an error and not a truncated file.

    Args:
        request: The request to answer.
        title: The file's name, in which each run of non-alphanumeric characters becomes a dash.
        table_format: The file's extension, which decides its format.
        write_table: Writes the table to the path that it is given.
    """
    file_name = f"{re.sub(r'[^A-Za-z0-9]+', '-', title).strip('-')}.{table_format}"
    state_directory = get_service(request, Settings).state_dir
    try:
        with TemporaryDirectory(dir=state_directory, prefix="download") as directory:
            path = Path(directory, file_name)
            write_table(path)
            size_bytes = path.stat().st_size
            file = path.open("rb")  # an open file stays readable after it is deleted
    except InputError as error:
        raise InvalidRequestError(str(error)) from None
    except OSError as error:
        raise UnavailableError(f"The file cannot be written to disk: {error.strerror}.") from None
    headers = {
        "Content-Disposition": f'attachment; filename="{file_name}"',
        "Content-Length": str(size_bytes),
        **PAGE_HEADERS,
    }
    return StreamingResponse(
        _iter_chunks(file), headers=headers, media_type="application/octet-stream"
    )


def _iter_chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
