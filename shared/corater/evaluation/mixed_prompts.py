"""Detect an input that mixes several prompts without declaring a prompt column.

If the prompts' mean scores differ, an engine that only distinguishes the prompts appears to agree
with the raters.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from corater.agreement import statistics
from corater.agreement.acceptance import MIN_AGREEMENT
from corater.agreement.scores import PairedScores, group_rows_by_label
from corater.errors import InputError
from corater.schema.scale import Scale
from corater.tables.columns import is_likely_column

_MIN_ESSAYS_PER_VALUE = 5
"""With fewer essays per value on average, a column is more likely an id than a prompt."""
_MAX_NOISE_CORRELATION = 0.25
"""Any working engine has a higher correlation with the raters."""
_MIN_WITHIN_STD_STEPS = 0.75
"""Scores must vary by this std, in scale steps, within a column's values to indicate prompts."""

_MIN_SCORE_STD_RATIO, _MIN_SCORE_CORRELATION = 0.3, 0.5
"""A column resembles scores if its std ratio and absolute r with the human scores exceed these."""


def reject_mixed_prompts(
    scores: PairedScores, scale: Scale, columns: Mapping[str, Sequence[str]]
) -> None:
    """Raise an `InputError` if agreement disappears within the values of a column.

    Agreement also disappears within a column derived from the scores, such as a grade band. So a
    column whose name does not suggest a prompt is rejected only if, within its values, the human
    and machine scores both vary and are uncorrelated.

    Args:
        scores: The human and machine scores, all taken as one prompt.
        scale: The scale of `scores`.
        columns: The input's other columns by name, each with one cell per essay.
    """
    for name, cells in columns.items():
        partitions = group_rows_by_label(cell.strip() for cell in cells).values()
        sizes = list(map(len, partitions))
        if not 1 < len(sizes) <= sum(sizes) / _MIN_ESSAYS_PER_VALUE:
            continue
        pairs = [(scores.human[rows], scores.machine[rows]) for rows in partitions]
        mean_r = np.average(
            [statistics.compute_pearson_r(*pair) or 0 for pair in pairs], weights=sizes
        )
        if is_likely_column("prompt", name):
            is_mixed = mean_r < MIN_AGREEMENT
        else:
            mean_stds = np.average([np.std(pair, axis=1) for pair in pairs], axis=0, weights=sizes)
            is_mixed = (
                mean_r < _MAX_NOISE_CORRELATION
                and mean_stds.min() > _MIN_WITHIN_STD_STEPS * scale.step
                and not _is_score_column(cells, scores)
            )
        if is_mixed:
            raise InputError(
                f"The column {name!r} seems to tell prompts apart: within its values, mean r is "
                f"only {mean_r:.2f}. Give --prompt-column {name!r} to judge them one by one, or "
                "--prompt NAME if they are all one prompt."
            )


def _is_score_column(cells: Sequence[str], scores: PairedScores) -> bool:
    """Return whether a column resembles another rater's scores, a sum of them, or the machine's."""
    try:
        values = np.array([cell.strip() or "nan" for cell in cells], dtype=float)
    except ValueError:
        return False
    has_value = np.isfinite(values)
    values, human_scores = values[has_value], scores.human[has_value]
    has_variation = values.std() > _MIN_SCORE_STD_RATIO * human_scores.std()
    return bool(
        has_variation
        and abs(statistics.compute_pearson_r(human_scores, values) or 0) > _MIN_SCORE_CORRELATION
    )
