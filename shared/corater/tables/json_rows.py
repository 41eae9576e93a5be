"""Read JSON Lines, and JSON documents that hold a list of objects."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from corater.errors import InputError
from corater.tables.columns import ColumnRequirements, normalize_name
from corater.tables.raw_table import RawRow, RawTable

MAX_KEYS = 2000
_SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")
# Numbers are decoded as strings, so that an id such as 3.91E+11 is preserved exactly.
_decode_json = json.JSONDecoder(parse_float=str, parse_int=str, strict=False).decode


def read_json_table(
    iter_lines: Callable[[], Iterator[str]], requirements: ColumnRequirements, source_name: str
) -> RawTable:
    """Return a table with a row for each JSON object and a column for each key.

    Args:
        iter_lines: Starts a new pass over the file's lines.
        requirements: The requested columns. An object that lacks them may wrap the list of essays.
        source_name: The file's name in messages.
    """

    def iter_records() -> Iterator[tuple[int, dict[str, str]]]:
        for line_number, value in _iter_values(iter_lines(), source_name):
            for row_number, item in enumerate(_unwrap_items(value, requirements), line_number):
                if not isinstance(item, dict):
                    raise InputError(
                        f"{source_name}, row {row_number} is not an object. Give each essay as "
                        '{"id": "...", "text": "..."}.'
                    )
                yield row_number, dict(_flatten_object(item))

    # Keys such as "Text" and "text" share one column, unless a single object has both.
    column_by_key: dict[str, str] = {}
    first_spellings: dict[str, str] = {}
    for _, record in iter_records():
        for json_key in record:
            if json_key not in column_by_key:
                used_columns = {column_by_key.get(other_key) for other_key in record}
                spelling = first_spellings.setdefault(normalize_name(json_key), json_key)
                column_by_key[json_key] = json_key if spelling in used_columns else spelling
        if len(column_by_key) > MAX_KEYS:
            raise InputError(
                f"{source_name} has over {MAX_KEYS} keys. Give it as a list of essays."
            )
    if not column_by_key:
        raise InputError(f"{source_name} holds no essays.")
    header = list(dict.fromkeys(column_by_key.values()))

    def iter_rows() -> Iterator[RawRow]:
        for row_number, record in iter_records():
            cells = {column_by_key.get(json_key): cell for json_key, cell in record.items()}
            yield row_number, [cells.get(column, "") for column in header]

    return RawTable(header, iter_rows)


def _iter_values(lines: Iterator[str], source_name: str) -> Iterator[tuple[int, Any]]:
    """Yield (line number, value) pairs. If the first line is not JSON, parse all as one value."""
    is_json_lines = False
    for line_number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            try:
                value = _decode_json(line)
            except json.JSONDecodeError:
                if is_json_lines:
                    raise
                value = _decode_json("".join(chain([line], lines)))
        except json.JSONDecodeError as error:
            error_line = line_number if is_json_lines else line_number + error.lineno - 1
            raise InputError(
                f"{source_name}, line {error_line} is not valid JSON: {error.msg}."
            ) from None
        except RecursionError:
            raise InputError(
                f"{source_name}, line {line_number} is nested too deeply for a table."
            ) from None
        is_json_lines = True
        yield line_number, value


def _unwrap_items(value: Any, requirements: ColumnRequirements) -> list[Any]:
    """Unwrap [...], {"essays": [...]}, and Moodle's list of sheets, [[...]]."""
    if isinstance(value, dict) and requirements.find_missing_columns(list(value)):
        arrays = [child for child in value.values() if isinstance(child, list)]
        tables = [array for array in arrays if array and isinstance(array[0], dict)]
        return tables[0] if len(tables) == 1 else [value]
    if not isinstance(value, list):
        return [value]
    if all(
        isinstance(sheet, list) and all(isinstance(row, dict) for row in sheet) for sheet in value
    ):
        return list(chain.from_iterable(value))
    return value


def _flatten_object(item: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield (column, cell) pairs. A nested key becomes `outer.inner`, or `inner` in `groups`."""
    for name, value in item.items():
        if isinstance(value, dict):
            prefix = "" if name == "groups" else f"{name}."
            for inner_name, inner_value in value.items():
                yield _format_cell(prefix + inner_name), _format_cell(inner_value)
        else:
            yield _format_cell(name), _format_cell(value)


def _format_cell(value: Any) -> str:
    if value is None or isinstance(value, float):  # only NaN and Infinity decode as floats
        return ""
    if isinstance(value, list) and all(isinstance(paragraph, str) for paragraph in value):
        value = "\n\n".join(value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if text.isascii() else _SURROGATE_PATTERN.sub("\ufffd", text)
