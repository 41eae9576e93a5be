"""Parse the cells of a `RawTable` into typed rows, collecting every validation error."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice

from corater.errors import InputError, format_list
from corater.numerics.score_parsing import parse_score
from corater.schema.outcome import ConditionCode
from corater.schema.record import MAX_NAME_LENGTH
from corater.tables.columns import ROLES, ColumnRequirements, normalize_name
from corater.tables.ooxml_escapes import decode_leftover_escapes
from corater.tables.prompt_names import shorten_prompt_name
from corater.tables.raw_table import RawTable

type RowErrors = dict[str, list[int]]
"""The numbers of the rows that have each error message."""

_MISSING_VALUES = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "<na>", "-", "."})
"""Cell values that mean "missing". "none" is excluded, since it can be a group's name."""
_SCORE_ROLES = frozendict(score=("score", "score2"), machine=("machine", "p_exact"))
"""Each pair of columns is read only if its key is a required role."""


@dataclass(frozen=True, slots=True)
class Row:
    """One essay of an input file. A field is None if its column is absent or was not read."""

    number: int
    """The row's number as a spreadsheet shows it, for messages."""
    id: str
    """As written in the file. Without an id column, the essays are numbered from 1."""
    prompt: str | None
    text: str = field(repr=False)
    read_error: str | None
    """Why the essay's document cannot be read. `text` is then empty, but the essay is not blank."""
    score: float | None
    """May be None if the row has a condition code."""
    score2: float | None
    machine: float | None
    p_exact: float | None
    condition_code: str | None
    """A condition code from the score, machine or `condition_code` column."""
    rater: str | None
    groups: dict[str, str]
    traits: dict[str, float]
    other_cells: dict[str, str] = field(repr=False)
    """The cell of every column except the id, the prompt and the text, by column name."""
    question: str = field(default="", repr=False)
    """The prompt cell, if it is too long for a name and `prompt` is derived from it."""


