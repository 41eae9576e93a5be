"""Open an input of any format: validate all of it, and then stream it as typed rows."""

import logging
import shutil
import sys
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np

from corater.atomic_write import translate_disk_full_error
from corater.errors import InputError, format_list
from corater.schema.record import MAX_NAME_LENGTH, Bools, Ints
from corater.tables.columns import ColumnRequirements, Columns, is_likely_column, normalize_name
from corater.tables.formats import open_raw_table
from corater.tables.qti_rows import QtiRawTable
from corater.tables.raw_table import RawTable
from corater.tables.rows import Row, RowErrors, RowParser

type IdScope = Literal["prompt", "file"] | None
"""The scope in which an id must be unique. None allows duplicates."""

_ABSENT_COLUMN_EFFECTS = frozendict(
    id="the essays are numbered from 1", prompt="the essays are taken as one prompt"
)
_DEFAULT_COLUMNS = Columns()
_MAX_TRACKED_GROUP_VALUES = 1000
_MAX_DISPLAYED_ID_LENGTH = 60
_MAX_DISPLAYED_ROW_NUMBERS = 12

log = logging.getLogger(__name__)


class Table:
    """Validated rows. Each iteration streams them from the file again.

    Attributes:
        name: The input's name in messages.
        other_columns: The keys of each row's `other_cells`.
        prompts: The distinct prompt names, in order of first appearance.
        qti_results: The input, if it is QTI results, for `write_outcomes` to copy.
    """

    def __init__(
        self,
        name: str,
        raw_table: RawTable,
        requirements: ColumnRequirements,
        unique: IdScope,
        sparse_traits: bool,
    ) -> None:
        """Validate `raw_table` against `requirements`, calling it `name` in messages.

        `unique` and `sparse_traits` are as in `open_table`.
        """
        self._parser = RowParser(name, raw_table, requirements, sparse_traits)
        self._id_scope = unique
        self.name = name
        self.other_columns = self._parser.other_columns
        self.qti_results = raw_table.results if isinstance(raw_table, QtiRawTable) else None
        if requirements.columns.items and not self.qti_results:
            raise InputError(f"{name} is not QTI results. Leave out --item.")
        self._row_count, self.prompts = self._validate_rows()
        if self.has_column("text"):
            self._warn_of_likely_columns()
        if first_rows := self._parser.shortened_prompt_rows:
            log.warning(
                "Warning: %s: a prompt of over %d characters gets a short name: %s. If the column "
                "does not hold questions, check --prompt-column.",
                name,
                MAX_NAME_LENGTH,
                format_list([f"{prompt} (row {number})" for prompt, number in first_rows.items()]),
            )
        if read_errors := list(raw_table.read_errors.values()):
            log.warning(
                "Warning: %s: %d cannot be read. %s", name, len(read_errors), read_errors[0]
            )

    def __len__(self) -> int:
        return self._row_count

    def __iter__(self) -> Iterator[Row]:
        errors: RowErrors = defaultdict(list)
        row_count = 0
        for row in self._parser.iter_rows(errors):
            row_count += 1
            if errors or row_count > self._row_count:
                break
            yield row
        if errors or row_count != self._row_count:
            raise InputError(f"{self.name} changed while it was being read. Run the command again.")

    def has_column(self, role: str) -> bool:
        """Return whether the column for `role`, a field of `Columns`, exists and is read."""
        return self._parser.has_column(role)

    def _validate_rows(self) -> tuple[int, tuple[str, ...]]:
        """Return the row count and the prompt names, or raise one error for all invalid rows.

        This pass precedes any scoring, so that an error in the last row wastes no scoring time.
        """
        errors: RowErrors = defaultdict(list)
        prompts: dict[str | None, None] = {}  # an ordered set, as is each of `group_values`
        group_values: dict[str, dict[str, None]] = defaultdict(dict)
        id_hashes = array("q")  # 8 bytes per row; a set of ids would take about 100
        has_content = not self.has_column("text")
        essay_like_prompts: set[str | None] = set()
        for row in self._parser.iter_rows(errors):
            prompts[row.prompt] = None
            if row.question and len(row.question) >= len(row.text.strip()):
                essay_like_prompts.add(row.prompt)
            has_content = has_content or bool(row.read_error or row.text.strip())
            for column, value in row.groups.items():
                if len(group_values[column]) < _MAX_TRACKED_GROUP_VALUES:
                    group_values[column][value] = None
            id_hashes.append(hash(self._get_scoped_id(row)))
        messages = [
            f"{_format_row_numbers(row_numbers)}: {message}"
            for message, row_numbers in errors.items()
        ]
        if self._id_scope and (duplicates := self._describe_duplicate_ids(id_hashes)):
            messages.append(
                f"duplicate ids: {format_list(duplicates)}. Give each essay its own id, or choose "
                "another column with --id-column."
            )
        # Questions recur, and most are shorter than their essays.
        if self.has_column("text") and len(essay_like_prompts) > max(len(id_hashes) / 2, 2):
            messages.append(
                "the prompt column seems to hold the essays: most of its cells are different, and "
                "longer than the text. Check --prompt-column and --text-column, or give each "
                "question a short name."
            )
        if messages:
            raise InputError(f"{self.name}, " + "\nAlso ".join(messages))
        if not id_hashes:
            raise InputError(f"{self.name} has a header but no rows.")
        if not has_content and len(id_hashes) > 1:
            log.warning("Warning: %s: every essay is blank. Check --text-column.", self.name)
        prompt_names = tuple(name for name in prompts if name is not None)
        for values in (prompt_names, *group_values.values()):
            self._warn_of_spelling_variants(values)
        return len(id_hashes), prompt_names

    def _get_scoped_id(self, row: Row) -> tuple[str | None, str]:
        return row.prompt if self._id_scope == "prompt" else None, row.id

    def _describe_duplicate_ids(self, id_hashes: array[int]) -> list[str]:
        """Describe each repeated id and its rows. The file is read again only if a hash repeats."""
        hashes: Ints = np.sort(id_hashes)
        is_repeat: Bools = hashes[1:] == hashes[:-1]
        repeats: list[int] = hashes[1:][is_repeat].tolist()
        if not (repeated_hashes := set(repeats)):
            return []
        row_numbers_by_id = defaultdict(list)
        for row in self._parser.iter_rows(defaultdict(list)):
            if row.id and hash(self._get_scoped_id(row)) in repeated_hashes:
                row_numbers_by_id[self._get_scoped_id(row)].append(row.number)
        return [
            f"{essay_id[:_MAX_DISPLAYED_ID_LENGTH]!r} in {_format_row_numbers(row_numbers)}"
            for (_, essay_id), row_numbers in row_numbers_by_id.items()
            if len(row_numbers) > 1
        ]

    def _warn_of_likely_columns(self) -> None:
        """Warn if there is no id or prompt column, but another column's name suggests one."""
        for role, effect in _ABSENT_COLUMN_EFFECTS.items():
            candidates = [repr(name) for name in self.other_columns if is_likely_column(role, name)]
            if candidates and not self.has_column(role):
                log.warning(
                    "Warning: %s has no column %r, so %s. To use %s, give --%s-column.",
                    *(self.name, role, effect, format_list(candidates), role),
                )

    def _warn_of_spelling_variants(self, values: Iterable[str]) -> None:
        """Warn of values that differ only in case, word separators or a final full stop."""
        spellings = defaultdict(list)
        for value in values:
            spellings[normalize_name(value).rstrip(".")].append(repr(value))
        conflicts = [" and ".join(variants) for variants in spellings.values() if len(variants) > 1]
        if conflicts:
            log.warning(
                "Warning: %s: %s are kept apart. If they mean the same, spell them alike.",
                *(self.name, format_list(conflicts)),
            )


