"""Parses and validates columns of human scores and labels, for both training and evaluation."""

import math
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from corater.errors import InputError, format_list
from corater.schema.prompt import DEFAULT_PROMPT
from corater.schema.record import Bools, Floats

MAX_READERS_SUMMED = 10


@dataclass(frozen=True)
class RatingColumns:
    """Human scores and labels, in columns with one entry for each essay."""

    ids: tuple[str, ...]
    human: Floats
    human2: Floats
    """The second rater's scores. NaN for an essay that has none."""
    prompts: tuple[str, ...]
    groups: dict[str, tuple[str | None, ...]]

    @classmethod
    def from_columns(
        cls,
        scores: Iterable[float | None],
        *,
        ids: Iterable[object],
        scores2: Iterable[float | None] | None = None,
        prompt: str | Iterable[str] | None = None,
        groups: Mapping[str, Iterable[str | None]] | None = None,
    ) -> Self:
        """Parse and validate the columns.

        Args:
            scores: Each essay's human score.
            ids: Each essay's id, which error messages cite.
            scores2: A second rater's scores, with None where there is none.
            prompt: One prompt name, or a name for each essay.
            groups: Each essay's group, keyed by the name of the grouping.

        Raises:
            InputError: If the columns differ in length, or an essay lacks its score or prompt.
        """
        essay_ids = tuple(map(str, ids))
        human_scores = parse_score_column(scores, essay_ids, "score")
        require_scores(human_scores, essay_ids, "score")
        if isinstance(prompt, str | None):
            prompt = [prompt or DEFAULT_PROMPT] * len(essay_ids)
        prompts = tuple(name or "" for name in _parse_label_column(prompt, essay_ids, "prompt"))
        has_no_prompt = np.array(prompts, dtype=object) == ""
        _reject_rows(has_no_prompt, essay_ids, "The prompt is missing", "Name it.")
        return cls(
            ids=essay_ids,
            human=human_scores,
            human2=parse_score_column(
                [None] * len(essay_ids) if scores2 is None else scores2, essay_ids, "second score"
            ),
            prompts=prompts,
            groups={
                name: _parse_label_column(values, essay_ids, f"group {name}")
                for name, values in (groups or {}).items()
            },
        )

    def get_ids(self, rows: Iterable[int]) -> list[str]:
        """Return the ids of the essays at the indices `rows`."""
        return [self.ids[row] for row in rows]


def parse_score_column(
    values: Iterable[float | None], ids: Sequence[str], column_name: str
) -> Floats:
    """Convert `values` to floats, with NaN for None, NaN or a blank cell.

    Raises:
        InputError: If a value is not a number, or there is not one for each of `ids`. The message
            refers to the values as `column_name`.
    """
    scores = np.array([_parse_number(value) for value in values], dtype=float)
    require_length(scores, ids, column_name)
    _reject_rows(np.isinf(scores), ids, f"The {column_name} is not a number", "Correct it.")
    return scores


def require_length(column: Sized, ids: Sized, column_name: str) -> None:
    """Raise an InputError that names `column_name` unless `column` is as long as `ids`."""
    if len(column) != len(ids):
        raise InputError(
            f"There are {len(ids)} essays but {len(column)} values of {column_name}. "
            "Give one for each."
        )


def require_scores(scores: Floats, ids: Sequence[str], column_name: str) -> None:
    """Raise an InputError that names `column_name` and the `ids` where `scores` is NaN, if any."""
    remedy = "Fill it in, or leave the essay out."
    _reject_rows(np.isnan(scores), ids, f"The {column_name} is missing", remedy)


def validate_readers_summed(readers_summed: int | None) -> None:
    """Raise InputError unless `readers_summed` is None or from 1 to `MAX_READERS_SUMMED`."""
    if readers_summed is not None and not 1 <= readers_summed <= MAX_READERS_SUMMED:
        raise InputError(f"The number of readers summed must be from 1 to {MAX_READERS_SUMMED}.")


def _parse_number(value: Any) -> float:
    """Return NaN for a missing value, and infinity for a non-numeric value."""
    if value is None or (isinstance(value, str) and not value.strip()):
        return math.nan
    try:
        return float(value)
    except TypeError, ValueError:
        # pandas.NA, the missing value of nullable columns, cannot be converted to a float.
        return math.nan if str(value) == "<NA>" else math.inf


def _parse_label_column(
    values: Iterable[Any], ids: Sized, column_name: str
) -> tuple[str | None, ...]:
    # A data frame's missing value is NaN, which does not equal itself.
    labels = tuple(None if value is None or value != value else str(value) for value in values)
    require_length(labels, ids, column_name)
    return labels


def _reject_rows(is_invalid: Bools, ids: Sequence[str], cause: str, remedy: str) -> None:
    if is_invalid.any():
        invalid_ids = [ids[row] for row in np.flatnonzero(is_invalid).tolist()]
        raise InputError(f"{cause} for {format_list(invalid_ids)}. {remedy}")
