"""A confusion matrix whose scores are binned, so that it fits on a page whatever the scale."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from corater.agreement.metrics import ConfusionCell
from corater.agreement.rater_scales import to_single_rater_scale
from corater.schema.scale import Scale
from corater_services.coordinator.web.formats import format_score

_MAX_BINS = 13


class BinnedConfusionMatrix(NamedTuple):
    """Counts of audit ratings, by the bins of the rater's score and the machine score."""

    labels: list[str]
    """Each bin's score, or range of scores."""
    counts: list[list[int]]
    """A row for each bin of the rater's score, and a column for each of the machine score."""
    bin_size: int
    """The number of the scale's points in each bin. The last may have fewer."""
    max_count: int


def bin_confusion_matrix(cells: Sequence[ConfusionCell], scale: Scale) -> BinnedConfusionMatrix:
    """Bin `cells`, which are on `scale`, on the single-rater scale that exact agreement uses."""
    rater_scale = to_single_rater_scale(scale)
    bin_size = math.ceil(rater_scale.size / _MAX_BINS)
    bins = [
        rater_scale.points[start : start + bin_size]
        for start in range(0, rater_scale.size, bin_size)
    ]
    counts = [[0] * len(bins) for _ in bins]
    for cell in cells:
        scores = [cell.human / scale.readers_summed, cell.machine / scale.readers_summed]
        row_index, column_index = rater_scale.to_index(scores) // bin_size
        counts[row_index][column_index] += cell.n
    labels = [
        "\N{EN DASH}".join(map(format_score, sorted({points[0], points[-1]}))) for points in bins
    ]
    return BinnedConfusionMatrix(labels, counts, bin_size, max(map(max, counts)))
