"""A model's agreement with its audit ratings: the statistics behind the API, metrics and pages.

A matrix here is an array of shape (3, cell_count): human scores, machine scores and counts.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from corater.agreement import metrics, statistics
from corater.agreement.groups import GroupAgreement, compute_group_agreement
from corater.agreement.rater_scales import compute_single_rater_agreement
from corater.agreement.scores import MIN_GROUP_SIZE
from corater.drift.raters import RaterSeverity, compute_severities
from corater.drift.reference import DriftReference
from corater.drift.severity import MIN_RATINGS_PER_RATER
from corater.schema.record import Floats
from corater.schema.scale import Scale
from corater_services.coordinator.db.database import Connection
from corater_services.coordinator.monitoring import confusion_counts
from corater_services.coordinator.monitoring.confusion_counts import GROUP_FACET_PREFIX
from corater_services.coordinator.monitoring.state import DIAGNOSED_KINDS, MonitorState
from corater_services.coordinator.ratings import audit_sample
from corater_services.coordinator.ratings.audit_sample import SampleKey
from corater_services.schemas.monitoring import BaselineAgreement, DriftStatus, RecentAgreement

MIN_AUDIT_RATINGS = 100
"""About how many ratings the tests need to detect a shift. With fewer, drift can go undetected."""
_MAX_RATING_LAG_SECONDS = 24 * 3600
_MAX_GROUPS = 100
_MAX_RECENT_RATINGS = 5000
_HUMAN_ROW, _COUNT_ROW = 0, 2
_EMPTY_MATRIX = np.zeros((3, 0))


class AuditStatistics(NamedTuple):
    """The fields of a quality report that are computed from the confusion matrices."""

    baseline: BaselineAgreement
    agreement: metrics.Agreement
    confusion: tuple[metrics.ConfusionCell, ...]
    groups: dict[str, list[GroupAgreement]]
    recent: RecentAgreement | None
    raters: list[RaterSeverity]


def derive_drift_status(monitor: MonitorState, *, has_open_alarm: bool) -> DriftStatus:
    """Return the status that the API reports for `monitor`, given `has_open_alarm`."""
    if has_open_alarm:
        return DriftStatus.ALARM
    if monitor.recheck_starts:
        return DriftStatus.RECHECKING
    rating_lag_seconds = (monitor.scored_at or 0) - (monitor.rated_at or 0)
    if monitor.point.reads >= MIN_AUDIT_RATINGS and rating_lag_seconds <= _MAX_RATING_LAG_SECONDS:
        return DriftStatus.HEALTHY
    return DriftStatus.TOO_FEW_READS


def compute_audit_statistics(
    connection: Connection,
    key: SampleKey,
    monitor: MonitorState,
    scale: Scale,
    reference: DriftReference,
) -> AuditStatistics:
    """Compute a sample's agreement overall, by group and by rater.

    Args:
        connection: The connection to query.
        key: Identifies the sample.
        monitor: The state of its drift monitor, which determines which ratings are recent.
        scale: The model's scale.
        reference: The model's cross-validated scores on the prompt.
    """
    matrices = confusion_counts.load_matrices(connection, key)
    _convert_to_model_scale(matrices, scale)
    human_scores, machine_scores, counts = matrices[confusion_counts.OVERALL_MATRIX]
    rater_matrices = {
        name: matrix
        for (facet, name), matrix in matrices.items()
        if facet == confusion_counts.RATER_FACET
    }
    recent_agreement, compared_matrices = None, rater_matrices
    if (start := _find_recent_start(monitor)) is not None:
        recent_matrices = audit_sample.count_scores_by_rater(
            connection, key, start, monitor.sample.rating_count
        )
        _convert_to_model_scale(recent_matrices, scale)
        compared_matrices = _select_rater_matrices(rater_matrices, recent_matrices)
        recent_agreement = _summarize_recent(
            monitor, np.hstack([_EMPTY_MATRIX, *recent_matrices.values()])
        )
    return AuditStatistics(
        baseline=BaselineAgreement(
            n=len(reference.scores),
            qwk=statistics.compute_qwk(reference.human, reference.machine),
            smd=statistics.compute_smd(reference.human, reference.machine),
        ),
        agreement=compute_single_rater_agreement(human_scores, machine_scores, scale, counts),
        confusion=metrics.compute_confusion_cells(human_scores, machine_scores, counts),
        groups=_compute_group_agreement(matrices, scale),
        recent=recent_agreement,
        raters=[
            severity.model_copy(update={"reads": _count_ratings(rater_matrices[severity.rater])})
            for severity in compute_severities(compared_matrices, reference)
        ],
    )


def _convert_to_model_scale[KeyT](matrices: Mapping[KeyT, Floats], scale: Scale) -> None:
    for matrix in matrices.values():
        matrix[_HUMAN_ROW] *= scale.readers_summed


def _count_ratings(matrix: Floats) -> int:
    return int(matrix[_COUNT_ROW].sum())


def _compute_group_agreement(
    matrices: Mapping[tuple[str, str], Floats], scale: Scale
) -> dict[str, list[GroupAgreement]]:
    """Return the agreement of the `_MAX_GROUPS` largest groups, by group column."""
    population = statistics.compute_moments(*matrices[confusion_counts.OVERALL_MATRIX])
    group_keys = [(facet, name) for facet, name in matrices if facet.startswith(GROUP_FACET_PREFIX)]
    group_keys.sort(key=lambda group_key: -_count_ratings(matrices[group_key]))
    groups_by_column = defaultdict(list)
    for facet, name in sorted(group_keys[:_MAX_GROUPS]):
        human_scores, machine_scores, counts = matrices[facet, name]
        result = compute_group_agreement(
            name,
            human_scores,
            machine_scores,
            counts,
            scale=scale,
            population=population,
            min_group_size=MIN_GROUP_SIZE,
        )
        if result.agreement and scale.readers_summed > 1:
            agreement = compute_single_rater_agreement(human_scores, machine_scores, scale, counts)
            result = result.model_copy(update={"agreement": agreement})
        groups_by_column[facet.removeprefix(GROUP_FACET_PREFIX)].append(result)
    return dict(groups_by_column)


def _find_recent_start(monitor: MonitorState) -> int | None:
    """Return the position after which ratings count as recent, or None to use all ratings.

    Raters are compared on recent ratings, because older ratings would mask a change.
    """
    onsets = [monitor.rises[kind].onset for kind in DIAGNOSED_KINDS if kind in monitor.rises]
    start = onsets[0] if onsets else monitor.rater_restart_position
    return None if start is None else max(start, monitor.sample.rating_count - _MAX_RECENT_RATINGS)


def _select_rater_matrices(
    all_matrices: dict[str, Floats], recent_matrices: dict[str, Floats]
) -> dict[str, Floats]:
    """Select the ratings on which each rater is compared: normally their recent ratings.

    If one rater gave nearly all recent ratings, as when each rater sends a separate file, the other
    raters are represented by all their ratings.
    """
    counts = {rater: _count_ratings(matrix) for rater, matrix in recent_matrices.items()}
    busiest_rater = max(counts, key=lambda rater: counts[rater], default="")
    busiest_count = counts.get(busiest_rater, 0)
    if sum(counts.values()) - busiest_count < MIN_RATINGS_PER_RATER <= busiest_count:
        return all_matrices | {busiest_rater: recent_matrices[busiest_rater]}
    return {rater: recent_matrices.get(rater, _EMPTY_MATRIX) for rater in all_matrices}


def _summarize_recent(monitor: MonitorState, matrix: Floats) -> RecentAgreement:
    return RecentAgreement(
        since="rise" if monitor.rises else "acknowledgement",
        reads=_count_ratings(matrix),
        smd=statistics.compute_smd(*matrix),
    )
