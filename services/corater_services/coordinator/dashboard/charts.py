"""The data and geometry of the drift charts, which `chart.html` draws as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from corater.drift.cusum import DriftKind
from corater.schema.record import Floats, Ints
from corater_services.schemas.monitoring import Alarm, BaselineAgreement, DriftHistory, DriftPoint

MAX_POINTS = 250
"""The number of points on one page. A chart is too narrow for more."""

_TEST_SUBTITLES = frozendict(
    {
        DriftKind.BIAS: "Engine above or below the readers",
        DriftKind.AGREEMENT: "Engine further from the readers",
        DriftKind.SUBGROUP: "One group scored unlike the rest",
        DriftKind.POPULATION: "Essays unlike those in training",
    }
)
_MAX_EVIDENCE = 2
"""Twice the alarm threshold. Higher values are clipped, so that the threshold stays visible."""
_DEFAULT_MIN_QWK = 0.8
_DEFAULT_MAX_SMD = 0.4
"""The default axis limits. An axis grows to fit its values, in steps of 1 / `_STEPS_PER_UNIT`."""
_STEPS_PER_UNIT = 5


@dataclass(frozen=True)
class Chart:
    """A line chart of a value against a count of essays or audit ratings."""

    title: str
    subtitle: str
    x_label: str
    series: Sequence[tuple[int, float]]
    """The (count, value) of each point."""
    min_value: float
    max_value: float
    reference_value: float | None
    """A drift test's alarm threshold, or a statistic's baseline from cross-validation."""
    is_drift_test: bool = False
    alarm_positions: Sequence[int] = ()
    """The counts at which alarms were raised."""

    # The size of the SVG's view box, and the edges of the plot area in it.
    width, height = 300, 150
    left, right, top, bottom = 42, 290, 10, 124

    @cached_property
    def x_range(self) -> tuple[int, int]:
        """The counts at the left and right edges, which always differ."""
        counts = [count for count, _ in self.series]
        return min(counts), max(*counts, min(counts) + 1)

    @property
    def y_ticks(self) -> tuple[float, float, float]:
        return self.min_value, (self.min_value + self.max_value) / 2, self.max_value

    @property
    def polyline_points(self) -> str:
        """The series, as the `points` attribute of an SVG polyline."""
        counts, values = (np.array(column) for column in zip(*self.series, strict=True))
        coordinates = zip(self.to_x(counts), self.to_y(values), strict=True)
        return " ".join(f"{x},{y}" for x, y in coordinates)

    def to_x(self, count: int | Ints) -> Any:
        """Convert `count` to an integer x coordinate, or an array of counts to a list of them."""
        min_count, max_count = self.x_range
        offset = (self.right - self.left) * (count - min_count) / (max_count - min_count)
        return _round_coordinates(self.left + offset)

    def to_y(self, value: float | Floats) -> Any:
        """Convert `value` to an integer y coordinate, or an array of values to a list of them."""
        clipped_value = np.minimum(value, self.max_value)
        fraction = (clipped_value - self.min_value) / (self.max_value - self.min_value)
        return _round_coordinates(self.bottom - (self.bottom - self.top) * fraction)


def build_drift_charts(history: DriftHistory, baseline: BaselineAgreement) -> list[Chart]:
    """Chart each drift test's evidence in `history`, then its QWK and SMD against `baseline`."""
    # The earliest page starts at the origin.
    points = history.points if history.before else [DriftPoint(), *history.points]
    alarms = [alarm for alarm in history.alarms if alarm.model_version == history.model_version]
    return [
        *(_build_test_chart(kind, points, alarms) for kind in DriftKind),
        _build_qwk_chart(points, baseline.qwk),
        _build_smd_chart(points, baseline.smd),
    ]


def _build_test_chart(
    kind: DriftKind, points: Sequence[DriftPoint], alarms: Sequence[Alarm]
) -> Chart:
    def get_count(point_or_alarm: DriftPoint | Alarm) -> int:
        return point_or_alarm.essays if kind is DriftKind.POPULATION else point_or_alarm.reads

    series = [(get_count(point), point.evidence[kind]) for point in points]
    counts = [count for count, _ in series]
    min_count, max_count = min(counts, default=0), max(counts, default=0)
    alarm_positions = [get_count(alarm) for alarm in alarms if alarm.kind is kind]
    return Chart(
        title=kind.capitalize(),
        subtitle=_TEST_SUBTITLES[kind],
        x_label="essays" if kind is DriftKind.POPULATION else "audit reads",
        series=series if max_count else [],
        min_value=0,
        max_value=_MAX_EVIDENCE,
        reference_value=1,
        is_drift_test=True,
        alarm_positions=[count for count in alarm_positions if min_count <= count <= max_count],
    )


def _build_qwk_chart(points: Sequence[DriftPoint], baseline_qwk: float | None) -> Chart:
    series = [(point.reads, point.qwk) for point in points if point.qwk is not None]
    min_qwk = min([_DEFAULT_MIN_QWK, baseline_qwk or 0, *(qwk for _, qwk in series)])
    return Chart(
        title="QWK",
        subtitle="Agreement over all reads so far",
        x_label="audit reads",
        series=series,
        min_value=math.floor(_STEPS_PER_UNIT * min_qwk) / _STEPS_PER_UNIT,
        max_value=1,
        reference_value=baseline_qwk,
    )


def _build_smd_chart(points: Sequence[DriftPoint], baseline_smd: float | None) -> Chart:
    series = [(point.reads, point.smd) for point in points if point.smd is not None]
    max_smd = max([_DEFAULT_MAX_SMD, abs(baseline_smd or 0), *(abs(smd) for _, smd in series)])
    axis_limit = math.ceil(_STEPS_PER_UNIT * max_smd) / _STEPS_PER_UNIT
    return Chart(
        title="SMD",
        subtitle="Engine less readers, in SDs",
        x_label="audit reads",
        series=series,
        min_value=-axis_limit,
        max_value=axis_limit,
        reference_value=baseline_smd,
    )


def _round_coordinates(coordinates: float | Floats) -> Any:
    return np.rint(coordinates).astype(int).tolist()
