"""The e-rater paper's significance tests: chi-square on agreement, and the mixed ANOVA."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtrc
lazy from scipy.stats import chi2_contingency  # slow to import, and needed only with groups

from corater.schema.record import Floats, Ints, Record

_MIN_EXPECTED_COUNT = 5
_INTERCEPT = ""


class ChiSquare(Record):
    """The result of a chi-square test."""

    value: float
    df: int
    p: float
    sparse: bool
    """An expected count is below 5, so `p` is only approximate."""


class AnovaEffect(Record):
    """The F test of one main effect or interaction. `f` and `p` are None if it is undefined."""

    name: str
    f: float | None
    df: int
    df_error: int
    p: float | None


def compute_chi_square(agreement_counts: ArrayLike, essay_counts: ArrayLike) -> ChiSquare | None:
    """Run Pearson's test, without continuity correction, that samples agree at the same rate.

    Args:
        agreement_counts: The number of essays in each sample on which the scores agree.
        essay_counts: The size of each sample.

    Returns:
        None if there are fewer than two samples, or if all essays agree or none does.

    >>> round(compute_chi_square([130, 146], [146, 151]).value, 3)
    6.607
    """
    agreements: Floats = np.asarray(agreement_counts, dtype=float)
    totals: Floats = np.asarray(essay_counts, dtype=float)
    observed: Floats = np.array([agreements, totals - agreements])
    if observed.shape[1] < 2 or not observed.sum(axis=1).all():
        return None
    value, p, df, expected = chi2_contingency(observed, correction=False)
    return ChiSquare(value=value, df=df, p=p, sparse=bool(expected.min() < _MIN_EXPECTED_COUNT))


def compute_mixed_anova(
    human_scores: Floats,
    machine_scores: Floats,
    groups: Sequence[str | None],
    prompts: Sequence[str],
) -> tuple[AnovaEffect, ...]:
    """Run an ANOVA with Reader (human or machine) within essays, and Group and Prompt between.

    Reader has two levels, so the between-essay effects come from an ANOVA of machine + human, and
    Reader and its interactions from an ANOVA of machine - human. Sums of squares are Type III.
    Prompt is omitted if there is only one prompt, and Prompt x Group if a prompt lacks a group,
    since Type III is then undefined.

    Args:
        human_scores: Shape (essay_count,).
        machine_scores: Shape (essay_count,).
        groups: Each essay's group.
        prompts: Each essay's prompt.
    """
    levels = [np.unique(np.array(labels), return_inverse=True)[1] for labels in (prompts, groups)]
    cell_levels, cell_indices = np.unique(levels, axis=1, return_inverse=True)
    prompt_contrasts, group_contrasts = (_encode_contrasts(factor) for factor in cell_levels)
    cell_count = len(prompt_contrasts)
    terms = {
        _INTERCEPT: np.ones((cell_count, 1)),
        "Prompt": prompt_contrasts,
        "Group": group_contrasts,
    }
    if cell_count == (prompt_contrasts.shape[1] + 1) * (group_contrasts.shape[1] + 1):
        interactions = prompt_contrasts[:, :, None] * group_contrasts[:, None, :]
        terms["Prompt x Group"] = interactions.reshape(cell_count, -1)
    terms = {name: columns for name, columns in terms.items() if columns.size}
    essay_cells = cell_indices.ravel()
    within_effects = _iter_effects(machine_scores - human_scores, essay_cells, terms, "Reader")
    between_effects = _iter_effects(machine_scores + human_scores, essay_cells, terms, "")
    return (*within_effects, *(effect for effect in between_effects if effect.name != _INTERCEPT))


def _encode_contrasts(levels: Ints) -> Floats:
    """Return the sum-to-zero coding of a factor, under which a term's test is Type III."""
    contrast_count = int(levels.max())
    coding: Floats = np.vstack([np.eye(contrast_count), -np.ones(contrast_count)])
    return coding[levels]


def _iter_effects(
    response: Floats, essay_cells: Ints, terms: dict[str, Floats], within_factor: str
) -> Iterator[AnovaEffect]:
    """Yield each term's F test, comparing the full least-squares model with one that omits it."""
    cell_sizes = np.bincount(essay_cells)
    cell_means = np.bincount(essay_cells, response) / cell_sizes
    cell_weights = np.sqrt(cell_sizes)

    def compute_lack_of_fit(omitted_term: str | None) -> tuple[float, int]:
        """Return the cell means' residual sum of squares, and the design matrix's rank."""
        blocks = [columns for name, columns in terms.items() if name != omitted_term]
        design = np.hstack([np.zeros((len(cell_sizes), 1)), *blocks]) * cell_weights[:, None]
        targets = cell_means * cell_weights
        coefficients, _, rank, _ = np.linalg.lstsq(design, targets)
        return float(((design @ coefficients - targets) ** 2).sum()), int(rank)

    full_ss, full_rank = compute_lack_of_fit(None)
    error_ss = full_ss + ((response - cell_means[essay_cells]) ** 2).sum()
    df_error = len(response) - full_rank
    for term in terms:
        reduced_ss, reduced_rank = compute_lack_of_fit(term)
        df, f, p = full_rank - reduced_rank, None, None
        if df and df_error and error_ss > 1e-9:
            f = max(reduced_ss - full_ss, 0) / df / (error_ss / df_error)
            p = fdtrc(df, df_error, f)
        name = " x ".join(filter(None, (within_factor, term)))
        yield AnovaEffect(name=name, f=f, df=df, df_error=df_error, p=p)
