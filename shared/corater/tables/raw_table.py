"""The untyped table that every format's reader produces."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

type RawRow = tuple[int, list[str]]
"""A row's 1-based number in the file, and its cells. A blank line has no cells."""


@dataclass(frozen=True)
class RawTable:
    """A file of any format, as rows of text cells under a header."""

    header: Sequence[str]
    iter_rows: Callable[[], Iterator[RawRow]]
    """Starts a new pass over the rows."""
    read_errors: Mapping[int, str] = field(default_factory=dict)
    """Why a row's document cannot be read, by row number. Set before the row is yielded."""
