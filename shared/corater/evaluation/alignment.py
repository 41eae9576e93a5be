"""Put human and machine scores on one scale, including where either sums several raters."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from corater.agreement.rater_scales import (
    check_second_rater,
    is_single_rater,
    to_single_rater_scale,
)
from corater.agreement.routing import RoutingSignals
from corater.agreement.scores import PairedScores, group_rows_by_label
from corater.errors import InputError, format_list
from corater.schema.prompt import Prompt
from corater.schema.record import Bools, Floats, Ints
from corater.schema.scale import Scale
from corater.training.ratings import RatingColumns, parse_score_column
from corater.training.scores import (
    extend_scale,
    get_declared_scale,
    reject_condition_codes,
    resolve_scale,
    snap_to_scale,
)

type ScoreSource = Literal["model", "cross-validation", "columns"]


@dataclass
class TraitScores:
    """The machine's score for one trait of each essay, with NaN where it gave none."""

    scores: Floats
    is_overfit: Bools
    """Whether each essay is a training essay with no stored cross-validated score for the trait."""
    scales: dict[str, Scale] = field(default_factory=dict)
    """The trait's scale, by prompt name. Empty for a column of scores, whose scale is inferred."""

    @classmethod
    def create_empty(cls, essay_count: int) -> Self:
        """Allocate `essay_count` essays with no scores."""
        return cls(np.full(essay_count, np.nan), np.zeros(essay_count, dtype=bool))


@dataclass
class MachineScores:
    """The machine's score for each essay, with NaN where it gave none, and their provenance."""

    source: ScoreSource
    rounded: Floats
    unrounded: Floats
    is_held: Bools
    routing_signals: RoutingSignals
    traits: dict[str, TraitScores] = field(default_factory=dict)
    is_pooled: bool = False
    """Whether one model scored all the prompts, which are then judged together."""
    scales: dict[str, Scale] = field(default_factory=dict)
    """The scale of the scores, by prompt name."""
    model_versions: dict[str, str] = field(default_factory=dict)
    """The version of the model that gave the scores, by prompt name."""
    notes: list[str] = field(default_factory=list)
    """Sentences for the report."""

    @classmethod
    def create_empty(cls, source: ScoreSource, essay_count: int) -> Self:
        """Allocate `essay_count` essays with no scores, to be filled from `source`."""
        rounded, unrounded, confidence = np.full((3, essay_count), np.nan)
        is_held, is_flagged = np.zeros((2, essay_count), dtype=bool)
        return cls(source, rounded, unrounded, is_held, RoutingSignals(is_flagged, confidence))


@dataclass(frozen=True)
class PromptOptions:
    """The user's options for the prompts' scales and pooling, where no model records them."""

    prompts: Mapping[str, Prompt]
    scale: Scale | None
    readers_summed: int | None
    pool: bool

    def iter_partitions(
        self, ratings: RatingColumns
    ) -> Iterator[tuple[list[str], Ints, Scale | None]]:
        """Yield the names, rows and declared scale of each prompt in `ratings`, or of the pool."""
        rows_by_prompt = group_rows_by_label(ratings.prompts)
        for names in [list(rows_by_prompt)] if self.pool else [[name] for name in rows_by_prompt]:
            prompts = {name: self.prompts[name] for name in names if name in self.prompts}
            rows = np.sort(np.concatenate([rows_by_prompt[name] for name in names]))
            scale = self.scale or get_declared_scale(prompts)
            yield names, rows, scale and self.apply_readers_summed(scale)

    def apply_readers_summed(self, scale: Scale) -> Scale:
        """Return a copy of `scale` with `readers_summed` overridden, if that option is set."""
        rater_count = self.readers_summed or scale.readers_summed
        return scale.model_copy(update={"readers_summed": rater_count})


def load_score_column(
    ratings: RatingColumns,
    column: Sequence[float | None],
    confidence: Sequence[float | None] | None,
    options: PromptOptions,
) -> MachineScores:
    """Round another engine's scores to the declared scale, or else to the inferred one.

    Args:
        ratings: The human scores of the same essays.
        column: The engine's score for each essay, or None where it gave none.
        confidence: The engine's confidence in each score, if it has one.
        options: The scales and pooling.
    """
    machine = MachineScores.create_empty("columns", len(column))
    machine.is_pooled = options.pool
    machine.unrounded = parse_score_column(column, ratings.ids, "machine score")
    if np.isnan(machine.unrounded).all():
        raise InputError("The column of machine scores is empty. Check that it is the right one.")
    if confidence is not None:
        confidences = parse_score_column(confidence, ratings.ids, "confidence")
        is_incomplete = np.isnan(machine.unrounded + confidences)
        machine.routing_signals = RoutingSignals(is_incomplete, confidences)
    for names, rows, declared_scale in options.iter_partitions(ratings):
        scores = machine.unrounded[rows]
        scale = declared_scale or _infer_machine_scale(
            ratings, rows, scores, options.readers_summed or 1
        )
        reject_condition_codes(scores, ratings.get_ids(rows), "machine score", scale)
        has_score = ~np.isnan(scores)
        machine.rounded[rows[has_score]] = scale.round_to_point(scores[has_score])
        is_clipped: Bools = np.abs(machine.rounded[rows] - scores) > scale.step / 2 + 1e-9
        if clipped_count := int(is_clipped.sum()):
            machine.notes.append(
                f"Prompt {format_list(names)}: {clipped_count:,} machine scores lie beyond the "
                f"scale ({scale}), and count as its nearer end except in the unrounded figures."
            )
        machine.scales |= dict.fromkeys(names, scale)
    return machine


