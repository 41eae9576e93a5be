"""The drift tests that need audit ratings: bias, agreement and subgroup.

Each test observes machine - human, with the rating multiplied up to the model's scale.
"""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import Field

from corater.agreement.scores import group_rows_by_label
from corater.drift.cusum import (
    CusumSet,
    DriftKind,
    DriftSignal,
    accumulate_levels,
    build_mean_test,
    find_first_signal,
)
from corater.drift.reference import DriftReference
from corater.schema.record import Floats, Record

BIAS_SHIFT = 0.3
"""The bias that the test is tuned to detect, in stds of the human scores."""
BIAS_LIMIT = 9.5
"""The minimum log likelihood ratio at which the bias test signals."""
BIAS_TARGET_DELAY = 120
"""The target mean number of ratings to detect that bias. Where `BIAS_LIMIT` would detect it sooner,
the limit is raised to match, which gives fewer false alarms."""
AGREEMENT_SHIFT = 0.25
"""The shift to detect, in stds of the squared difference: about a fall of .10 in QWK."""
AGREEMENT_LIMIT = 11.0
"""The log likelihood ratio at which the agreement test signals."""

_MIN_SHIFT, _MAX_SHIFT = 0.3, 0.7
"""The bounds on `BIAS_SHIFT` after its conversion to stds of the differences."""

_MAX_CONTRAST_Z = 3
"""A group's test against the other essays clips each residual to this many stds."""
MAX_COLUMNS, MAX_GROUPS = 16, 100
"""How many group columns, and groups in each, are tested. The first to be rated are chosen."""
_GROUP_PRIOR_COUNT = 300
"""A group's baseline offset from the overall mean is scaled by n / (n + this), for n essays."""
_CONTRAST_LIMIT_FRACTION = 0.6
"""The limit of a group's test against the other essays, as a fraction of the bias test's."""
_MAX_POOLED_SAMPLE_SIZE = 200
"""The maximum effective sample size of a baseline made of all a pooled model's prompts."""
_DIRECTIONS = (("higher", 1), ("lower", -1))
_BIAS_MESSAGE = "The engine scores {} against the readers than it did in cross-validation."
_AGREEMENT_MESSAGE = "The engine's scores lie further from the readers' than in cross-validation."


class GroupState(Record):
    """The stored state of one group's tests."""

    rating_count: int = Field(default=0, alias="reads")
    levels: tuple[float, float, float, float] = (0, 0, 0, 0)
    """The levels for higher and lower scores than the baseline's, then than the other essays'."""


class RatingDriftState(Record):
    """The stored state of one prompt's bias, agreement and subgroup tests."""

    rating_count: int = Field(default=0, alias="reads")
    bias: tuple[float, float] = (0, 0)
    """The levels of the tests for higher and for lower machine scores."""
    agreement: float = 0
    """The level of the agreement test."""
    groups: dict[str, dict[str, GroupState]] = Field(default_factory=dict)
    """By column, and then by group."""

    @property
    def evidence(self) -> dict[DriftKind, float]:
        """The highest level of each kind of test."""
        group_levels = [
            state.levels for states in self.groups.values() for state in states.values()
        ]
        confirmed_levels = _combine_group_levels(np.reshape(group_levels, (-1, 4)))
        return {
            DriftKind.BIAS: max(self.bias),
            DriftKind.AGREEMENT: self.agreement,
            DriftKind.SUBGROUP: float(confirmed_levels.max(initial=0)),
        }

    def with_reset_levels(self, kind: DriftKind) -> Self:
        """Return a copy with the levels of the tests of `kind` at zero."""
        reset_groups = {
            column: {
                name: GroupState(rating_count=state.rating_count) for name, state in states.items()
            }
            for column, states in self.groups.items()
        }
        updates: dict[DriftKind, dict[str, object]] = {
            DriftKind.BIAS: {"bias": (0, 0)},
            DriftKind.AGREEMENT: {"agreement": 0},
            DriftKind.SUBGROUP: {"groups": reset_groups},
        }
        return self.model_copy(update=updates[kind])