class RowParser:
    """Locates the requested columns in a table's header, and converts its rows to `Row`s."""

    def __init__(
        self,
        source_name: str,
        table: RawTable,
        requirements: ColumnRequirements,
        sparse_traits: bool,
    ) -> None:
        """Resolve the columns, or raise an `InputError` if one is missing or ambiguous.

        Args:
            source_name: The input's name in messages.
            table: The header and cells to parse.
            requirements: The requested columns.
            sparse_traits: Whether a trait's cell may be empty.
        """
        requirements.check_header(table.header, source_name)
        self._source_name = source_name
        self._table, self._requirements, self._sparse_traits = table, requirements, sparse_traits
        skipped_roles = {
            role
            for main_role, roles in _SCORE_ROLES.items()
            if main_role not in requirements.required_roles
            for role in roles
        }
        self._role_indices = self._find_indices(
            {role: requirements.get_column_name(role) for role in set(ROLES) - skipped_roles}
        )
        if self.has_column("score"):
            self._role_indices |= self._find_indices({"code": "condition_code"})
        columns = requirements.columns
        self._condition_codes = {
            _normalize_code(code): str(code) for code in (*ConditionCode, *columns.codes)
        }
        self._group_indices = self._find_indices({name: name for name in columns.groups})
        self._trait_indices = self._find_indices({name: name for name in columns.traits})
        self._other_indices = self._find_other_indices()
        required_indices = self._find_indices(
            {name: name for name in requirements.get_required_columns()}
        )
        self._last_required_index = max(required_indices.values(), default=0)
        self.other_columns = tuple(self._other_indices)
        self.shortened_prompt_rows: dict[str, int] = {}
        """The first row of each prompt that `shorten_prompt_name` has named so far."""
        self._extra_header_row_count = _count_extra_header_rows(table)

    def has_column(self, role: str) -> bool:
        """Return whether the column for `role` exists and is read."""
        return role in self._role_indices

    def iter_rows(self, errors: RowErrors) -> Iterator[Row]:
        """Yield the table's rows, recording their errors in `errors`, a `defaultdict(list)`.

        A row with invalid cells is still yielded. A row with the wrong cell count is not.
        """
        header = list(self._table.header)
        essay_count = 0
        for row_number, cells in islice(
            self._table.iter_rows(), self._extra_header_row_count, None
        ):
            # Concatenated files repeat their header. In a one-column file, a blank is an essay.
            is_header_or_blank = cells == header or not any(map(str.strip, cells))
            if not cells or (is_header_or_blank and len(header) > 1):
                continue
            if len(cells) != len(header) and not self._has_acceptable_width(cells):
                errors[
                    f"not the header's {len(header)} cells. Put quotation marks around a cell "
                    "that holds a delimiter or a line break, and remove notes below the table."
                ].append(row_number)
                continue
            essay_count += 1
            messages: list[str] = []
            padded_cells = cells + [""] * (len(header) - len(cells))
            row = self._parse_row(row_number, essay_count, padded_cells, messages)
            for message in messages:
                errors[message].append(row_number)
            yield row

    def _has_acceptable_width(self, cells: list[str]) -> bool:
        """Return whether a row differs from the header's width only by empty trailing cells.

        A short row must reach every required column, and must not be a fragment of an essay.
        """
        width = len(self._table.header)
        if len(cells) > width:
            return not any(map(str.strip, cells[width:]))
        starts_with_prose = self._role_indices.get("text") != 0 and " " in cells[0].strip()
        return len(cells) > self._last_required_index and not starts_with_prose

    def _find_condition_code(self, cells: list[str]) -> str | None:
        indices = self._role_indices
        for role in ("score", "machine"):
            if role in indices and (
                code := self._condition_codes.get(_normalize_code(cells[indices[role]]))
            ):
                return code
        if "code" in indices and not _is_missing(cell := cells[indices["code"]]):
            return self._condition_codes.get(
                _normalize_code(cell), "other"
            )  # the cell may hold any text
        return None

    def _parse_row(
        self, row_number: int, essay_number: int, cells: list[str], messages: list[str]
    ) -> Row:
        """Build a `Row` from `cells`, appending a message to `messages` per invalid cell."""
        indices, requirements = self._role_indices, self._requirements
        read_error = self._table.read_errors.get(row_number)
        if read_error and self.has_column("score"):
            messages.append(
                f"{read_error} Or remove it, since it cannot be learned from or judged."
            )

        def parse_label(role: str) -> str | None:
            if role not in indices:
                return None
            label = cells[indices[role]].strip()
            if (
                not label
                and not read_error
                and (role != "rater" or role in requirements.required_roles)
            ):
                messages.append(f"{requirements.get_column_name(role)!r} is empty. Fill it in.")
            if role == "prompt" and len(label) > MAX_NAME_LENGTH:
                label = shorten_prompt_name(label)
                self.shortened_prompt_rows.setdefault(label, row_number)
            if len(label) > MAX_NAME_LENGTH:  # it may be an essay, which no message may quote
                name = requirements.get_column_name(role)
                messages.append(f"{name!r} is over {MAX_NAME_LENGTH} characters. Check the column.")
                return ""
            return label or (None if read_error else label)

        def parse_score_cell(index: int | None, is_optional: bool) -> float | None:
            if index is None:
                return None
            cell = cells[index].strip()
            if (
                _normalize_code(cell) in self._condition_codes
                or _is_missing(cell)
                or cell.lower() == "none"
            ):
                score, is_invalid = None, not is_optional
            else:
                score = parse_score(cell)
                is_invalid = score is None and not code
            if is_invalid:
                problem = "is not a number" if cell else "is missing"
                name = self._table.header[index].strip()[-MAX_NAME_LENGTH:]
                messages.append(
                    f"{name!r} {problem}. Give a score such as 3 or 3.5, "
                    "name a condition code with --code, or remove the row."
                )
            return score

        code = self._find_condition_code(cells)
        are_traits_optional = self._sparse_traits or code is not None
        trait_scores = {
            name: parse_score_cell(index, are_traits_optional)
            for name, index in self._trait_indices.items()
        }
        essay_id = parse_label("id")
        prompt_cell = cells[indices["prompt"]].strip() if "prompt" in indices else ""
        return Row(
            number=row_number,
            id=str(essay_number) if essay_id is None else essay_id,
            prompt=parse_label("prompt"),
            text=decode_leftover_escapes(cells[indices["text"]]) if "text" in indices else "",
            read_error=read_error,
            score=parse_score_cell(indices.get("score"), is_optional=bool(code or read_error)),
            score2=parse_score_cell(indices.get("score2"), is_optional=True),
            machine=parse_score_cell(indices.get("machine"), is_optional=True),
            p_exact=parse_score_cell(indices.get("p_exact"), is_optional=True),
            condition_code=code,
            rater=parse_label("rater"),
            groups={
                name: cells[index].strip()
                for name, index in self._group_indices.items()
                if not _is_missing(cells[index])
            },
            traits={name: score for name, score in trait_scores.items() if score is not None},
            other_cells={name: cells[index] for name, index in self._other_indices.items()},
            question=prompt_cell if len(prompt_cell) > MAX_NAME_LENGTH else "",
        )

    def _find_indices(self, column_names: dict[str, str]) -> dict[str, int]:
        """Replace each column name in a mapping with its index, dropping absent columns."""
        indices = {
            role: self._requirements.find_column_index(self._table.header, name, self._source_name)
            for role, name in column_names.items()
        }
        return {role: index for role, index in indices.items() if index is not None}

    def _find_other_indices(self) -> dict[str, int]:
        """Index every named column except id, prompt and text, numbering repeated names."""
        excluded_indices = {self._role_indices.get(role) for role in ("id", "prompt", "text")}
        indices: dict[str, int] = {}
        for index, name in enumerate(map(str.strip, self._table.header)):
            if index not in excluded_indices and name:
                indices[f"{name} ({index + 1})" if name in indices else name] = index
        return indices


def _count_extra_header_rows(table: RawTable) -> int:
    """Count the rows that continue a Qualtrics header: its labels, then its import ids."""
    first_rows = [cells for _, cells in islice(table.iter_rows(), 2)]
    for row_count, cells in enumerate(first_rows, 1):
        if any(cell.startswith('{"ImportId":') for cell in cells):
            return row_count
    labels = zip(table.header, first_rows[0] if first_rows else (), strict=False)
    return int(("ResponseId", "Response ID") in labels)  # xlsx exports have no import ids


def _is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING_VALUES


@lru_cache(4096)
def _normalize_code(cell: str) -> str | float:
    """Return a lookup key under which codes match regardless of case, and -9 matches -9.0."""
    number = parse_score(cell)
    return normalize_name(cell[:MAX_NAME_LENGTH]) if number is None else number


def drop_coded_rows(rows: Sequence[Row]) -> tuple[list[Row], str | None]:
    """Return the `rows` without a condition code, and a note that counts any dropped rows.

    Raises:
        InputError: Every row has a condition code.
    """
    code_counts = Counter(row.condition_code for row in rows if row.condition_code)
    if code_counts.total() == len(rows):
        raise InputError("Every essay has a condition code in place of a score. Check the columns.")
    summary = format_list([f"{code} ({count:,})" for code, count in code_counts.most_common()])
    note = f"Essays with a condition code are left out: {summary}." if code_counts else None
    return [row for row in rows if not row.condition_code], note