def _format_row_numbers(row_numbers: Sequence[int]) -> str:
    noun = "rows" if len(row_numbers) > 1 else "row"
    return f"{noun} {format_list(row_numbers, _MAX_DISPLAYED_ROW_NUMBERS)}"


@contextmanager
def open_table(
    path: Path | str,
    columns: Columns = _DEFAULT_COLUMNS,
    need: Collection[str] = ("text",),
    *,
    unique: IdScope = "prompt",
    sparse_traits: bool = False,
) -> Iterator[Table]:
    """Validate an input, and yield a `Table` that streams its rows.

    Args:
        path: A table, a document, QTI results, a directory or zip of them, or "-" for standard
            input.
        columns: The column for each role, and the sheet, encoding, codes and QTI items.
        need: The fields of `Columns` that the input must have. Human scores are read only if
            "score" is among them, and machine scores only if "machine" is.
        unique: Whether an id must be unique in its "prompt" or in the "file". None skips the check.
        sparse_traits: Whether a trait's cell may be empty.

    Raises:
        InputError: The input cannot be read. One error names all the invalid rows.
    """
    path, requirements = Path(path), ColumnRequirements(columns, need)
    is_stdin = str(path) == "-"
    name = "Standard input" if is_stdin else str(path)
    with ExitStack() as stack:
        if is_stdin or path.is_fifo():  # a pipe can be read only once, so it is copied
            pipe = sys.stdin.buffer if is_stdin else stack.enter_context(path.open("rb"))
            path = Path(stack.enter_context(TemporaryDirectory(prefix="corater-")), "input")
            with translate_disk_full_error(path), path.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        elif not path.exists():
            raise InputError(f"{name} does not exist. Check the name and the current directory.")
        raw_table = open_raw_table(path, requirements, name, stack)
        yield Table(name, raw_table, requirements, unique, sparse_traits)


def read_rows(
    path: Path | str,
    columns: Columns = _DEFAULT_COLUMNS,
    need: Collection[str] = ("text",),
    *,
    unique: IdScope = "prompt",
    sparse_traits: bool = False,
) -> list[Row]:
    """Load all the rows of `path` into a list.

    `columns`, `need`, `unique` and `sparse_traits` are as in `open_table`.
    """
    with open_table(path, columns, need, unique=unique, sparse_traits=sparse_traits) as table:
        return list(table)