class RatingDriftTests:
    """CUSUM tests of the mean difference, the squared difference, and each group's difference."""

    def __init__(self, reference: DriftReference) -> None:
        """Fit the tests to the cross-validation scores in `reference`."""
        differences, scores = reference.differences, reference.scores
        sample_size = len(scores)
        if reference.is_pooled:
            sample_size = min(sample_size, _MAX_POOLED_SAMPLE_SIZE)
        # Give a constant sample some variance, or any disagreement would count as drift.
        if not np.ptp(differences):
            deviations = np.array([-1, 1]) * (scores.human.std() or 1)
            differences = np.append(differences, differences[0] + deviations)
        self._mean, self._std = float(differences.mean()), float(differences.std())
        self._shift = float(
            np.clip(BIAS_SHIFT * scores.human.std() / self._std, _MIN_SHIFT, _MAX_SHIFT)
        )
        target_limit = (
            BIAS_TARGET_DELAY * self._shift**2 / 2 / (1 + BIAS_TARGET_DELAY / sample_size)
        )
        self._bias_limit = max(BIAS_LIMIT, target_limit)
        self._bias_tests = CusumSet.from_tests(
            [
                build_mean_test(
                    _BIAS_MESSAGE.format(direction),
                    differences,
                    sign * self._shift,
                    self._bias_limit,
                    sample_size,
                )
                for direction, sign in _DIRECTIONS
            ]
        )
        squared_deviations = (differences - self._mean) ** 2
        agreement_test = build_mean_test(
            _AGREEMENT_MESSAGE, squared_deviations, AGREEMENT_SHIFT, AGREEMENT_LIMIT, sample_size
        )
        self._agreement_tests = CusumSet.from_tests([agreement_test])
        # Each group's shrunk offset from the overall mean difference, and its essay count.
        offsets = scores.machine - scores.human - self._mean
        self._group_baselines = {
            (column, name): (offsets[rows].sum() / (len(rows) + _GROUP_PRIOR_COUNT), len(rows))
            for column, labels in scores.groups.items()
            for name, rows in group_rows_by_label(labels).items()
        }

    def update(
        self, state: RatingDriftState, differences: Floats, groups: Sequence[Mapping[str, str]]
    ) -> tuple[RatingDriftState, list[DriftSignal]]:
        """Advance the tests by new audit ratings. The state does not depend on their batching.

        Args:
            state: The state before these ratings.
            differences: Machine - human for each rating, oldest first, shape (rating_count,).
            groups: For each rating, its essay's group by column.

        Returns:
            The new state, and the first signal of each kind that has one.
        """
        bias_levels = self._accumulate_bias(state.bias, differences)
        agreement_levels = self._accumulate_agreement(state.agreement, differences)
        new_columns = (column for essay_groups in groups for column in essay_groups)
        columns = list(dict.fromkeys([*state.groups, *new_columns]))
        group_states, group_signals = {}, []
        for column in columns[:MAX_COLUMNS]:
            labels = [essay_groups.get(column) for essay_groups in groups]
            group_states[column], signals = self._update_groups(state, column, labels, differences)
            group_signals += signals
        new_state = RatingDriftState(
            rating_count=state.rating_count + len(differences),
            bias=bias_levels[-1],
            agreement=agreement_levels[-1, 0],
            groups=group_states,
        )
        return new_state, [
            *find_first_signal(DriftKind.BIAS, bias_levels, self._bias_tests.messages),
            *find_first_signal(
                DriftKind.AGREEMENT, agreement_levels, self._agreement_tests.messages
            ),
            *sorted(group_signals)[:1],
        ]

    def estimate_onset(self, kind: DriftKind, differences: Floats) -> int:
        """Return how many of `differences` precede the drift of `kind`, bias or agreement.

        The onset is the CUSUM's last zero before it reaches its limit, which is Page's estimate of
        the change point. If the limit is not reached, as after ratings are corrected, the highest
        level is used instead.
        """
        if kind is DriftKind.BIAS:
            levels = self._accumulate_bias([0, 0], differences)
        else:
            levels = self._accumulate_agreement(0, differences)
        peak_row, test_index = np.unravel_index(np.minimum(levels, 1).argmax(), levels.shape)
        return int(np.flatnonzero(levels[:peak_row, test_index] == 0).max(initial=-1)) + 1

    def _accumulate_bias(self, initial_levels: Sequence[float], differences: Floats) -> Floats:
        increments = self._bias_tests.compute_increments(differences[:, None])
        return accumulate_levels(initial_levels, increments)

    def _accumulate_agreement(self, initial_level: float, differences: Floats) -> Floats:
        squared_deviations = (differences[:, None] - self._mean) ** 2
        increments = self._agreement_tests.compute_increments(squared_deviations)
        return accumulate_levels([initial_level], increments)

    def _update_groups(
        self,
        state: RatingDriftState,
        column: str,
        labels: Sequence[str | None],
        differences: Floats,
    ) -> tuple[dict[str, GroupState], list[DriftSignal]]:
        """Run two CUSUMs per group and direction: against its baseline, and against other essays.

        Both must reach their limits, since the bias test covers a shift common to all groups.
        """
        stored_states = state.groups.get(column, {})
        names = list(dict.fromkeys([*stored_states, *filter(None, labels)]))[:MAX_GROUPS]
        initial_states = [stored_states.get(name, GroupState()) for name in names]
        index_by_name = {name: index for index, name in enumerate(names)}
        group_indices = [index_by_name.get(label or "", -1) for label in labels]
        is_member = np.equal.outer(group_indices, range(len(names)))  # (rating_count, group_count)
        baseline_offsets, baseline_counts = np.reshape(
            [self._group_baselines.get((column, name), (0, 0)) for name in names], (-1, 2)
        ).T

        # The increments have shape (rating_count, group_count, 2), with one entry per direction.
        residuals = differences[:, None] - is_member * baseline_offsets
        estimation_penalties = 1 / (baseline_counts + _GROUP_PRIOR_COUNT)
        increments = self._bias_tests.compute_increments(residuals[:, :, None])
        baseline_increments = (increments - estimation_penalties[:, None]) * is_member[:, :, None]

        initial_counts = [group_state.rating_count for group_state in initial_states]
        rating_counts = np.cumsum(is_member, axis=0) + initial_counts
        total_counts = state.rating_count + 1 + np.arange(len(differences))
        tilts = self._shift * (is_member - rating_counts / total_counts[:, None])
        z_scores = np.clip((residuals - self._mean) / self._std, -_MAX_CONTRAST_Z, _MAX_CONTRAST_Z)
        # The self-normalized score x - x² / 2 gains nothing from a change common to all groups.
        tilted_z_scores = tilts * z_scores
        contrasts = np.stack(
            [sign * tilted_z_scores - tilted_z_scores**2 / 2 for _, sign in _DIRECTIONS], axis=2
        )
        contrast_increments = contrasts / (_CONTRAST_LIMIT_FRACTION * self._bias_limit)

        levels = accumulate_levels(
            np.reshape([group_state.levels for group_state in initial_states], (-1, 4)),
            np.concatenate([baseline_increments, contrast_increments], axis=2),
        )
        messages = [
            f"For {column} = {name} the engine scores {direction} against the readers than for "
            "others."
            for name in names
            for direction, _ in _DIRECTIONS
        ]
        new_states = {
            name: GroupState(rating_count=rating_counts[-1, index], levels=levels[-1, index])
            for index, name in enumerate(names)
        }
        confirmed_levels = _combine_group_levels(levels).reshape(len(differences), -1)
        return new_states, find_first_signal(DriftKind.SUBGROUP, confirmed_levels, messages)


def _combine_group_levels(levels: Floats) -> Floats:
    """Return the lower of a group's two levels in each direction: shape (..., 4) to (..., 2)."""
    return np.minimum(levels[..., :2], levels[..., 2:])
