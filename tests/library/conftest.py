"""Fixtures that the unit tests share."""

import pytest

from corater.tables import Columns, read_rows


@pytest.fixture
def read_rows_from(tmp_path):
    """Return a function that saves `content` as the file `name` and calls `read_rows` on it."""

    def read_rows_from(content, name="essays.csv", need=("text",), unique="prompt", **columns):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_rows(path, Columns(**columns), need, unique=unique)

    return read_rows_from
