"""The result of an evaluation: metrics and acceptance, for each prompt and for all together."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np
from pydantic import Field

from corater.agreement.acceptance import Acceptance, evaluate_acceptance, evaluate_group_acceptance
from corater.agreement.fairness import FairnessStudy, run_fairness_study
from corater.agreement.metrics import (
    Agreement,
    ConfusionCell,
    ContinuousAgreement,
    MajorityBaseline,
    SecondRaterAgreement,
    compute_agreement,
    compute_confusion_cells,
    compute_continuous_agreement,
    compute_majority_baseline,
    compute_second_rater_agreement,
)
from corater.agreement.routing import RoutingAnalysis, analyze_routing
from corater.agreement.scores import group_rows_by_label
from corater.evaluation.alignment import MachineScores, ScoreSource, align_scores
from corater.evaluation.length import LengthCorrelations, compute_length_correlations
from corater.evaluation.mixed_prompts import reject_mixed_prompts
from corater.schema.record import Ints, Record
from corater.schema.scale import Scale
from corater.training.ratings import RatingColumns


class EvaluationSection(Record):
    """The evaluation of one prompt, or of all the prompts together."""

    prompt: str | None
    """None for all the prompts together."""
    model_version: str | None
    scale: Scale
    unscored: int
    """The number of essays with no machine score. They count as the scale's minimum."""
    held: int
    """The number of scored essays that would be held for a rater. They keep their machine score."""
    agreement: Agreement
    unrounded: ContinuousAgreement | None
    """None if rounding changed no score."""
    commonest: MajorityBaseline
    second_reader: SecondRaterAgreement | None
    length: LengthCorrelations | None
    """None unless the essays' texts were given."""
    confusion: tuple[ConfusionCell, ...]
    studies: tuple[FairnessStudy, ...]
    """A fairness study for each group column."""
    acceptance: Acceptance | None
    """A pooled model is judged on its prompts together. Other prompts are judged separately, and
    then together on the group criteria only."""
    routing: RoutingAnalysis | None
    """None unless all criteria apply to the section, and it has second ratings and confidences."""


class MeanMetrics(Record):
    """The unweighted mean of each metric, over the prompts where it can be estimated."""

    exact: float | None
    adjacent: float | None
    qwk: float | None
    r: float | None
    smd: float | None


class Evaluation(Record):
    """What `corater.evaluate` returns."""

    source: ScoreSource
    passed: bool
    failures: list[str]
    """A sentence for each acceptance criterion that is not met."""
    notes: list[str]
    min_group: int
    prompts: tuple[EvaluationSection, ...]
    mean: MeanMetrics
    together: EvaluationSection | None
    """The section for all prompts combined. None unless there are several, on the same scale."""
    traits: dict[str, Evaluation] = Field(default_factory=dict)
    """Each trait's evaluation. `passed`, `failures` and `notes` above include the traits'."""

    def with_traits(self, traits: dict[str, Evaluation]) -> Evaluation:
        """Return a copy that holds `traits`, and includes their failures and notes."""
        failures, notes = list(self.failures), list(self.notes)
        for name, evaluation in traits.items():
            failures += [f"Trait {name}: {failure}" for failure in evaluation.failures]
            notes += [f"Trait {name}: {note}" for note in evaluation.notes]
        changes = {"passed": not failures, "failures": failures, "notes": notes, "traits": traits}
        return self.model_copy(update=changes)


def build_evaluation(
    ratings: RatingColumns,
    machine: MachineScores,
    min_group_size: int,
    other_columns: Mapping[str, Sequence[str]] | None = None,
    word_counts: Ints | None = None,
) -> Evaluation:
    """Compute every metric, and apply the acceptance criteria.

    Args:
        ratings: The human scores, prompts and groups.
        machine: The machine scores of the same essays.
        min_group_size: A group with fewer essays is suppressed.
        other_columns: The input's other columns. If a single prompt passes, they are checked with
            `reject_mixed_prompts`.
        word_counts: The length of each essay, if it is known.
    """
    all_scores, scales = align_scores(ratings, machine)
    rows_by_prompt = group_rows_by_label(all_scores.prompts)
    has_several_prompts = len(rows_by_prompt) > 1
    has_common_scale = has_several_prompts and len(set(scales.values())) == 1
    is_pooled = has_common_scale and machine.is_pooled

    def build_section(prompt: str | None, rows: Ints) -> EvaluationSection:
        scores = all_scores.select_rows(rows)
        first_prompt = scores.prompts[0]
        scale = scales[first_prompt]
        is_unscored = np.isnan(machine.rounded[rows])
        acceptance = routing = unrounded_metrics = None
        is_fully_judged = prompt is None if is_pooled else prompt is not None
        if is_fully_judged:
            is_routed = machine.is_held[rows]
            if machine.source != "columns":
                is_routed = is_routed | is_unscored
            acceptance = evaluate_acceptance(scores, min_group_size, is_routed)
            signals = machine.routing_signals.select_rows(rows)
            routing = analyze_routing(scores, signals, min_group_size)
        elif prompt is None and scores.groups:
            acceptance = evaluate_group_acceptance(scores, min_group_size)
        if not np.array_equal(scores.machine, scores.unrounded):
            unrounded_metrics = compute_continuous_agreement(scores.human, scores.unrounded)
        return EvaluationSection(
            prompt=prompt,
            model_version=machine.model_versions.get(first_prompt) if prompt or is_pooled else None,
            scale=scale,
            unscored=int(is_unscored.sum()),
            held=int(machine.is_held[rows].sum()),
            agreement=compute_agreement(scores.human, scores.machine, scale),
            unrounded=unrounded_metrics,
            commonest=compute_majority_baseline(scores, scale),
            second_reader=compute_second_rater_agreement(scores, scale),
            length=None
            if word_counts is None
            else compute_length_correlations(scores, word_counts[rows]),
            confusion=compute_confusion_cells(scale.round_to_point(scores.human), scores.machine),
            studies=tuple(
                run_fairness_study(scores, column, scale, min_group_size)
                for column in scores.groups
            ),
            acceptance=acceptance,
            routing=routing,
        )

    sections = [build_section(prompt, rows) for prompt, rows in rows_by_prompt.items()]
    combined_section = build_section(None, np.arange(len(all_scores))) if has_common_scale else None
    failures = [
        f"{section.prompt or 'All prompts'}: {failure}" if has_several_prompts else failure
        for section in (*sections, combined_section)
        if section and section.acceptance
        for failure in section.acceptance.failures
    ]
    if other_columns and not failures and not has_several_prompts:
        reject_mixed_prompts(all_scores, sections[0].scale, other_columns)
    notes = list(machine.notes)
    if has_several_prompts and not has_common_scale:
        notes.append("The prompts' scales differ, so there are no figures or tests across prompts.")
    means = {name: _compute_mean_metric(sections, name) for name in MeanMetrics.model_fields}
    return Evaluation(
        source=machine.source,
        passed=not failures,
        failures=failures,
        notes=notes,
        min_group=min_group_size,
        prompts=tuple(sections),
        mean=MeanMetrics(**means),
        together=combined_section,
    )


def _compute_mean_metric(sections: list[EvaluationSection], metric_name: str) -> float | None:
    estimates = [getattr(section.agreement, metric_name) for section in sections]
    values = [estimate.value for estimate in estimates if estimate.value is not None]
    return fmean(values) if values else None
