"""Detect two unclosed quotation marks that have paired up and merged several rows into one cell.

Such a cell is valid CSV. But around the line break between two merged rows, the text has the same
shape as the cells after and before the merged cell: `...,3` on one line, then `18,...` on the next.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

lazy from wordfreq import zipf_frequency

_MAX_LABEL_LENGTH = 60
"""A longer cell is prose, and not an id, a score or a label."""
_MAX_LIST_ITEM_NUMBER = 10
"""A larger number at the start of a line is more likely an id than an item of a numbered list."""
_MAX_NAME_ZIPF_FREQUENCY = 5
"""A word with this Zipf frequency or higher is unlikely to be a personal name."""
_SENTENCE_START_PATTERN = re.compile(r"[A-Z][a-z]")


def contains_merged_rows(cells: Sequence[str], delimiter: str) -> bool:
    """Return whether one of a row's `cells` appears to hold more rows separated by `delimiter`."""
    return any(
        _has_row_boundary(cell, cells[:index], cells[index + 1 :], delimiter)
        for index, cell in enumerate(cells)
        if "\n" in cell and delimiter in cell
    )


def _has_row_boundary(
    cell: str, cells_before: Sequence[str], cells_after: Sequence[str], delimiter: str
) -> bool:
    siblings = [*cells_before, *cells_after]
    # Short cells with digits have the most distinctive shapes. Else compare all non-empty cells.
    compared_indices = [
        index
        for index, sibling in enumerate(siblings)
        if _has_digit(sibling) and len(sibling) <= _MAX_LABEL_LENGTH
    ] or [index for index, sibling in enumerate(siblings) if sibling]

    def is_boundary(line: str, next_line: str) -> bool:
        """Return whether the text around a line break splits into cells shaped like `siblings`."""
        text_end, *trailing_cells = line.rsplit(delimiter, len(cells_after))
        *leading_cells, text_start = next_line.split(delimiter, len(cells_before))
        candidates = [*leading_cells, *trailing_cells]
        # In prose, a space follows a comma.
        has_leading_space = any(
            text.startswith(" ") for text in (*candidates, text_start if cells_before else "")
        )
        if len(candidates) != len(siblings) or (
            has_leading_space and not any(sibling.startswith(" ") for sibling in siblings)
        ):
            return False
        shape_matches = [
            _compute_shape(candidates[index]) == _compute_shape(siblings[index])
            for index in compared_indices
            if candidates[index]
        ]
        if sum(shape_matches) <= len(shape_matches) / 2:
            return False
        # A single name or number is weak evidence: "First,we", a list's "2," and "1,000" match too.
        if not _has_digit(siblings[compared_indices[0]]):
            are_names = bool(line) and all(map(_is_likely_name, candidates))
            return are_names and _SENTENCE_START_PATTERN.match(text_start) is not None
        if len(siblings) > 1 or not (siblings[0].isdecimal() and candidates[0].isdecimal()):
            return True
        if cells_after:
            return not text_end[-1:].isdigit()
        return int(candidates[0]) > min(int(siblings[0]), _MAX_LIST_ITEM_NUMBER)

    return any(is_boundary(*pair) for pair in pairwise(cell.split("\n")))


def _is_likely_name(cell: str) -> bool:
    return all(zipf_frequency(word, "en") < _MAX_NAME_ZIPF_FREQUENCY for word in cell.split())


def _compute_shape(cell: str) -> str:
    """Replace each number in a cell with "9", and each run of up to four words with "a".

    >>> [_compute_shape(cell) for cell in ("e-17", "ex-4", "3", "2.5", " 3")]
    ['a-9', 'a-9', '9', '9', ' 9']
    """
    if len(cell) > _MAX_LABEL_LENGTH:
        return "text"
    shape = re.sub(r"\d+(\.\d+)?", "9", cell)
    shape = re.sub(r"[^\W\d]+( [^\W\d]+){0,3}", "a", shape)
    # Letters and digits that alternate, as in a hexadecimal id, all share one shape.
    return "a9" if re.fullmatch("[a9]{3,}|9a", shape) else shape


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