def align_scores(
    ratings: RatingColumns, machine: MachineScores
) -> tuple[PairedScores, dict[str, Scale]]:
    """Return `ratings` and `machine` on a common scale, and that scale for each prompt.

    An essay with no machine score gets the scale's minimum. A machine score that sums several
    raters is divided down if either human column is a single rater's. Such adjustments are
    described in `machine.notes`.

    Raises:
        InputError: The human scores are off the scale, or the two columns cannot be reconciled.
    """
    human, human2 = ratings.human.copy(), ratings.human2.copy()
    rounded, unrounded = machine.rounded.copy(), machine.unrounded.copy()
    scales = dict(machine.scales)
    rows_by_prompt = group_rows_by_label(ratings.prompts)
    for prompt, rows in rows_by_prompt.items():
        scale = scales[prompt]
        rater_count, unscored_rows = scale.readers_summed, rows[np.isnan(rounded[rows])]
        is_first_single = is_single_rater(human[rows], unrounded[rows], rater_count)
        is_second_single = is_single_rater(human2[rows], unrounded[rows], rater_count)
        rounded[unscored_rows] = unrounded[unscored_rows] = scale.min
        if is_first_single or is_second_single:
            scale = scales[prompt] = to_single_rater_scale(scale)
            unrounded[rows] /= rater_count
            rounded[rows] = scale.round_to_point(unrounded[rows])
            note = (
                f"The machine's score adds up {rater_count} readers, and is divided by "
                f"{rater_count}"
            )
            if is_first_single:
                note += " to be compared with one reader's."
            elif rater_count == 2 and scale.contains(human[rows] - human2[rows]).all():
                human[rows] -= human2[rows]
                note += ". The second score is one of the two: the first reader's is the rest."
            else:
                raise InputError(
                    f"Prompt {prompt}: the first score adds up {rater_count} readers, and the "
                    "second is one reader's. Give two single readers' columns, or leave the second "
                    "out."
                )
            machine.notes.append(f"Prompt {prompt}: {note}" if len(rows_by_prompt) > 1 else note)
        check_second_rater(prompt, human[rows], human2[rows])
        if _is_averaged(human[rows], scale):
            machine.notes.append(
                f"Prompt {prompt}: the human scores lie between the points of the scale ({scale}). "
                "They are rounded only for exact and adjacent agreement, kappa and the plots."
            )
        else:
            human[rows] = snap_to_scale(human[rows], ratings.get_ids(rows), "human score", scale)
        if not _is_averaged(human2[rows], scale):
            human2[rows] = snap_to_scale(human2[rows], ratings.get_ids(rows), "second score", scale)
    return PairedScores(human, rounded, unrounded, human2, ratings.prompts, ratings.groups), scales


def infer_human_scale(ratings: RatingColumns, rows: Ints, rater_count: int) -> Scale:
    """Infer the scale from both human columns of `ratings`, at the indices `rows`.

    The second column is ignored if it is one rater's, while the first sums `rater_count` raters.
    """
    human, human2, ids = ratings.human[rows], ratings.human2[rows], ratings.get_ids(rows)
    scale = resolve_scale(human, ids, "human score", None)
    if is_single_rater(human2, human, rater_count):
        return scale
    check_second_rater(ratings.prompts[rows[0]], human, human2)
    return extend_scale(scale, human2, ids, "second score")


def _infer_machine_scale(
    ratings: RatingColumns, rows: Ints, machine_scores: Floats, rater_count: int
) -> Scale:
    """Return the human scale, multiplied up if needed, and extended to cover the machine scores."""
    scale = infer_human_scale(ratings, rows, rater_count)
    is_single = is_single_rater(ratings.human[rows], machine_scores, rater_count)
    factor = rater_count if is_single else 1
    summed_scale = scale.model_copy(
        update={"min": scale.min * factor, "max": scale.max * factor, "readers_summed": rater_count}
    )
    return extend_scale(summed_scale, machine_scores, ratings.get_ids(rows), "machine score")


def _is_averaged(scores: Floats, scale: Scale) -> bool:
    """Return whether `scores` appear to be means of several ratings on `scale`.

    All must be within half a step of the scale's range, and too many must lie between points to be
    typos: more than two, and more than a tenth.
    """
    scores = scores[~np.isnan(scores)]
    off_point_count = int((~scale.contains(scores)).sum())
    is_in_range = np.abs(scale.round_to_point(scores) - scores) <= scale.step / 2 + 1e-9
    return off_point_count > max(2, len(scores) // 10) and bool(is_in_range.all())
