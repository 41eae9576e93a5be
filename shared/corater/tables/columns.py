"""Column selection: the user's column names, header detection and name matching."""

import logging
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from corater.errors import InputError, format_list
from corater.tables.raw_table import RawRow

ROLES = ("id", "prompt", "text", "score", "score2", "rater", "machine", "p_exact")
"""The fields of `Columns` that each name one column."""
MAX_HEADER_SEARCH_ROWS = 50
"""The number of leading rows searched for the header, which a title and notes may precede."""

_MAX_COMPARED_LENGTH = 10_000
_MAX_KNOWN_NAME_LENGTH = 1000
_MAX_DISPLAYED_LENGTH = 60
_MAX_DISPLAYED_COLUMN_COUNT = 40
_MAX_COLUMN_NUMBER_DIGITS = 5
_MAX_NAME_LIKE_LENGTH = 40
_MAX_NAME_LIKE_WORD_COUNT = 4
_MIN_PARTIAL_WORD_PREFIX_LENGTH = 12
_TYPICAL_HEADER_NAMES = frozenset({"id", "timestamp"})
_LIKELY_NAME_PATTERNS = frozendict(
    id=re.compile(r"(.*_)?(id|number)"),
    prompt=re.compile(
        r"(.*_)?(essay)?(prompt|set|topic|task|question|item|assignment)(_?(id|name|no|num|number))?"
    ),
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Columns:
    """The name of the column for each role. Names match regardless of case and extra spaces.

    A field left as None selects the column named after the field, which may be absent. An
    explicitly named column must exist. It may be given by its 1-based number, or by a prefix that
    matches no other column.
    """

    id: str | None = None
    prompt: str | None = None
    text: str | None = None
    score: str | None = None
    score2: str | None = None
    rater: str | None = None
    groups: Sequence[str] = ()
    traits: Sequence[str] = ()
    sheet: str | None = None
    encoding: str | None = None
    machine: str | None = None
    p_exact: str | None = None
    codes: Sequence[str] = ()
    """Values of a score cell that mean "no attempt", besides the standard condition codes."""
    items: Sequence[str] = ()
    """The QTI items to read, each as `IDENTIFIER` or `IDENTIFIER=PROMPT`."""


def normalize_name(name: str) -> str:
    """Case-fold `name`, remove its invisible characters, and join its words with `_`."""
    visible_name = re.sub("[\ufeff\u200b]", "", unicodedata.normalize("NFKC", name))
    return "_".join(re.split(r"[\s_-]+", visible_name.strip().casefold()))


def is_likely_column(role: str, name: str) -> bool:
    """Return whether a column's `name` suggests `role`, which is "id" or "prompt"."""
    return _LIKELY_NAME_PATTERNS[role].fullmatch(normalize_name(name)) is not None


@dataclass(frozen=True)
class ColumnRequirements:
    """The columns that a caller requests from a file, and their lookup in its header."""

    columns: Columns
    required_roles: Collection[str]

    def get_column_name(self, role: str) -> str:
        """Return the name that the user gave for `role`, or else the role itself."""
        return getattr(self.columns, role) or role

    def get_required_columns(self) -> dict[str, str]:
        """Map the name of each column that must exist to its role, "group" or "trait"."""
        return {
            **{
                self.get_column_name(role): role
                for role in ROLES
                if role in self.required_roles or getattr(self.columns, role)
            },
            **dict.fromkeys(self.columns.groups, "group"),
            **dict.fromkeys(self.columns.traits, "trait"),
        }

    def find_missing_columns(self, header: Sequence[str]) -> list[str]:
        """Return the required names that match no column of `header`."""
        return [name for name in self.get_required_columns() if not self._match_name(header, name)]

    def count_known_names(self, cells: Sequence[str]) -> int:
        """Count the distinct requested or default column names among `cells`."""
        names = {
            *map(normalize_name, self.get_required_columns()),
            *(normalize_name(self.get_column_name(role)) for role in ROLES),
        }
        names = {name for name in names if not _is_column_number(name, cells)}
        return len(
            names.intersection(
                normalize_name(cell) for cell in cells if len(cell) < _MAX_KNOWN_NAME_LENGTH
            )
        )

    def find_header(self, rows: Sequence[RawRow], source_name: str) -> int:
        """Return the index in `rows` of the header: the first row with the most known names.

        Logs a warning if a row above the header looks like data.

        Args:
            rows: The file's leading rows. One line may appear several times, split at different
                delimiters.
            source_name: The file's name in messages.
        """

        def rank_candidate(index: int) -> tuple[int, bool, bool, int, int]:
            row_number, cells = rows[index]
            known_count, name_count = self.count_known_names(cells), sum(map(_is_name_like, cells))
            has_prefix_match = any(
                _match_prefix(cells, name) for name in self._list_explicit_names()
            ) and self._is_header(cells)
            is_plausible = known_count > 0 or name_count > 1
            return known_count, has_prefix_match, is_plausible, -row_number, name_count

        header_index = max(range(len(rows)), key=rank_candidate)
        header_number, header = rows[header_index]
        skipped_numbers = [
            row_number
            for row_number, cells in rows
            if row_number < header_number and 1 < _count_nonblank(header) == _count_nonblank(cells)
        ]
        if skipped_numbers and not self.find_missing_columns(header):
            log.warning(
                "Warning: %s: the header is row %d, so row %s above it is not read.",
                *(source_name, header_number, format_list(sorted(set(skipped_numbers)))),
            )
        return header_index

    def check_header(self, header: Sequence[str], source_name: str) -> None:
        """Raise an `InputError` that names `source_name` if `header` lacks a required column."""
        missing_names = self.find_missing_columns(header)
        if not missing_names:
            return
        # In a file without a header these cells are an essay, which no message may quote.
        is_real_header = self.count_known_names(header) > 1 or (
            _TYPICAL_HEADER_NAMES & {normalize_name(name[:20]) for name in header}
        )
        labels = [
            _format_column_name(index, name) if is_real_header or _is_name_like(name) else "(text)"
            for index, name in enumerate(header)
            if name.strip()
        ]
        summary = (
            f"Its columns are: {format_list(labels, _MAX_DISPLAYED_COLUMN_COUNT)}."
            if labels
            else "It has no columns."
        )
        roles = self.get_required_columns()
        options = [f"--{roles[name].replace('_', '-')}-column NAME" for name in missing_names]
        raise InputError(
            f"{source_name} has no column {' or '.join(map(repr, missing_names))}. {summary} "
            f"Choose with {' and '.join(options)}, where NAME may be a name's start or a column's "
            "number, or add a header row if the file has none."
        )

    def find_column_index(self, header: Sequence[str], name: str, source_name: str) -> int | None:
        """Return the index in `header` of the column that `name` selects, or None.

        Raises:
            InputError: Several columns match. The message calls the file `source_name`.
        """
        indices = self._match_name(header, name)
        if len(indices) > 1:
            indices = [index for index in indices if header[index].strip() == name] or indices
        if len(indices) > 1:
            column_numbers = format_list([index + 1 for index in indices])
            raise InputError(
                f"{source_name} has {len(indices)} columns called {name[:100]!r}, or beginning so. "
                f"Give the number of one in place of its name: {column_numbers}."
            )
        return indices[0] if indices else None

    def _list_explicit_names(self) -> list[str]:
        """List the names that the user gave. Only these may match by prefix or number."""
        role_names = (getattr(self.columns, role) for role in ROLES)
        return [*filter(None, role_names), *self.columns.groups, *self.columns.traits]

    def _match_name(self, header: Sequence[str], name: str) -> list[int]:
        """Return the indices that `name` matches: in full, else as a number, else as a prefix."""
        full_matches = [
            index
            for index, cell in enumerate(header)
            if normalize_name(cell[:_MAX_COMPARED_LENGTH])
            == normalize_name(name[:_MAX_COMPARED_LENGTH])
        ]
        if full_matches or name not in self._list_explicit_names() or not self._is_header(header):
            return full_matches
        if _is_column_number(name, header):
            return [int(name) - 1]
        return _match_prefix(header, name)

    def _is_header(self, cells: Sequence[str]) -> bool:
        """Return whether `cells` has known or typical column names, or is mostly name-like."""
        names = [cell for cell in cells if _is_name_like(cell) and any(map(str.isalpha, cell))]
        if self.count_known_names(names) > 1 or _TYPICAL_HEADER_NAMES & set(
            map(normalize_name, names)
        ):
            return True
        return len(names) > max(1, _count_nonblank(cells) / 2)


def _is_column_number(name: str, header: Sequence[str]) -> bool:
    return (
        name.isdecimal() and len(name) <= _MAX_COLUMN_NUMBER_DIGITS and 0 < int(name) <= len(header)
    )


def _match_prefix(header: Sequence[str], name: str) -> list[int]:
    """Return the indices of the columns whose names start with `name`, less any ellipsis.

    A short prefix must end at a word boundary, so that `score` does not match `score2`.
    """
    prefix = normalize_name(name.rstrip(". \u2026"))
    if _is_column_number(name, header):
        return []
    boundary = "" if len(prefix) >= _MIN_PARTIAL_WORD_PREFIX_LENGTH else r"(?![^\W_])"
    pattern = re.escape(prefix) + boundary
    return [
        index
        for index, cell in enumerate(header)
        if prefix and re.match(pattern, normalize_name(cell[:_MAX_COMPARED_LENGTH]))
    ]


def _format_column_name(index: int, name: str) -> str:
    name = " ".join(name.split())
    if len(name) <= _MAX_DISPLAYED_LENGTH:
        return name
    return f"{name[:_MAX_DISPLAYED_LENGTH]}... (column {index + 1})"


def _count_nonblank(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_name_like(cell: str) -> bool:
    """Return whether `cell` is short, printable, and does not end in `.` or `!`."""
    name = cell.strip()
    is_short = (
        0 < len(name) <= _MAX_NAME_LIKE_LENGTH and len(name.split()) <= _MAX_NAME_LIKE_WORD_COUNT
    )
    return is_short and name.isprintable() and name[-1] not in ".!"
