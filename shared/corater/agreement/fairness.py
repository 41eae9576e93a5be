"""Test whether agreement differs between groups of students (Burstein and Chodorow 1999)."""

from collections.abc import Collection

import numpy as np

from corater.agreement import statistics
from corater.agreement.groups import GroupAgreement, compute_group_agreement
from corater.agreement.scores import PairedScores
from corater.agreement.significance import (
    AnovaEffect,
    ChiSquare,
    compute_chi_square,
    compute_mixed_anova,
)
from corater.schema.record import Record
from corater.schema.scale import Scale


class FairnessStudy(Record):
    """The study of one group column. Its tests exclude suppressed groups and ungrouped essays."""

    column: str
    groups: tuple[GroupAgreement, ...]
    ungrouped: int
    """The number of essays with no value in the column."""
    anova: tuple[AnovaEffect, ...]
    chi_square: ChiSquare | None
    """Tests whether exact-plus-adjacent agreement differs between the groups."""
    chi_square_by_prompt: dict[str, ChiSquare | None]
    """For each group, tests whether exact-plus-adjacent agreement differs between the prompts."""


def run_fairness_study(
    scores: PairedScores, column: str, scale: Scale, min_group_size: int
) -> FairnessStudy:
    """Compute each group's agreement, and test for differences between the groups.

    Args:
        scores: The human and machine scores of all the essays.
        column: The key in `scores.groups` that defines the groups.
        scale: The scale that the scores are on.
        min_group_size: A group with fewer essays is suppressed.
    """
    population = statistics.compute_moments(scores.human, scores.machine)
    scores_by_group = scores.split_by_group(column)
    groups = tuple(
        compute_group_agreement(
            name,
            group_scores.human,
            group_scores.machine,
            scale=scale,
            population=population,
            min_group_size=min_group_size,
        )
        for name, group_scores in scores_by_group.items()
    )
    tested_groups = {
        metrics.name: scores_by_group[metrics.name] for metrics in groups if not metrics.suppressed
    }
    anova: tuple[AnovaEffect, ...] = ()
    if len(tested_groups) > 1:
        sample = scores.select_rows(
            np.flatnonzero([name in tested_groups for name in scores.groups[column]])
        )
        anova = compute_mixed_anova(
            sample.human, sample.machine, sample.groups[column], sample.prompts
        )
    has_several_prompts = len(set(scores.prompts)) > 1
    return FairnessStudy(
        column=column,
        groups=groups,
        ungrouped=len(scores) - sum(metrics.n for metrics in groups),
        anova=anova,
        chi_square=_compare_adjacent_agreement(tested_groups.values(), scale),
        chi_square_by_prompt={
            name: _compare_adjacent_agreement(group_scores.split_by_prompt().values(), scale)
            for name, group_scores in tested_groups.items()
            if has_several_prompts
        },
    )


def _compare_adjacent_agreement(
    samples: Collection[PairedScores], scale: Scale
) -> ChiSquare | None:
    agreement_counts = []
    for sample in samples:
        rate = (
            statistics.compute_adjacent_agreement(sample.human, sample.machine, step=scale.step)
            or 0
        )
        agreement_counts.append(round(rate * len(sample)))
    return compute_chi_square(agreement_counts, [len(sample) for sample in samples])
